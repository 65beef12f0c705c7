"""A student's notebook check, in the terminal and inside a notebook."""

import json
import subprocess
import sys

import nbclient
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    ROOT,
    SETUP,
    SMALL_MAZE,
    TRAIN,
    build_notebook,
    write_notebook,
)

# Emulates macOS and Windows by removing the calls and modules that either lacks.
EMULATE_NON_LINUX = """
import os, select, signal, socket, sys
import asyncio, concurrent.futures.thread, filelock, psutil, random, subprocess, zmq
for owner, names in (
    (os, "fork killpg sched_getaffinity"),
    (signal, "setitimer SIGALRM"),
    (socket, "send_fds recv_fds"),
    (select, "poll"),
):
    for name in names.split():
        delattr(owner, name)
subprocess._PopenSelector = __import__("selectors").SelectSelector
sys.modules.update(dict.fromkeys(["landlockpy", "pyseccomp", "grader.sandbox.confinement"]))
"""


def test_exit_codes_and_the_same_points_as_grade(run_command, make_config, tmp_path):
    make_config(SMALL_MAZE)
    write_notebook(tmp_path / "class/sound.ipynb", *PASSING_CELLS)
    write_notebook(
        tmp_path / "class/weak.ipynb", SETUP, QTRAIN, TRAIN.replace("(model)", "(model, 1)")
    )
    (tmp_path / "class/broken.ipynb").write_text("{")
    run_command("grade class --rubric rubric.toml --out graded")
    for name, code in (("sound", 0), ("weak", 1), ("broken", 2)):
        run_command(f"check class/{name}.ipynb --rubric rubric.toml --out checked", code=code)
        checked, graded = (
            json.loads((tmp_path / f"{out}/{name}/result.json").read_text())
            for out in ("checked", "graded")
        )
        assert (checked["criteria"], checked["attempts"]) == (
            graded["criteria"],
            graded["attempts"],
        )
    assert "does not exist" in run_command("check nowhere.ipynb", code=2)


def test_check_warns_of_submission_mistakes(run_command, make_config, tmp_path):
    make_config(SMALL_MAZE)
    write_notebook(tmp_path / "starter.ipynb", SETUP, "model = build_model()")
    write_notebook(tmp_path / "mine.ipynb", "import plots, tools.more", SETUP, TRAIN, QTRAIN)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/more.py").write_text("")
    assert "blank starter. Did you mean mine.ipynb?" in run_command("check starter.ipynb", code=1)
    assert "neither submitted nor installed" in run_command("check mine.ipynb", code=1)
    (tmp_path / "plots.py").write_text("")
    output = run_command("check mine.ipynb", code=1)
    assert "Submit these too, since the notebook uses them: plots.py, tools." in output
    assert "needs `qtrain`, which cell 4 defines only later" in output
    assert "What to do next" in (tmp_path / "mine.report.html").read_text()


def test_rubric_with_custom_code_is_not_inferred(run_command, tmp_path):
    (tmp_path / "world.py").write_text("open('ran', 'w')")
    (tmp_path / "rubric.toml").write_text(
        'format = 1\nassignment = "gym-task"\n'
        'settings = { environment = "world.py:World", bands = [{ at_least = 0, share = 1 }] }'
    )
    write_notebook(tmp_path / "work.ipynb", "pass")
    assert "If you trust it" in run_command("check work.ipynb", code=2)
    assert not (tmp_path / "ran").exists()


def test_check_uses_the_public_seed_and_reports_an_interval(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("GRADER_SECRET_FILE", str(tmp_path / "secret"))
    output = run_command(
        ["check", str(ROOT / "student_submissions/wumpus/sample-scripted")], code=1
    )
    assert "hidden episodes. There the same agent should earn from" in output
    assert not (tmp_path / "secret").exists()


def test_without_linux(make_config, tmp_path):
    make_config(SMALL_MAZE)
    write_notebook(tmp_path / "mine.ipynb", *PASSING_CELLS)
    program = (
        f"{EMULATE_NON_LINUX}\n"
        "import grader.cli, grader.student.self_check, grader.sandbox.launcher as l\n"
        "import types; l.sys = types.SimpleNamespace(platform='darwin', "
        "executable=sys.executable)\n"
        "grader.grading.executors.local.sys = grader.sandbox.backend.sys = l.sys\n"
        "grader.sandbox.processes.sys = l.sys; grader.cli.app()"
    )
    process = subprocess.run(
        [sys.executable, "-c", program, "check", "mine.ipynb"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (process.returncode, "has no sandbox" in process.stdout) == (0, True), (
        process.stdout + process.stderr
    )


def test_check_displays_a_report_and_is_a_no_op_when_graded(grade_cells, make_config, tmp_path):
    cells = (
        "import grader; grader.fast_keras()",
        *PASSING_CELLS,
        "from grader import check\ncheck()",
    )
    result = grade_cells(*cells, toml=SMALL_MAZE)
    assert (result.score, result.findings) == (70, [])

    config = make_config(SMALL_MAZE)
    for name, source in config.assignment.provided.items():
        (tmp_path / f"{name}.py").write_text(source)
    seed_cell = "keras.utils.set_random_seed(0)"
    fast_path_check = (
        "from grader.runtime.acceleration import install_without_budget\n"
        "assert install_without_budget().fast_update_count > 80"
    )
    notebook = build_notebook(*cells[:2], seed_cell, *cells[2:], fast_path_check)
    nbclient.NotebookClient(notebook, resources={"metadata": {"path": tmp_path}}).execute()
    (report,) = notebook.cells[-2].outputs
    assert "40 of 40 automatic points" in report.data["text/plain"]
    assert report.data["text/html"].startswith('<iframe title="Report" sandbox srcdoc=')
