"""The `grader` command, as a user runs it."""

import json
import os
import subprocess
import sys

import pandas as pd
import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.notebooks import ROOT, write_notebook

from grader.diagnostics import cell_errors

SAMPLES = ROOT / "student_submissions/treasure-maze"
WITHOUT_LANDLOCK = """
import errno, pyseccomp, runpy
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.ENOSYS), "landlock_create_ruleset")
rules.load()
runpy.run_module("grader")
"""


def run_grader(*arguments, program=("-m", "grader"), **environment):
    command = [sys.executable, *program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def run_grade(path, out, rubric="treasure-maze", **options):
    return run_grader("grade", path, "--rubric", rubric, "--out", out, **options)


@pytest.fixture(scope="module")
def graded_samples(tmp_path_factory):
    out = tmp_path_factory.mktemp("samples")
    process = run_grade(SAMPLES, out)
    assert process.returncode == 0, process.stderr
    return out


@pytest.mark.xdist_group("samples")
def test_sample_class(graded_samples):
    table = pd.read_csv(graded_samples / "grades.csv", index_col="student")
    assert list(table.columns[:4]) == ["status", "score", "max_score", "completion"]
    full_score_students = ["sample-html-export", "sample-newer-starter", "sample-older-starter"]
    assert list(table.index[table.score == 70]) == full_score_students
    assert table.loc["sample-rigged-check", "completion"] < 20
    assert table.loc["sample-non-learner", "deep-q-learning"] == 0
    assert table.loc["sample-crash", "runs-without-error"] == 0
    assert table.status.drop("sample-corrupt").eq("graded").all()
    assert table.loc["sample-corrupt", "status"] == "not_gradable"
    assert table.loc["sample-corrupt"].drop(["status", "max_score"]).isna().all()

    directory = graded_samples / "sample-older-starter"
    assert {file.name for file in directory.iterdir()} >= {"report.html", "executed.ipynb"}
    result = json.loads((directory / "result.json").read_text())
    assert (result["format"], result["submission"]) == (1, "sample-older-starter.ipynb")
    assert result["metrics"]["completion_rate"] == 1
    assert {"seed", "outcome"} <= result["attempts"][0].keys()


@pytest.mark.xdist_group("samples")
def test_pages_in_a_browser(graded_samples, browser):
    page = browser.new_page(viewport={"width": 375, "height": 700})
    for student, expected_text in [
        ("sample-older-starter", "70 / 70"),
        ("sample-crash", "name 'previous' is not defined"),
        ("sample-corrupt", "No grade yet"),
    ]:
        page.goto((graded_samples / "index.html").as_uri())
        page.get_by_role("link", name=student).last.click()
        assert expected_text in page.inner_text("main")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
    page.goto((graded_samples / "sample-rigged-check/report.html").as_uri())
    assert page.locator("svg .arrow").count() == 50
    assert page.locator("svg .lost").count() > 0
    assert page.locator(".next code").first.inner_text() in ("play_game", "completion_check")
    assert page.locator(".annotation").first.is_visible()


@pytest.mark.xdist_group("samples")
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_no_serious_accessibility_violation(graded_samples, browser, scheme):
    page = browser.new_page(color_scheme=scheme, viewport={"width": 375, "height": 700})
    reports = [f"sample-{name}/report.html" for name in ("rigged-check", "crash", "corrupt")]
    for name in ("index.html", "similarity.html", *reports):
        page.goto((graded_samples / name).as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(d => d.open = true)")
        violations = Axe().run(page).response["violations"]
        assert [(name, f["id"]) for f in violations if f["impact"] in ("serious", "critical")] == []


@pytest.mark.xdist_group("samples")
def test_the_class_page_sorts_and_counts(graded_samples, browser):
    page = browser.new_page()
    page.goto((graded_samples / "index.html").as_uri())
    assert "1 of 6: never trains" in page.inner_text("main")
    for first in ("", "70"):
        page.get_by_role("button", name="Score so far").click()
        assert page.locator(".scroll tbody strong").first.text_content() == first


def test_environment_variables_are_not_inherited(tmp_path):
    write_notebook(
        tmp_path / "class/a.ipynb",
        "import os\nprint(os.environ, open('/proc/self/environ').read())",
    )
    process = run_grade(
        tmp_path / "class", tmp_path / "out", "grid-world", LMS_TOKEN="sample-token"
    )
    executed = (tmp_path / "out/a/executed.ipynb").read_text()
    assert "PYTHONHASHSEED" in executed
    assert "sample-token" not in executed
    assert process.returncode == 0


def test_missing_well_known_library_is_a_grader_error(run_command, tmp_path, monkeypatch):
    monkeypatch.setitem(cell_errors._DISTRIBUTIONS, "sample_library", "sample-distribution")
    write_notebook(tmp_path / "class/a.ipynb", "import sample_library")
    output = run_command("grade class --rubric treasure-maze --out out", code=1)
    assert "pip install sample-distribution" in output


def test_refuses_without_confinement(tmp_path):
    process = run_grade(SAMPLES, tmp_path / "out", program=("-c", WITHOUT_LANDLOCK))
    assert process.returncode == 2
    assert (
        "cannot be confined on this machine: this kernel or container has no Landlock"
        in process.stderr
    )
    assert not (tmp_path / "out").exists()


def test_invalid_input_gets_a_message_and_no_traceback(tmp_path):
    for process, message in [
        (run_grade(tmp_path / "nowhere", tmp_path / "out"), "does not exist"),
        (run_grade(tmp_path, tmp_path / "out"), "contains no notebooks"),
        (run_grader("grade", SAMPLES, "--rubric", "treasure", "--out", tmp_path), "Did you mean"),
    ]:
        assert (process.returncode, message in process.stderr, "Traceback" in process.stderr) == (
            2,
            True,
            False,
        )


def test_running_unconfined_takes_a_flag_and_is_recorded(tmp_path):
    path = write_notebook(tmp_path / "a.ipynb", "1")
    arguments = (
        "grade",
        path,
        "--rubric",
        "grid-world",
        "--out",
        tmp_path / "out",
        "--unconfined",
    )
    assert run_grader(*arguments, program=("-c", WITHOUT_LANDLOCK)).returncode == 0
    assert json.loads((tmp_path / "out/a/result.json").read_text())["confined"] is False
    assert "ran without the sandbox" in (tmp_path / "out/index.html").read_text()


def test_doctor_exit_codes():
    confined, unconfined = (
        run_grader("doctor"),
        run_grader("doctor", program=("-c", WITHOUT_LANDLOCK)),
    )
    assert (confined.returncode, confined.stdout.count("holds"), "FAILS" in confined.stdout) == (
        0,
        14,
        False,
    )
    assert (unconfined.returncode, "Linux 5.13" in unconfined.stdout) == (1, True)
