"""A kernel preloads only what its notebook imports, and behaves the same on every fork server."""

import pytest
from helpers.notebooks import PASSING_CELLS, SMALL_MAZE

from grader.execution.kernel_session import RunConfig
from grader.execution.notebook_runner import run_notebook
from grader.grading.attempt_runner import run_attempt
from grader.models.libraries import detect_libraries
from grader.models.notebook import Cell, Notebook
from grader.submissions.submission import Submission

PRINT_LIBRARIES = "import sys; print(*sorted({'keras', 'matplotlib', 'torch'} & set(sys.modules)))"
PRINT_DRAWS = """
import random, numpy as np
generators = random, np.random, random.Random(), np.random.default_rng(), np.random.RandomState()
print(*(int(1000 * generator.random()) for generator in generators))
"""


def list_outputs(executed):
    return [output.get("text", output) for cell in executed.cells for output in cell.outputs]


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("import numpy as np  # not keras\ntorch = 'import torch'", set()),
        ("from tensorflow.keras.layers import Dense", {"keras"}),
        ("import os, torch.nn as nn; import keras", {"keras", "torch"}),
        ("try: from stable_baselines3 import PPO", {"torch"}),
        ("import ray.torch\nfrom helpers import keras", set()),
        ("%matplotlib inline", {"matplotlib"}),
        ("frame.plot.bar()", {"matplotlib"}),
    ],
)
def test_libraries_are_detected(code, expected):
    assert detect_libraries([code]) == expected


@pytest.mark.parametrize(
    ("code", "expected_libraries"),
    [
        ("import importlib.util; assert importlib.util.find_spec('tensorflow')", ""),
        ("import scipy.stats, rich.style", ""),
        ("import matplotlib.pyplot", "matplotlib"),
        ("import keras", "keras matplotlib"),
        ("import stable_baselines3", "matplotlib torch"),
    ],
)
def test_random_streams_do_not_depend_on_imports(launcher, code, expected_libraries):
    notebook = Notebook(tuple(map(Cell, (code, PRINT_LIBRARIES, PRINT_DRAWS))))
    run = run_notebook(launcher, notebook, RunConfig(), lambda _: None)
    assert list_outputs(run.executed) == [f"{expected_libraries}\n", "588 328 191 120 63\n"]


def test_packages_hidden_from_keras_are_available(launcher):
    code = """
import keras, scipy.signal, sklearn.base
from tensorflow.keras.wrappers import SKLearnRegressor
assert SKLearnRegressor is keras.wrappers.SKLearnRegressor
assert sklearn.base.is_regressor(SKLearnRegressor(keras.Sequential()))
"""
    assert run_notebook(launcher, Notebook((Cell(code),)), RunConfig(), lambda _: None).errors == []


def test_dynamic_import_restarts_the_attempt(launcher, make_config):
    cells = (
        "print(__import__('keras.layers.core').layers.core.Dense.__name__)",
        "import os; os._exit(92)",
    )
    config = make_config(assignment="grid-world")
    submission = Submission(RunConfig().notebook_path, Notebook(tuple(map(Cell, cells))))
    attempt, executed = run_attempt(launcher, config, submission, 0)
    assert list_outputs(executed)[0] == "Dense\n"
    # The exit code of a library that is already preloaded is an ordinary crash.
    assert [(error.cell, error.name) for error in attempt.errors] == [(2, "KernelDied")]


@pytest.mark.parametrize("assignment", ["grid-world", "vacuum-world", "wumpus", "zombie-maze"])
def test_probe_needs_no_framework(launcher, make_config, monkeypatch, assignment):
    requested_libraries, start_kernel = set(), launcher.start_kernel
    monkeypatch.setattr(
        launcher,
        "start_kernel",
        lambda libraries: requested_libraries.update(libraries) or start_kernel(libraries),
    )
    code = """
import numpy as np
table = np.zeros(4)
for _ in range(20): get_ipython().training_recorder.record_update(table, batch_size=1)
"""
    submission = Submission(RunConfig().notebook_path, Notebook((Cell(code),)))
    attempt, _ = run_attempt(launcher, make_config(assignment=assignment), submission, 0)
    assert (attempt.errors, requested_libraries - {"matplotlib"}) == ([], set())


def test_import_by_the_probe_restarts_the_attempt(grade_cells):
    hidden_cells = [f"exec({PASSING_CELLS[0]!r})", *PASSING_CELLS[1:]]
    assert not detect_libraries(hidden_cells)
    assert grade_cells(*hidden_cells, toml=SMALL_MAZE).score == 70
