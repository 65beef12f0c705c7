"""Files that the first release stored open whole."""

import csv
import json
import shutil
import tomllib
import zipfile
from datetime import datetime

import pytest
from helpers.notebooks import ROOT

from grader.config.toml_loader import load_toml
from grader.course.verify import ExpectedOutcomes
from grader.grading.config import load_config
from grader.reports.publisher import PublishingResultStore

FIXTURES = ROOT / "tests/fixtures/format_1"
FINAL_SCORES = {"One Sample (101)": 83, "Three Sample (103)": 40, "Two Sample (102)": 55}


def assert_contains(actual, expected):
    """Assert that `actual` has every key and value of `expected`. It may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == (expected.isoformat() if isinstance(expected, datetime) else expected)


@pytest.fixture
def store(tmp_path):
    return PublishingResultStore.open_existing(
        shutil.copytree(FIXTURES / "results", tmp_path / "results")
    )


@pytest.mark.parametrize("student", FINAL_SCORES)
def test_results_and_marks_keep_every_value(store, student):
    for name, record in [
        ("result", store.load_result(student)),
        ("marks", store.load_marks(student)),
    ]:
        stored = json.loads((FIXTURES / "results" / student / f"{name}.json").read_text())
        assert_contains(json.loads(record.model_dump_json()), stored)
    assert store.load_result(student).final_score == FINAL_SCORES[student]


def test_results_export_with_their_comments(store, run_command, tmp_path):
    run_command("export results --to brightspace")
    with (tmp_path / "results/brightspace-grades.csv").open(encoding="utf-8-sig") as file:
        grades = {row[0]: row[-2] for row in list(csv.reader(file))[1:]}
    assert grades == {"#901": "83", "#902": "55", "#903": "40"}
    with zipfile.ZipFile(tmp_path / "results/brightspace-feedback.zip") as archive:
        report = archive.read("101-7 - One Sample/report.html").decode()
    assert "A clear sample essay." in report
    assert "Well done." in report


def test_an_unedited_mark_sheet_changes_nothing(store, run_command):
    run_command(["marks", "results", "--read", str(FIXTURES / "marks.csv")])
    assert [len(store.load_marks(student).history) for student in FINAL_SCORES] == [4, 1, 2]


def test_a_regrade_keeps_the_marks(store, run_command):
    download, rubric = str(FIXTURES / "download"), str(FIXTURES / "rubric.toml")
    run_command(["grade", download, "--rubric", rubric, "--out", "results"])
    # Two Sample submitted two notebooks, and the better one now counts.
    expected = FINAL_SCORES | {"Two Sample (102)": 78.33}
    assert {result.student: result.final_score for result in store.list_summaries()} == expected
    assert store.load_result("Two Sample (102)").points["report"] == 15


def test_the_rubric_keeps_every_value():
    path = FIXTURES / "rubric.toml"
    rubric = load_config(str(path)).rubric
    assert_contains(rubric.model_dump(mode="json"), tomllib.loads(path.read_text()))


def test_the_expected_outcomes_keep_every_value():
    path = FIXTURES / "expected.toml"
    assert_contains(load_toml(path, ExpectedOutcomes).model_dump(), tomllib.loads(path.read_text()))
