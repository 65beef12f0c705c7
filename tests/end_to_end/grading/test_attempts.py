"""Budgets, seeds, retries and review findings."""

import random
import shutil

import pytest
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    SETUP,
    SMALL_MAZE,
    TRAIN,
    get_codes,
    replace_text,
    write_notebook,
)

ENDLESS = replace_text(QTRAIN, "games=80", "games=10**9")
TEST_EPISODES = """
    world = TreasureMaze(maze)
    for _ in range(500):
        world.reset((0, 0))
        for _ in range(10):
            world.act(0)
"""
ZERO_WEIGHTS = "model.set_weights([0 * w for w in model.get_weights()])"


@pytest.mark.parametrize(
    "training",
    [
        ENDLESS,
        replace_text(
            ENDLESS,
            "view, reward, status = world.act(move)",
            "try:\n                view, reward, status = world.act(move)\n"
            "            except:\n                continue",
        ),
    ],
)
def test_stop_at_the_budget_costs_nothing(grade_cells, read_stdout, training):
    after = TRAIN + "\nprint('same cell', len(wins) > 0)"
    result = grade_cells(SETUP, training, after, TEST_EPISODES, toml=SMALL_MAZE, budget_steps=700)
    assert (result.status, result.score, result.errors) == ("graded", 70, [])
    assert result.metrics["training_steps"] == 700
    assert (read_stdout(), get_codes(result)) == ("same cell True\n", {"budget-reached"})


def test_test_episodes_are_not_counted(grade_cells):
    plain, tested = (
        grade_cells(*PASSING_CELLS),
        grade_cells(SETUP, TEST_EPISODES, QTRAIN, TRAIN, TEST_EPISODES),
    )
    assert plain.metrics["training_steps"] == tested.metrics["training_steps"] > 0


def test_a_second_network_has_a_budget_of_its_own(grade_cells):
    result = grade_cells(SETUP, ENDLESS, TRAIN, TRAIN, toml=SMALL_MAZE, budget_steps=600)
    assert (result.score, result.metrics["training_steps"]) == (70, 1200)


def test_repeated_training_terminates(grade_cells):
    training_loop = "model = build_model()\nwhile True:\n    qtrain(model)"
    # About one seed in 60 stops on a policy that loses from some start.
    cells = (SETUP, QTRAIN, training_loop)
    result = grade_cells(*cells, toml=SMALL_MAZE, budget_steps=600, attempts=2)
    assert (result.score, result.errors) == (70, [])


def test_own_environment_counts_optimizer_calls(grade_cells):
    loop = "while True:\n    model.train_on_batch(np.ones((2, 9)), np.ones((2, 4)))"
    result = grade_cells(SETUP, "model = build_model()", loop, budget_steps=50)
    assert (result.metrics["training_steps"], result.errors) == (50, [])


def test_endless_rollout_without_learning_terminates(grade_cells):
    loop = "world = TreasureMaze(maze)\nwhile True:\n    world.reset((0, 0))\n    world.act(0)"
    result = grade_cells(SETUP, loop, budget_steps=50)
    assert (result.errors, result.attempts[0].outcome) == ([], "stopped-at-budget")


def test_same_result_at_any_number_of_jobs(grade_path, tmp_path):
    clock_seeded = "import time\nrandom.seed(time.time())\nnp.random.seed()"
    for student in "abc":
        write_notebook(tmp_path / f"class/{student}.ipynb", SETUP, clock_seeded, QTRAIN, TRAIN)
    serial = grade_path(tmp_path / "class", SMALL_MAZE, jobs=1)
    shutil.rmtree(tmp_path / "out")
    parallel = grade_path(tmp_path / "class", SMALL_MAZE, jobs=3)
    assert serial == parallel
    assert serial["a"].attempts == serial["b"].attempts


def test_every_source_of_randomness_follows_the_attempts_seed(grade_cells, read_stdout):
    draws = """
        import random, numpy as np, tensorflow as tf, keras
        print(random.random(), random.Random().random(), np.random.rand())
        print(np.random.default_rng().random(), np.random.RandomState().rand())
        print(float(tf.random.uniform(())), float(keras.initializers.GlorotUniform()((1, 1))[0, 0]))
        random.seed(42); first = random.random(); random.seed(42)
        assert first == random.random()
        print(first)
    """
    runs = []
    for seed in (1, 1, 2):
        assert not grade_cells(draws, seed=seed).errors
        runs.append(read_stdout().split())
    assert runs[0] == runs[1]
    # Each is a first attempt, which keeps the notebook's own seed.
    assert runs[0][-1] == runs[2][-1] == str(random.Random(42).random())
    assert len(set(runs[0] + runs[2])) == 15


def test_a_retry_derives_a_new_seed_from_the_notebooks_own(grade_cells):
    fail_on_own_seed = f"random.seed(42)\nif random.random() == {random.Random(42).random()}:\n    "
    result = grade_cells(
        *PASSING_CELLS, fail_on_own_seed + ZERO_WEIGHTS, toml=SMALL_MAZE, attempts=3
    )
    assert (result.attempts[0].outcome, result.score) == ("fell-short", 70)


def test_best_attempt_determines_the_result(grade_cells):
    random_failure = f"if random.random() < 0.5:\n    {ZERO_WEIGHTS}"
    for seed in range(1, 20):
        result = grade_cells(*PASSING_CELLS, random_failure, toml=SMALL_MAZE, attempts=8, seed=seed)
        if len(result.attempts) > 1:
            break
    *failed, last = result.attempts
    assert {(attempt.outcome, attempt.counted) for attempt in failed} == {("fell-short", False)}
    assert (last.counted, last.seed, result.score) == (True, seed + len(failed), 70)


def test_no_retry_after_a_syntax_error(grade_cells):
    result = grade_cells(SETUP, "def qtrain(model):\n# to do", TRAIN, attempts=3, toml=SMALL_MAZE)
    assert (result.status, len(result.attempts)) == ("graded", 1)


@pytest.mark.parametrize(("ending", "status"), [("", "needs_review"), ("\nundefined", "graded")])
def test_unreproduced_success_needs_review_unless_a_cell_failed(grade_cells, ending, status):
    result = grade_cells(
        *PASSING_CELLS, ZERO_WEIGHTS + ending, saved_output="Reached 100% win rate", toml=SMALL_MAZE
    )
    assert result.status == status
