"""Time the features whose cost depends on one notebook: unit tests, calibration and extraction."""

from helpers.notebooks import write_notebook
from timing import measure_command, print_row

from grader.storage.result_store import ResultStore

CLASS_SIZE = 3
RETURN_FUNCTION = """
def get_return(rewards, gamma):
    return sum(reward * gamma**index for index, reward in enumerate(rewards))
"""
UNIT_TEST_RUBRIC = """
format = 1
assignment = "unit-tests"
criteria.returns = { points = 100, tests = "test_returns.py" }
"""
TEST_MODULE = """
import pytest

@pytest.mark.parametrize("reward", range({case_count}))
def test_return(submission, reward):
    assert submission.get_return([reward] * 3, gamma=0.5) == pytest.approx(1.75 * reward)
"""
GYM_RUBRIC = """
format = 1
assignment = "gym-task"
[settings]
environment = "{environment}"
bands = [{{ at_least = {threshold}, share = 1.0 }}]
"""
TABLE_RUBRIC = GYM_RUBRIC.format(environment="FrozenLake-v1", threshold=0.9)
TABLE_RUBRIC += "options.is_slippery = false"
TABLE_CELL = """
import gymnasium as gym
import numpy as np

env, rng = gym.make("FrozenLake-v1", is_slippery=False), np.random.default_rng()
values = np.ones((16, 4))
for episode in range(300):
    state, _ = env.reset()
    done = False
    while not done:
        action = env.action_space.sample() if rng.random() < 0.1 else int(values[state].argmax())
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + 0.9 * values[next_state].max() * (not terminated)
        values[state, action] += 0.5 * (target - values[state, action])
        state, done = next_state, terminated or truncated
"""
# No score reaches the band, so no control run starts and the extracted policy is validated.
NETWORK_RUBRIC = GYM_RUBRIC.format(environment="CartPole-v1", threshold=501)
NETWORK_CELL = """
import random
import gymnasium as gym
import torch
from torch import nn

env = gym.make("CartPole-v1")
network = nn.Sequential(
    nn.Linear(4, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 2)
)
optimizer = torch.optim.SGD(network.parameters(), lr=1e-3)
for episode in range(20):
    state, _ = env.reset()
    done = False
    while not done:
        q_values = network(torch.as_tensor(state))
        action = env.action_space.sample() if random.random() < 0.2 else int(q_values.argmax())
        state, reward, terminated, truncated, _ = env.step(action)
        with torch.no_grad():
            target = reward + 0.9 * network(torch.as_tensor(state)).max() * (not terminated)
        optimizer.zero_grad()
        ((q_values[action] - target) ** 2).backward()
        optimizer.step()
        done = terminated or truncated
"""
# The rubric, the training cell, and a cell that declares the policy of its episode loop.
AGENTS = {
    "a table of 64 values": (TABLE_RUBRIC, TABLE_CELL, "agent = values"),
    "a PyTorch network of 266,000 weights": (NETWORK_RUBRIC, NETWORK_CELL, "agent = network"),
}


def write_rubric(directory, toml):
    directory.mkdir(parents=True)
    (path := directory / "rubric.toml").write_text(toml)
    return path


def measure_grading(path, rubric_path):
    """Return the seconds that `grader grade` takes, and the first result."""
    results_directory = rubric_path.with_name("results")
    options = "--rubric", rubric_path, "--out", results_directory, "--jobs", 1, "--attempts", 1
    seconds = measure_command("grade", path, *options).seconds
    return seconds, ResultStore(results_directory).list_summaries()[0]


def measure_unit_tests(directory):
    notebook_paths = [
        write_notebook(directory / f"class/sample-{index}/work.ipynb", RETURN_FUNCTION)
        for index in range(CLASS_SIZE)
    ]
    for case_count in (5, 500):
        rubric_path = write_rubric(directory / str(case_count), UNIT_TEST_RUBRIC)
        test_source = TEST_MODULE.format(case_count=case_count)
        rubric_path.with_name("test_returns.py").write_text(test_source)
        check = measure_command("check", notebook_paths[0], "--rubric", rubric_path, cwd=directory)
        seconds, result = measure_grading(directory / "class", rubric_path)
        if result.final_score != 100:
            raise SystemExit(f"Expected 100 points from {rubric_path}, got {result.final_score}")
        print_row(
            f"{case_count} unit tests",
            "",
            f"`check` {check.seconds:.1f} s; `grade` of {CLASS_SIZE} students {seconds:.1f} s",
        )


def measure_calibration(directory):
    for seed_count in (3, 9):
        repository = write_rubric(directory / str(seed_count), TABLE_RUBRIC).parent
        write_notebook(repository / "reference/work.ipynb", TABLE_CELL)
        seconds = measure_command("calibrate", repository, "--seeds", seed_count).seconds
        if not (repository / "calibration.html").exists():
            raise SystemExit(f"`grader calibrate {repository}` proposed no settings")
        print_row(f"`calibrate` of Q-learning, {seed_count} seeds", "", f"{seconds:.1f} s")


def measure_policy_extraction(directory):
    for index, (label, (rubric, training_cell, declaration)) in enumerate(AGENTS.items()):
        timings = []
        for variant, cells in [("declared", [declaration]), ("extracted", [])]:
            rubric_path = write_rubric(directory / f"{index}-{variant}", rubric)
            path = rubric_path.parent / "class/sample/work.ipynb"
            write_notebook(path, training_cell, *cells)
            seconds, result = measure_grading(path, rubric_path)
            # Equal scores show that both variants played episodes of the same length.
            score = result.metrics["mean_score"]
            timings.append(f"{variant} {seconds:.1f} s (mean score {score:g})")
        print_row(f"`grade` with the policy of {label}", "", ", ".join(timings))
