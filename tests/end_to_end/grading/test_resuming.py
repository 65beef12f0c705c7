"""Nothing is lost or wrongly scored when grading is repeated, interrupted or out of disk space."""

import json
import random
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil
import pytest
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    SETUP,
    SMALL_MAZE,
    TRAIN,
    wait_until,
    write_notebook,
)

from grader.grading import attempt_runner
from grader.models.errors import GraderError
from grader.storage.result_store import ResultStore

ENDLESS = "open('started', 'w').close()\nwhile True: pass"


@pytest.fixture
def attempts_run(monkeypatch):
    run, students = attempt_runner.run_attempt, []

    def record_attempt(launcher, config, submission, *args):
        students.append(submission.student)
        return run(launcher, config, submission, *args)

    monkeypatch.setattr(attempt_runner, "run_attempt", record_attempt)
    return students


def test_only_changed_submissions_are_rerun(grade_path, tmp_path, attempts_run):
    for student in "ab":
        write_notebook(tmp_path / f"class/{student}.ipynb", *PASSING_CELLS)
    first = grade_path(tmp_path / "class", SMALL_MAZE)
    assert grade_path(tmp_path / "class", SMALL_MAZE) == first
    rescored = grade_path(tmp_path / "class", SMALL_MAZE + "[criteria.treasure]\npoints = 25")
    assert (attempts_run, rescored["a"].score) == (["a", "b"], 85)

    write_notebook(tmp_path / "class/b.ipynb", *PASSING_CELLS, "1 / 0")
    (tmp_path / "out/a/.attempts/0.json").write_text("{")
    assert grade_path(tmp_path / "class", SMALL_MAZE, attempts=1)["b"].score == 60
    grade_path(tmp_path / "class", SMALL_MAZE, attempts=1, budget_steps=900)
    assert attempts_run == ["a", "b"] * 3


def test_concurrent_grader_is_rejected(tmp_path):
    with ResultStore(tmp_path / "out"), pytest.raises(GraderError, match="Another grader"):
        ResultStore(tmp_path / "out").__enter__()


def test_a_full_disk_is_not_the_students_fault(grade_cells):
    result = grade_cells("raise OSError(28, 'No space left on device')")
    assert (result.status, result.score) == ("grader_error", None)


def start_grader(tmp_path, out="out", path="class", rubric='assignment = "grid-world"'):
    (tmp_path / "rubric.toml").write_text(f"format = 1\n{rubric}")
    command = [
        sys.executable,
        "-m",
        "grader",
        "grade",
        path,
        "--rubric",
        "rubric.toml",
        "--out",
        out,
    ]
    return subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.DEVNULL,
        # A shell starts background jobs, and so perhaps these tests, with Ctrl-C ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def wait_for_kernel(grader):
    """Wait for ENDLESS to run, and return the fork server, the kernel and its directory."""

    def find_kernel():
        for fork_server in psutil.Process(grader.pid).children():
            for kernel in fork_server.children():
                if Path(kernel.cwd(), "started").exists():
                    return fork_server, kernel, kernel.cwd()
        return None

    def try_find_kernel():
        try:
            return find_kernel()
        except psutil.Error:
            return None

    return wait_until(try_find_kernel)


def has_exited(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("signal_number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_interrupt_leaves_no_process_directory_or_result(tmp_path, signal_number, code):
    write_notebook(tmp_path / "class/a.ipynb", ENDLESS)
    with start_grader(tmp_path) as grader:
        fork_server, kernel, directory = wait_for_kernel(grader)
        grader.send_signal(signal_number)
    assert grader.returncode == code
    wait_until(
        lambda: has_exited(fork_server) and has_exited(kernel) and not Path(directory).exists()
    )
    assert not list(tmp_path.glob("out/*/result.json"))


@pytest.mark.parametrize("process_index", [0, 1], ids=["fork server", "kernel"])
def test_a_dead_worker_is_never_a_zero(tmp_path, process_index):
    write_notebook(tmp_path / "class/a.ipynb", ENDLESS)
    with start_grader(tmp_path) as grader:
        wait_for_kernel(grader)[process_index].kill()
    result = json.loads((tmp_path / "out/a/result.json").read_text())
    assert (grader.returncode, result["status"], result["score"]) == (1, "grader_error", None)


@pytest.mark.parametrize(
    ("kills", "students"), [(3, 4), pytest.param(20, 12, marks=pytest.mark.slow)]
)
def test_kills_then_a_late_file_give_the_grades_of_one_clean_run(tmp_path, kills, students):
    rubric = f'assignment = "treasure-maze"\n{SMALL_MAZE}'
    start_maze_grader = partial(start_grader, tmp_path, rubric=rubric)
    random_failure = "if random.random() < 0.6:\n    model = build_model()"
    for number in range(students):
        write_notebook(
            tmp_path / f"class/{number}.ipynb",
            SETUP,
            QTRAIN,
            TRAIN,
            "random.random();" * number + random_failure.replace("if", "0\nif"),
        )
    late = (tmp_path / "class/0.ipynb").rename(tmp_path / "0.ipynb")
    rng = random.Random(0)
    for kill in range(kills):
        saved = len(list(tmp_path.glob("out/*/.attempts/*.json")))
        with start_maze_grader() as grader:
            # Every other kill waits for a new attempt, so that the kills cover the whole run.
            if kill % 2:
                wait_until(
                    lambda g=grader, n=saved: (
                        g.poll() is not None
                        or len(list(tmp_path.glob("out/*/.attempts/*.json"))) > n
                    )
                )
            time.sleep(rng.uniform(0, 0.3 if kill % 2 else 2))
            grader.kill()
    for path in ("class", "0.ipynb"):
        with start_maze_grader(path=path) as grader:
            assert grader.wait() == 0
    late.rename(tmp_path / "class/0.ipynb")
    with start_maze_grader(out="clean") as grader:
        assert grader.wait() == 0
    for name in ("grades.csv", *(f"{number}/result.json" for number in range(students))):
        assert (tmp_path / "out" / name).read_text() == (tmp_path / "clean" / name).read_text()
