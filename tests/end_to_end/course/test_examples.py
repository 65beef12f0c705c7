"""The shipped examples, and a new assignment from `init` to exported grades."""

import csv
import zipfile

import nbformat
import pytest
from helpers.downloads import build_zip
from helpers.notebooks import write_notebook

from grader.submissions.solution_regions import PLACEHOLDER

RUBRIC = """
format = 1
assignment = "unit-tests"
title = "Greedy actions"
criteria.visible = { points = 30, tests = "tests/test_public.py" }
criteria.ties = { points = 50, tests = "tests/test_ties.py", hidden = true, hint = "Check ties." }
criteria.essay = { points = 20, manual = true }
"""
VISIBLE_TEST = """
def test_maximum(submission):
    assert submission.select_action([0, 2, 1]) == 1
"""
HIDDEN_TEST = """
def test_confidential(submission, reference):
    assert submission.select_action([737373] * 3) == reference.select_action([737373] * 3)
"""
REFERENCE = """def select_action(values):
    # BEGIN SOLUTION
    return values.index(max(values))
    # END SOLUTION
"""
SOLUTIONS = {
    "sampleone_101_9001_work.ipynb": "return max(range(len(values)), key=values.__getitem__)",
    "sampletwo_102_9002_work.ipynb": "return max((v, i) for i, v in enumerate(values))[1]",
}
ROSTER = "Student,ID,Greedy actions (7)\nPoints Possible,,100\nOne,101,\nTwo,102,\n"


@pytest.mark.parametrize(
    "name", ["unit-tests", pytest.param("taxi-example", marks=pytest.mark.slow)]
)
def test_example_verifies(run_command, name):
    run_command(f"init {name} course")
    assert "ok     Sample" in run_command("verify course")


def test_new_assignment_goes_from_init_to_export(run_command, tmp_path, monkeypatch):
    (tmp_path / "greedy.toml").write_text(RUBRIC)
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_public.py").write_text(VISIBLE_TEST)
    (tmp_path / "tests/test_ties.py").write_text(HIDDEN_TEST)
    write_notebook(tmp_path / "reference/greedy.ipynb", REFERENCE)
    run_command("init greedy.toml course --name hw1")
    monkeypatch.chdir(directory := tmp_path / "course/hw1")
    run_command("release")
    released = b"".join(p.read_bytes() for p in directory.glob("release/**/*") if p.is_file())
    assert (b"test_maximum" in released, b"test_ties" in released) == (True, False)

    starter = directory / "release/greedy.ipynb"
    text = starter.read_text()
    notebooks = {name: text.replace(PLACEHOLDER, code) for name, code in SOLUTIONS.items()}
    starter.write_text(notebooks["sampletwo_102_9002_work.ipynb"])
    monkeypatch.chdir(starter.parent)
    assert "30 of 30 automatic points" in run_command("check greedy.ipynb --rubric rubric.toml")

    monkeypatch.chdir(directory)
    build_zip(notebooks, directory / "download.zip")
    (directory / "gradebook.csv").write_text(ROSTER)
    run_command("grade download.zip --rubric rubric.toml --roster gradebook.csv --out results")
    run_command("marks results --write marks.csv")
    with (directory / "marks.csv").open(encoding="utf-8-sig") as file:
        rows = [row | {"essay": "15"} for row in csv.DictReader(file)]
    with (directory / "marks.csv").open("w", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    run_command("marks results --read marks.csv")
    run_command("export results --to canvas")
    grades = (directory / "results/canvas-grades.csv").read_text().splitlines()
    assert grades[2:] == ["One,101,,95", "Two,102,,45"]
    with zipfile.ZipFile(directory / "results/canvas-feedback.zip") as feedback:
        report = feedback.read("sampletwo_102_9002_report.ipynb").decode()
    assert [s in report for s in ("Check ties.", "737373", "confidential")] == [True, False, False]


def test_release_refuses_to_leak_a_hidden_test(run_command, tmp_path):
    run_command("init unit-tests course")
    directory = tmp_path / "course"
    (handout := directory / "handout").mkdir()
    source = (directory / "tests/test_hidden.py").read_text()
    write_notebook(handout / "notes.ipynb", source[source.index("@pytest") :])
    build_zip({"old.py": f"# Edited.\n{source}"}, handout / "old.zip")
    (handout / "copy.toml").write_bytes((directory / "rubric.toml").read_bytes())
    (handout / "visible.py").write_bytes((directory / "tests/test_visible.py").read_bytes())
    output = run_command("release course", code=2)
    assert (output.count("part of a hidden test"), "visible.py" in output) == (3, False)
    assert not (directory / "release").exists()


def test_taxi_starter_has_no_answer_and_follows_the_rubric(run_command, tmp_path):
    run_command("init taxi-example course")
    rubric = tmp_path / "course/rubric.toml"
    options = "[settings]\noptions = { is_rainy = true }"
    rubric.write_text(rubric.read_text().replace("[settings]", options))
    run_command("release course")
    notebook = nbformat.read(tmp_path / "course/release/taxi.ipynb", 4)
    text = "\n".join(cell.source for cell in notebook.cells)
    assert ('OPTIONS = {"is_rainy": True}' in text, "underestimates" in text) == (True, False)


def test_rubric_without_a_reference_gets_an_empty_one(run_command, tmp_path):
    (tmp_path / "test_public.py").write_text(VISIBLE_TEST)
    rubric = RUBRIC.partition("criteria.ties")[0].replace("tests/", "")
    (tmp_path / "greedy.toml").write_text(rubric)
    assert "You must write the solution" in run_command("init greedy.toml course")
    assert (tmp_path / "course/test_public.py").read_text() == VISIBLE_TEST
