"""Compare the Gymnasium notebooks in workloads/ with plain nbclient."""

import statistics
import subprocess
import sys
import time

import nbformat
from step_comparison import WORKLOADS_DIRECTORY, compare_step
from timing import measure_command, print_row

from grader.grading.config import load_config
from grader.models.notebook import Cell, Notebook
from grader.sandbox.launcher import open_launcher

RUBRIC = """
format = 1
assignment = "gym-task"
settings.environment = "{environment}"
settings.max_steps = 200
settings.bands = [{{ at_least = -20, share = 1 }}]
"""
# By script: the row's name, the environment and the target.
WORKLOADS = {
    "keras_dropout": ("Keras with Dropout, a regularizer and a callback", "CartPole-v1", "300x"),
    "keras_custom_loss": ("Keras with a custom loss, one sample at a time", "CartPole-v1", "100x"),
    "keras_convolution": ("Keras with Conv2D", "CartPole-v1", "50x"),
    "keras_dueling": ("Keras with a dueling head, subclassed", "CartPole-v1", "50x"),
    "keras_two_inputs": ("Keras with two inputs", "CartPole-v1", "50x"),
    "torch_agent": ("PyTorch DQN in a class, 4-72-36-2", "CartPole-v1", "3x"),
    "torch_module": ("PyTorch DQN, 4-96-48-2", "CartPole-v1", "3x"),
    "torch_sequential": ("PyTorch double DQN with soft updates, 4-80-80-2", "CartPole-v1", "3x"),
    "tabular_q_learning": ("Tabular Q-learning on Taxi", "Taxi-v4", "2x"),
    "tabular_sarsa": ("Tabular SARSA on FrozenLake", "FrozenLake-v1", "2x"),
}
CHECK_REPEAT_COUNT = 5


def write_rubric(directory, environment):
    path = directory / f"{environment}.toml"
    path.write_text(RUBRIC.format(environment=environment))
    return path


def measure_steps(directory):
    with open_launcher() as launcher:
        for script, (name, environment, target) in WORKLOADS.items():
            config = load_config(str(write_rubric(directory, environment)), budget_steps=10**9)
            source = (WORKLOADS_DIRECTORY / f"{script}.py").read_text()
            compare_step(launcher, config, [source], name=name, target=target)


def measure_check(directory):
    """Time both whole commands, from the start of their process to its exit."""
    rubric, path = write_rubric(directory, "CliffWalking-v1"), directory / "work" / "work.ipynb"
    path.parent.mkdir()
    source = (WORKLOADS_DIRECTORY / "numpy_only.py").read_text()
    nbformat.write(Notebook((Cell(source),)).to_nbformat(), path)
    check_times, plain_times = [], []
    for _ in range(CHECK_REPEAT_COUNT):
        check = measure_command("check", path, "--rubric", rubric, cwd=directory)
        check_times.append(check.seconds)
        start_time = time.perf_counter()
        command = [sys.executable, "-c", "import nbclient.cli; nbclient.cli.main()", path]
        subprocess.run(command, check=True, capture_output=True)
        plain_times.append(time.perf_counter() - start_time)
    check_seconds, plain_seconds = map(statistics.median, (check_times, plain_times))
    measured = f"{check_seconds:.2f} s against {plain_seconds:.2f} s"
    print_row("`check` on a NumPy-only notebook", "no slower", measured)
