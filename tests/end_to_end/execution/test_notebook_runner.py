"""What happens to a notebook that raises, blocks, prints too much or crashes."""

import time

import nbformat
import pytest
from helpers.notebooks import PASSING_CELLS, SMALL_MAZE, get_codes, get_points, write_notebook
from jupyter_client import AsyncKernelClient

from grader.diagnostics import cell_errors
from grader.execution.kernel_session import RunConfig
from grader.execution.notebook_runner import run_notebook
from grader.models.notebook import Cell, Notebook

# The grader then subscribes between two frames of the kernel's first status.
SLOW_SENDING = """
import threading, zmq
from IPython import get_ipython
from ipykernel.iostream import IOPubThread
original_send = IOPubThread._really_send

def send_with_delay(self, frames, *args, **kwargs):
    IOPubThread._really_send = original_send
    self.socket.send(frames[0], zmq.SNDMORE)
    threading.Event().wait(0.5)
    self.socket.send_multipart(frames[1:])

IOPubThread._really_send = send_with_delay
kernel = get_ipython().kernel
publish = kernel._publish_status
publish("starting", "shell")
kernel._publish_status = lambda state, *rest: state == "starting" or publish(state, *rest)
"""


def test_a_kernel_that_misses_the_subscription_still_runs(launcher):
    config = RunConfig(provided={"slow": SLOW_SENDING})
    run = run_notebook(launcher, Notebook((Cell("print('ran')"),)), config, lambda _: None)
    assert run.executed.cells[0].outputs[0].text == "ran\n"


def test_a_channel_that_connects_late_is_waited_for(launcher, monkeypatch):
    connect = AsyncKernelClient.connect_shell
    monkeypatch.setattr(
        AsyncKernelClient, "connect_shell", lambda *a, **k: time.sleep(0.05) or connect(*a, **k)
    )
    for _ in range(10):
        assert not run_notebook(
            launcher, Notebook((Cell("1"),)), RunConfig(), lambda _: None
        ).errors


def test_kernel_info_does_not_advance_the_random_stream(grade_cells, read_stdout):
    kernel_info_call = "get_ipython().kernel.kernel_info"
    comparison = "print(before == random.getstate())"
    grade_cells(f"import random\nbefore = random.getstate()\n{kernel_info_call}\n{comparison}")
    assert read_stdout() == "True\n"


def test_a_failing_cell_is_recorded_and_later_cells_run(grade_cells):
    result = grade_cells("x = 1\n1 / 0", "", *PASSING_CELLS, toml=SMALL_MAZE)
    (error,) = result.errors
    assert (error.cell, error.line, error.name) == (1, 2, "ZeroDivisionError")
    assert (result.status, result.score, get_points(result)["runs-without-error"]) == (
        "graded",
        60,
        0,
    )


def test_an_error_hidden_by_a_magic_still_counts(grade_cells):
    assert [error.name for error in grade_cells("%%capture\nundefined").errors] == ["NameError"]


def test_install_sleep_and_input_calls_cost_no_points(grade_cells, read_stdout):
    result = grade_cells(
        "!pip install -r requirements.txt\n%pip install numpy\nlisting = !ls",
        "%%bash\napt-get install graphviz",
        "import subprocess, sys",
        "subprocess.check_call([sys.executable, '-m', 'pip', 'install', 'x'])",
        "%matplotlib notebook\nimport matplotlib.pyplot as plt\nplt.plot([1]); plt.show()",
        "import os, time\nos.system('cls')\nstart = time.time()\ntime.sleep(3600)",
        "input('Press Enter')\nprint('waited', time.time() - start >= 3600)",
        "import warnings\nwarnings.warn('stderr is not failure')",
        "x = 1\nfrom __future__ import print_function",
        "exit()",
        "sys.exit(0)",
        *PASSING_CELLS,
        toml=SMALL_MAZE,
    )
    assert (result.status, result.score, result.errors) == ("graded", 70, [])
    assert "waited True" in read_stdout()


@pytest.mark.parametrize("cell", ["int(input())", "while input() != 'q': pass"])
def test_an_error_caused_by_missing_input_is_not_deducted(grade_cells, cell):
    result = grade_cells(cell, *PASSING_CELLS, toml=SMALL_MAZE)
    assert (result.status, result.score, get_codes(result)) == ("graded", 70, {"asked-for-input"})


