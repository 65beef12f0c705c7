import random
import re

from helpers.notebooks import QTRAIN, SETUP

from grader.similarity.pairs import find_similar_pairs, hash_ngrams


def generate_code(seed, line_count=25):
    rng = random.Random(seed)
    templates = ["a = b.{}(c, {})", "if a.{} > {}: b += 1", "c = [x.{} for x in range({})]"]
    attributes = ["sum", "max", "shape", "mean", "copy", "size", "pop"]
    return "\n".join(
        rng.choice(templates).format(rng.choice(attributes), rng.randrange(99))
        for _ in range(line_count)
    )


def list_pair_names(pairs):
    return [tuple(side.name for side in pair.excerpts) for pair in pairs]


def test_renaming_and_comments_do_not_hide_a_copy():
    sources = {f"sample {seed}": SETUP + generate_code(seed) for seed in range(30)}
    sources["copy"] = SETUP + re.sub(r"\ba\b", "total", generate_code(7)).replace(
        "\n", "  # mine\n"
    )
    starter = hash_ngrams(SETUP)
    (pair,) = find_similar_pairs(sources, {}, starter)
    assert (list_pair_names([pair]), pair.similarity > 0.95) == ([("sample 7", "copy")], True)
    assert not any(is_shared for _, text, is_shared in pair.excerpts[0].lines if "import" in text)


def test_common_code_is_not_reported():
    sources = {f"sample {seed}": QTRAIN + generate_code(seed, line_count=12) for seed in range(30)}
    assert find_similar_pairs(sources, {}, set()) == []


def test_an_earlier_class_is_compared_with_this_one_but_not_with_itself():
    earlier = {"old 1": generate_code(1), "old 2": generate_code(2), "old 3": generate_code(2)}
    assert list_pair_names(find_similar_pairs({"new": generate_code(1)}, earlier, set())) == [
        ("new", "old 1")
    ]
