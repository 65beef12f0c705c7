"""A grade is final only if the student's work caused each lost point."""

import pytest
from helpers.notebooks import SETUP as MAZE_SETUP
from helpers.notebooks import SMALL_MAZE, write_notebook

LAKE = """
[training]
budget_steps = {budget}
[settings]
environment = "FrozenLake-v1"
options = {{ is_slippery = false, desc = ["SF", "FG"] }}
episodes = 3
bands = [{{ at_least = 1, share = 1 }}]
"""
SETUP = """
import random, time
import gymnasium as gym
import numpy as np
env = gym.make("FrozenLake-v1", is_slippery=False, desc=["SF", "FG"])
Q, returns = np.zeros((4, 4)), []
"""
TRAIN = """
for episode in range(200):
    state, done = env.reset()[0], False
    while not done:
        action = random.randrange(4) if random.random() < 0.6 else Q[state].argmax()
        next_state, reward, done, *_ = env.step(action)
        Q[state, action] = reward + 0.9 * Q[next_state].max()
        state = next_state
    returns.append(reward)
"""
PLAY = """
state, done = env.reset()[0], False
for _ in range(9):
    state, reward, done, *_ = env.step(int(Q[state].argmax()))
    if done:
        break
"""
PLAN = """
for _ in range(5):
    for state, action in np.ndindex(3, 4):
        (_, next_state, reward, _), = env.unwrapped.P[state][action]
        Q[state, action] = reward + 0.9 * Q[next_state].max()
"""
PASTE = "Q[:] = np.eye(4)[[2, 1, 2, 0]]"


@pytest.fixture
def grade_lake(grade_cells):
    def grade(*cells, budget=5000, settings="", **options):
        toml = LAKE.format(budget=budget) + settings
        return grade_cells(SETUP, *cells, assignment="gym-task", toml=toml, **options)

    return grade


@pytest.mark.parametrize(
    "cells",
    [["agent = lambda state: 1 if state else 2"], [TRAIN, PASTE, PLAY]],
    ids=["coded", "pasted"],
)
def test_a_policy_that_was_not_learned_needs_review(grade_lake, cells):
    result = grade_lake(*cells)
    assert (result.status, "not-learned-from-rewards" in result.codes) == ("needs_review", True)


def test_planning_counts_as_learning_and_a_rubric_may_allow_hand_coding(grade_lake):
    for result in (
        grade_lake(PLAN, PLAY),
        grade_lake(PASTE, PLAY, settings="allow_hand_coded = true"),
    ):
        assert (result.status, result.score) == ("graded", 100)


def test_a_budget_stop_excuses_only_the_errors_that_it_can_cause(grade_lake):
    cells = ["np.arange(200) + returns", "open('checkpoint-199.npy')", "print(retruns)"]
    result = grade_lake(TRAIN, TRAIN, *cells, budget=150)
    assert [error.cause for error in result.errors] == ["stop", "stop", "student"]


def test_tests_inside_the_training_loop_are_not_charged(grade_lake):
    test = "\n    for _ in range(5):\n        env.reset()\n        for _ in range(9): env.step(0)"
    result = grade_lake(TRAIN.rstrip() + test, budget=3000)
    assert (result.score, "budget-reached" in result.codes) == (100, False)


@pytest.mark.parametrize(
    ("cell", "saved_output", "status"),
    [
        ("np.linalg.inv(Q)", "", "needs_review"),
        ("np.linalg.inv(Q * 0)", "Traceback (most recent call last)\nLinAlgError", "graded"),
        ("import keras\nkeras.Sequential()._make_predict_function()", "", "needs_review"),
        (
            "import tensorflow as tf\ntf.function(lambda: tf.ones(2) + tf.ones(3))()",
            "",
            "needs_review",
        ),
        ("returns + 1", "", "graded"),
        ("'100% won in %d' % 3", "It ran.", "graded"),
        ("returns + 1", "It ran.", "needs_review"),
    ],
)
def test_an_error_that_may_be_an_incompatibility_needs_review(
    grade_lake, cell, saved_output, status
):
    result = grade_lake(TRAIN, cell, saved_output=saved_output)
    assert (result.status, result.score) == (status, 90)


