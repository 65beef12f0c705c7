"""Find pairs of submissions that share unusual code. For staff only; it never changes a score."""

import keyword
import re
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

# The hashes in assignments/*/starter_runs.txt depend on this exact tokenization. Neither
# `tokenize` nor Pygments reproduces it, and the starter sources cannot be hashed again.
_TOKEN = re.compile(r"#.*|(\.?)([^\W\d]\w*)|\"[^\"]*\"|'[^']*'|[\d.]+|\S")
_DOCSTRING = re.compile(r"(\"{3}|'{3}).*?\1", re.DOTALL)
_NGRAM_LENGTH = 12
# A short solution has too few ways of being written for a match to mean anything.
_MIN_NGRAMS = 60
_MIN_SIMILARITY = 0.6
_MAX_PAIRS = 50
# An n-gram is ignored if it occurs in over a tenth of the sources, clipped to these bounds.
_MAX_FREQUENCY_BOUNDS = (8, 40)


@dataclass(frozen=True)
class Excerpt:
    name: str
    # Each line that is near a shared one: its number, its text, and whether it is shared.
    lines: list[tuple[int, str, bool]]


@dataclass(frozen=True)
class SimilarPair:
    similarity: float
    excerpts: tuple[Excerpt, Excerpt]


def _locate_ngrams(code: str) -> Iterator[tuple[int, int, int]]:
    """Yield the hash, first line index and last line index of each token n-gram."""
    tokens: list[bytes] = []
    lines: list[int] = []
    stripped = _DOCSTRING.sub(lambda match: "\n" * match[0].count("\n"), code)
    for number, line_tokens in enumerate(map(_tokenize_line, stripped.split("\n"))):
        tokens += line_tokens
        lines += [number] * len(line_tokens)
    hashes = map(zlib.crc32, map(b" ".join, iterate_ngrams(tokens, _NGRAM_LENGTH)))
    return zip(hashes, lines, lines[_NGRAM_LENGTH - 1 :], strict=False)


def iterate_ngrams[Token](tokens: Sequence[Token], length: int) -> Iterator[tuple[Token, ...]]:
    return zip(*(tokens[index:] for index in range(length)), strict=False)


@lru_cache(maxsize=4096)
def _tokenize_line(line: str) -> tuple[bytes, ...]:
    """Normalize variable names and strings. Cached, because a class shares most of its lines."""
    tokens = []
    for token in _TOKEN.finditer(line):
        text, is_attribute, name = token[0], token[1], token[2]
        if not text.startswith("#"):
            is_variable = name and not is_attribute and not keyword.iskeyword(name)
            tokens.append("name" if is_variable else "text" if text[0] in "\"'" else text)
    return tuple(map(str.encode, tokens))


def hash_ngrams(code: str) -> set[int]:
    return {ngram for ngram, _, _ in _locate_ngrams(code)}


def find_similar_pairs(
    students: Mapping[str, str], others: Mapping[str, str], starter_hashes: Collection[int]
) -> list[SimilarPair]:
    """Compare submissions by their shared token n-grams, weighted by rarity.

    Args:
        students: The source code of each student.
        others: Reference solutions and earlier classes, which are not compared with each other.
        starter_hashes: The n-gram hashes of the starter code, which are ignored.

    Returns:
        The most similar pairs, in descending order of similarity.
    """
    # Deferred, because it is slow to import and a self-check does not need it.
    from scipy import sparse

    names, sources = [*students, *others], [*students.values(), *others.values()]
    starter_set = set(starter_hashes)
    ngrams = [np.fromiter(hash_ngrams(code) - starter_set, np.uint32) for code in sources]
    values, columns, frequencies = np.unique(
        np.concatenate(ngrams), return_inverse=True, return_counts=True
    )
    is_rare = frequencies <= np.clip(len(sources) // 10, *_MAX_FREQUENCY_BOUNDS)
    if not is_rare.any():
        return []
    starts = np.cumsum([0, *map(len, ngrams)])
    matrix = sparse.csr_array((np.ones(len(columns), np.float32), columns, starts))[:, is_rare]
    weights = 1 / np.log2(np.maximum(2, frequencies[is_rare], dtype=np.float32))
    shared = sparse.triu((matrix * weights) @ matrix.T, k=1).tocoo()
    sizes, counts = matrix @ weights, np.diff(matrix.indptr)
    similarity = shared.data / np.minimum(sizes[shared.row], sizes[shared.col])
    is_long_enough = np.minimum(counts[shared.row], counts[shared.col]) >= _MIN_NGRAMS
    candidates = np.flatnonzero(
        (similarity >= _MIN_SIMILARITY) & is_long_enough & (shared.row < len(students))
    )

    pairs = []
    for index in sorted(candidates, key=lambda index: -similarity[index])[:_MAX_PAIRS]:
        a, b = shared.row[index], shared.col[index]
        overlap = np.intersect1d(ngrams[a], ngrams[b])
        common = set(overlap[is_rare[values.searchsorted(overlap)]].tolist())
        first, second = (_build_excerpt(names[i], sources[i], common) for i in (a, b))
        pairs.append(SimilarPair(min(1.0, float(similarity[index])), (first, second)))
    return pairs


def _build_excerpt(name: str, code: str, common: set[int]) -> Excerpt:
    spans = {(first, last) for ngram, first, last in _locate_ngrams(code) if ngram in common}
    shared = {line for first, last in spans for line in range(first, last + 1)}
    context = {line + offset for line in shared for offset in range(-2, 3)}
    lines = enumerate(code.split("\n"))
    shown = [(index + 1, text[:200], index in shared) for index, text in lines if index in context]
    return Excerpt(name, shown[:400])