@pytest.mark.parametrize(
    ("cell", "limits", "expected_text"),
    [
        ("import os; os._exit(3)", "", "exit code 3"),
        ("import ctypes; ctypes.string_at(0)", "", "Segmentation fault"),
        ("while True: pass", "cpu_seconds = 2", "cpu_seconds"),
        ("import threading; threading.Event().wait()", "idle_seconds = 1", "idle_seconds"),
        (
            "import signal, threading\nsignal.signal(2, signal.SIG_IGN)\nthreading.Event().wait()",
            "idle_seconds = 1",
            "idle_seconds",
        ),
        (
            "import mmap, threading\nfile = open('f', 'w+b'); file.truncate(2**27)\n"
            "views = [mmap.mmap(file.fileno(), 0) for _ in range(8)]\n"
            "for view in views: view[::4096]\nthreading.Event().wait()",
            "memory_mb = 1024",
            "memory_mb",
        ),
        (
            "import threading\nfor n in range(9): open(str(n), 'w').write('x' * 2**20)\n"
            "threading.Event().wait()",
            "disk_mb = 5",
            "disk_mb",
        ),
    ],
)
def test_a_cell_that_dies_or_overruns_is_named_and_the_agent_still_evaluated(
    grade_cells, cell, limits, expected_text
):
    result = grade_cells(*PASSING_CELLS, cell, toml=f"{SMALL_MAZE}[limits]\n{limits}")
    (error,) = result.errors
    assert error.cell == 4
    assert expected_text in error.message
    assert (result.status, result.metrics["completion_rate"]) == ("needs_review", 1)


def test_output_is_capped_but_keeps_its_end(grade_cells, read_stdout, tmp_path):
    result = grade_cells(
        "for n in range(300_000): print('line', n)",
        "for n in range(300): display({'text/plain': 'x' * 10**5}, raw=True)",
        "print('y' * 50_000_000)",
    )
    assert result.errors == []
    assert "line 299999" in read_stdout()
    assert (tmp_path / "out/student/executed.ipynb").stat().st_size < 6_000_000


def test_kernelspec_and_cell_metadata_are_ignored(grade_path, tmp_path):
    path = write_notebook(tmp_path / "class/student.ipynb", "1 / 0", *PASSING_CELLS)
    notebook = nbformat.read(path, 4)
    notebook.metadata.kernelspec = {"name": "my-private-env", "display_name": "Mine"}
    for cell in notebook.cells:
        cell.metadata.tags = ["skip-execution", "raises-exception"]
    nbformat.write(notebook, path)
    assert grade_path(path, SMALL_MAZE)["student"].score == 60


def test_a_script_runs_as_main(grade_path, tmp_path):
    script = tmp_path / "class/student.py"
    script.parent.mkdir()
    ending = "if __name__ == '__main__':\n    argparse.ArgumentParser().parse_args()"
    script.write_text("\n".join(["import argparse", *PASSING_CELLS, ending]))
    assert grade_path(script, SMALL_MAZE)["student"].score == 70


@pytest.mark.parametrize(
    ("module", "status", "remedy"),
    [
        ("sample_missing_module", "needs_review", "neither submitted"),
        ("sample_library", "grader_error", "sample-distribution"),
    ],
)
def test_missing_module(grade_cells, monkeypatch, module, status, remedy):
    monkeypatch.setitem(cell_errors._DISTRIBUTIONS, "sample_library", "sample-distribution")
    result = grade_cells(f"import {module}")
    assert (result.status, result.score is None) == (status, status == "grader_error")
    assert remedy in result.review_findings[0].message


LEGACY_KERAS_CODE = """
    from keras.layers.core import Dense, Activation
    from keras.layers.advanced_activations import PReLU, LeakyReLU
    from keras.layers.convolutional import Conv2D
    from keras.models import Sequential, load_model
    from keras.optimizers import SGD, Adam, RMSprop
    from keras.utils import np_utils
    from tensorflow.keras.optimizers.legacy import Adam as LegacyAdam
    import keras.backend as K
    import numpy as np

    model = Sequential([Dense(output_dim=3, input_dim=2), LeakyReLU(alpha=0.1), Dense(1)])
    model.compile(optimizer=Adam(lr=0.25), loss="mse")
    assert K.get_value(model.optimizer.lr) == 0.25
    K.set_value(model.optimizer.lr, 0.125)
    assert float(model.optimizer.learning_rate) == 0.125
    SGD(lr=1, decay=1e-6, momentum=0.9), RMSprop(lr=0.1, epsilon=None), LegacyAdam(0.1)
    x, y = np.ones((2, 2), np.float), np.ones((2, 1), np.int)
    assert len(model.fit(x, y, nb_epoch=3, verbose=0).history["loss"]) == 3
    assert float(model.predict(x)[0]) == float(K.mean(model(x)))

    for name in ("weights.h5", "checkpoints/last"):
        before = model.predict(x)
        model.save_weights(name, overwrite=True)
        model.fit(x, y, verbose=0)
        model.load_weights(name)
        assert (model.predict(x) == before).all()
    for name in ("model.h5", "saved_model"):
        model.save(name)
        assert load_model(name).evaluate(x, y, verbose=0) == model.evaluate(x, y, verbose=0)
    print("ran")
"""


def test_legacy_keras_code_runs_unchanged(grade_cells, read_stdout):
    assert grade_cells(LEGACY_KERAS_CODE).errors == []
    assert read_stdout().endswith("ran\n")