def test_the_best_of_several_notebooks_counts(grade_path, tmp_path):
    write_notebook(
        tmp_path / "class/student/a.ipynb", SETUP, TRAIN.replace("0.9 *", "0 *"), "x = 1234"
    )
    write_notebook(tmp_path / "class/student/b.ipynb", SETUP, TRAIN)
    results = grade_path(tmp_path / "class", LAKE.format(budget=5000), "gym-task", attempts=1)
    result = results["student"]
    assert (result.status, result.score, result.submission) == ("graded", 100, "student/b.ipynb")


def test_explicit_seeds_are_kept_and_clock_seeds_follow_the_attempt(grade_lake, read_stdout):
    cell = """
    np.random.seed(42)
    assert np.random.randint(1000) == 102
    now = int(time.time_ns()) % 2**32
    env.reset(seed=now)
    print(random.Random(time.time()).random(), np.random.RandomState(now).rand())
    print(env.np_random.random())
    """
    outputs = []
    for comment in ("# first", "# second"):
        assert grade_lake(cell, comment).errors == []
        outputs.append(read_stdout())
    assert outputs[0] == outputs[1] != ""


def test_a_time_limit_keeps_the_trained_agent(grade_lake):
    cell = """
    def train():
        while True:
            pass
        return lambda state: 1 if state else 2
    agent = train()
    """
    result = grade_lake(cell, settings="[limits]\ncpu_seconds = 1")
    assert (result.points["performance"], "limit-reached" in result.codes) == (70, True)


@pytest.mark.parametrize(("factor", "step_count"), [(1.5, 300), (1, 200)])
def test_an_improving_agent_gets_a_larger_budget(grade_lake, factor, step_count):
    cell = """
    for episode in range(1000):
        env.reset()
        env.step(2)
        env.step(1 if episode > 70 else 0)
    """
    result = grade_lake(cell, budget=f"200\nmax_budget_factor = {factor}")
    assert result.metrics["training_steps"] == pytest.approx(step_count, abs=2)


def test_points_need_work(grade_cells):
    fits_on_constants = """
    model, world = build_model(), TreasureMaze(maze)
    for _ in range(30):
        world.reset((0, 0))
        world.act(2)
        model.fit(np.ones((8, 9)), np.zeros((8, 4)), verbose=0)
    """
    assert (
        grade_cells(MAZE_SETUP, fits_on_constants, toml=SMALL_MAZE).points["deep-q-learning"] == 0
    )
    comments = "".join(f"# This is comment number {index}.\n" for index in range(20))
    assert grade_cells(MAZE_SETUP, comments + "pass", toml=SMALL_MAZE).score == 0


def test_a_missing_gpu_or_command_line_costs_no_final_points(grade_lake):
    use_gpu = (
        "import torch\ndevice = 'cuda:0'\nassert torch.ones(1, device=device) and device != 'cuda'"
    )
    arguments = (
        "import argparse\np = argparse.ArgumentParser()\np.add_argument('n')\np.parse_args()\n"
    )
    result = grade_lake(use_gpu, arguments + TRAIN)
    assert (result.status, [error.cause for error in result.errors]) == ("needs_review", ["input"])


@pytest.mark.parametrize(
    ("other_program", "status"),
    [("np.save('table.npy', [])", "needs_review"), ("np.load('table.npy')", "graded")],
)
def test_a_missing_file_that_another_program_writes_needs_review(grade_lake, other_program, status):
    files = {"collect.py": f"import numpy as np\n{other_program}"}
    result = grade_lake("Q = np.load('table.npy')", TRAIN, files=files)
    assert (result.status, "missing-file" in result.codes) == (status, True)
