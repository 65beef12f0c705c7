"""`pull`, `grade` and `push` against a local server that follows Canvas's API docs."""

import itertools
import shutil
import threading
from pathlib import Path

import pytest
from flask import request
from helpers.canvas_server import TOKEN, run_canvas_server
from helpers.downloads import ROSTERS
from helpers.lms_sync import LATE_POLICY, NOTEBOOK, mark_essay, pull_and_grade
from helpers.results_directory import replay_attempts, write_rubric
from typer.testing import CliRunner

from grader.cli import app
from grader.lms.concurrency import MAX_CONCURRENT_REQUESTS
from grader.sandbox.environment import build_kernel_environment

FILES = {"work.ipynb": NOTEBOOK}
TWO_DAYS_LATE = "2027-01-03T00:00:00Z"
STUDENT = "A Sample (101)"


@pytest.fixture
def canvas(monkeypatch):
    replay_attempts(monkeypatch)
    monkeypatch.setenv("GRADER_CANVAS_TOKEN", TOKEN)
    monkeypatch.setattr("grader.lms.http_session._RETRY_DELAYS_SECONDS", (0, 0))
    with run_canvas_server() as canvas:
        canvas.add_student(101)
        canvas.submit_files(101, FILES)
        yield canvas


@pytest.fixture
def push_grades(canvas, run_command):
    return lambda code=0: run_command(["push", "out", canvas.url, "--yes"], code)


def test_round_trip_applies_times_and_extensions(canvas, run_command, push_grades):
    canvas.add_student(102)
    canvas.add_student(103, cached_due_date="2027-01-04T12:00:00Z")
    canvas.add_student(104, late_policy_status="none")
    for user_id in (105, 106, 107):
        canvas.add_student(user_id)
    for user_id in range(102, 107):
        canvas.submit_files(user_id, FILES, TWO_DAYS_LATE)
    rubric = f"{LATE_POLICY}extensions.sample105 = 2027-01-02T12:00:00"
    results = pull_and_grade(run_command, canvas.url, rubric)
    mark_essay("A Sample (106)", None)

    assert "Not final: A Sample (106)" in push_grades()
    full = results[STUDENT].final_score / 2
    expected = [full, full - 10, full, full, full - 5, None, None]
    assert list(canvas.get_grades().values()) == expected
    [comment] = canvas.get_comments(102)
    assert "2 days late" in comment["comment"]
    assert "A Sample (102)" in comment["attachments"][0]["content"]

    canvas.writes.clear()
    pull_and_grade(run_command, canvas.url, rubric)
    mark_essay("A Sample (106)", None)
    assert "0 to send, 5 up to date" in push_grades()
    assert not canvas.writes


def test_token_reaches_no_file_other_host_or_sandbox(canvas, run_command, push_grades):
    pull_and_grade(run_command, canvas.url)
    output = push_grades()
    assert len(canvas.store_requests) == 2
    assert TOKEN not in f"{output} {canvas.store_requests} {build_kernel_environment()}"
    assert not [p for p in Path().rglob("*") if p.is_file() and TOKEN.encode() in p.read_bytes()]

    canvas.before_request = lambda: (f"Invalid header: Bearer {TOKEN}", 400)
    assert "Bearer [token]" in push_grades(2)


def test_download_redirect_with_the_token_is_refused(canvas, run_command):
    location = {"Location": f"{canvas.store_url}/9000?access_token={TOKEN}"}
    canvas.before_request = lambda: ("", 302, location) if "download" in request.path else None
    output = run_command(["pull", canvas.url, "--out", "pulled"], 1)
    assert "another host" in output
    assert TOKEN not in output
    assert not canvas.store_requests


def test_pulled_times_apply_with_a_roster(canvas, run_command):
    canvas.add_student(102)
    canvas.submit_files(102, FILES, TWO_DAYS_LATE)
    write_rubric(LATE_POLICY)
    Path("roster.csv").write_text(ROSTERS["canvas"])
    run_command(["pull", canvas.url, "--out", "pulled"])
    output = run_command("grade pulled --rubric rubric.toml --roster roster.csv --dry-run")
    assert output.count("Submitted 2027-01-03 00:00 UTC, which counts as 2 days late") == 1


def test_push_shows_changes_and_asks_first(canvas, run_command):
    grade = pull_and_grade(run_command, canvas.url)[STUDENT].final_score / 2
    preview = f"{STUDENT}: no grade -> {grade:g}, with feedback"
    assert preview in run_command(["push", "out", canvas.url, "--dry-run"])
    for answer in ("n\n", "\n", ""):
        assert preview in CliRunner().invoke(app, ["push", "out", canvas.url], input=answer).output
    assert not canvas.writes
    CliRunner().invoke(app, ["push", "out", canvas.url], input="y\n")
    assert canvas.get_grades() == {101: grade}


def test_grade_entered_during_the_prompt_is_kept(canvas, run_command, monkeypatch):
    pull_and_grade(run_command, canvas.url)
    monkeypatch.setattr("typer.confirm", lambda *_, **__: canvas.set_grade(101, 7))
    assert "changed since the preview" in run_command(["push", "out", canvas.url], 1)
    assert canvas.get_grades() == {101: 7}


@pytest.mark.parametrize("lms_grade", [7, None])
def test_only_a_pushed_grade_is_replaced(canvas, run_command, push_grades, lms_grade):
    pull_and_grade(run_command, canvas.url)
    for points in (30, 20, 30):
        expected = mark_essay(STUDENT, points).final_score / 2
        push_grades()
        assert canvas.get_grades() == {101: expected}
    assert len(canvas.get_comments(101)) == 3

    canvas.set_grade(101, lms_grade)
    pull_and_grade(run_command, canvas.url, essay_points=10)
    assert "in the LMS" in push_grades(1)
    assert canvas.get_grades() == {101: lms_grade}


def test_replaced_submission_needs_a_pull_and_a_regrade(canvas, run_command, push_grades):
    pull_and_grade(run_command, canvas.url)
    canvas.submit_files(101, {"notes.txt": b"A sample note."}, "2027-01-01T11:30:00Z")
    assert "replaced after the pull" in push_grades(1)
    run_command(["pull", canvas.url, "--out", "pulled"])
    assert "replaced after the pull" in push_grades(1)
    assert not canvas.writes
    # The notebook of the first attempt is still graded.
    result = pull_and_grade(run_command, canvas.url)[STUDENT]
    push_grades()
    assert canvas.get_grades()[101] == result.final_score / 2 > 40


def test_conflicts_with_lms_settings_are_not_sent(canvas, run_command, push_grades):
    canvas.submissions[101]["excused"] = True
    for user_id in (102, 103):
        canvas.add_student(user_id)
        canvas.submit_files(user_id, FILES, TWO_DAYS_LATE)
    pull_and_grade(run_command, canvas.url)
    canvas.submissions[102]["cached_due_date"] = TWO_DAYS_LATE
    canvas.late_policy = {"late_submission_deduction_enabled": True}
    output = push_grades(1)
    assert "(101): excused" in output
    assert "(102): the due date changed" in output
    assert "(103): both the rubric and the LMS" in output
    with run_canvas_server() as other_site:
        assert "No result" in run_command(["push", "out", other_site.url], 2)
    canvas.settings["grading_type"] = "pass_fail"
    assert "not graded in points" in push_grades(2)
    assert not canvas.writes


@pytest.mark.parametrize("is_individual", [False, True])
def test_groups(canvas, run_command, push_grades, is_individual):
    canvas.settings["grade_group_students_individually"] = is_individual
    for group_id in (2, 3, 4):
        canvas.add_group(group_id, *(group_id * 100 + index for index in range(3)))
        canvas.submit_files(group_id * 100, FILES)
    grade = pull_and_grade(run_command, canvas.url)["Team 2 (group-2)"].final_score / 2
    canvas.set_grade(301, 7)
    canvas.groups[4].remove(402)

    assert "Team 4 (group-4): the enrolment or group changed" in push_grades(1)
    other = grade if is_individual else None
    expected = [grade, grade, grade, grade, other, 7, other, None, None, None]
    assert list(canvas.get_grades().values()) == expected
    assert [len(canvas.get_comments(user_id)) for user_id in (200, 201, 202)] == [1, 1, 1]
    assert "submitted in a different group" in run_command(["pull", canvas.url, "--out", "pulled"])


def test_push_resumes_after_a_lost_response_to_any_request(canvas, run_command, push_grades):
    canvas.add_group(2, 101, 102)
    canvas.submit_files(101, FILES)
    [(group, result)] = pull_and_grade(run_command, canvas.url).items()
    shutil.copytree("out", "graded")
    for failure_index in itertools.count():
        shutil.rmtree("out")
        shutil.copytree("graded", "out")
        for user_id in (101, 102):
            canvas.set_grade(user_id, None)
            canvas.get_comments(user_id).clear()
        counter = itertools.count(-failure_index)
        canvas.after_request = lambda counter=counter: ("", 502) if next(counter) >= 0 else None
        exit_code = CliRunner().invoke(app, ["push", "out", canvas.url, "--yes"]).exit_code
        canvas.after_request = lambda: None
        push_grades()
        assert list(canvas.get_grades().values()) == [result.final_score / 2] * 2
        assert [len(canvas.get_comments(user_id)) for user_id in (101, 102)] == [1, 1]
        # The journal still identifies both grades as the grader's own.
        mark_essay(group, 0)
        assert "2 to send" in run_command(["push", "out", canvas.url, "--dry-run"])
        if exit_code == 0:
            break
    assert failure_index > 15


def test_students_are_overlapped_and_a_failure_loses_no_grade(canvas, run_command, push_grades):
    for user_id in range(102, 101 + 2 * MAX_CONCURRENT_REQUESTS):
        canvas.add_student(user_id)
        canvas.submit_files(user_id, FILES)
    barrier = threading.Barrier(MAX_CONCURRENT_REQUESTS, timeout=30)

    def wait_for_overlap():
        if request.path.endswith(("/download", "/comments/files")):
            barrier.wait()

    canvas.before_request = wait_for_overlap
    students = pull_and_grade(run_command, canvas.url)
    grades = [mark_essay(s, index).final_score / 2 for index, s in enumerate(students)]
    canvas.after_request = lambda: ("", 502) if "/102/comments" in request.path else None
    canvas.before_request = lambda: None
    assert f"Sent: {STUDENT}" in push_grades(2)
    canvas.after_request = lambda: None
    push_grades()
    assert list(canvas.get_grades().values()) == grades
    for user_id in canvas.submissions:
        [comment] = canvas.get_comments(user_id)
        assert f"A Sample ({user_id})" in comment["attachments"][0]["content"]

    # The journal has every grade as the grader's own, and the preview reads no single student.
    for student in students:
        mark_essay(student, 30)
    canvas.request_paths.clear()
    assert f"{len(students)} to send" in run_command(["push", "out", canvas.url, "--dry-run"])
    assert not [path for path in canvas.request_paths if "/submissions/" in path]
    canvas.before_request = wait_for_overlap
    push_grades()


def test_token_that_expires_during_the_downloads_stops_the_pull(canvas, run_command):
    refusal = "", 401, {"WWW-Authenticate": "Bearer"}
    canvas.before_request = lambda: refusal if "download" in request.path else None
    assert "rejected the token" in run_command(["pull", canvas.url, "--out", "pulled"], 2)


@pytest.mark.parametrize("status", [403, 429])
def test_throttled_requests_are_retried(canvas, run_command, push_grades, status):
    responses = itertools.cycle([(f"{status} Forbidden (Rate Limit Exceeded)", status), None])
    canvas.before_request = lambda: next(responses)
    pull_and_grade(run_command, canvas.url)
    push_grades()
    assert len(canvas.get_comments(101)) == 1
    canvas.before_request = lambda: ("Rate Limit Exceeded", status)
    assert "rate limit exceeded" in push_grades(2)


def test_pull_confines_names_and_resumes_a_failed_download(canvas, run_command):
    canvas.submit_files(101, {"../../data\0.txt": b"1", "x" * 300 + ".txt": b"2", ".hidden": b"3"})
    canvas.files[9000] = b"truncated"
    assert f"expected {len(NOTEBOOK)}" in run_command(["pull", canvas.url, "--out", "pulled"], 1)
    canvas.files[9000] = NOTEBOOK
    run_command(["pull", canvas.url, "--out", "pulled"])
    names = sorted(path.name for path in Path("pulled").glob("101/*/*"))
    assert names == ["data_.txt", "work.ipynb", "x" * 196 + ".txt"]
    assert "pass a different --out" in run_command(["pull", canvas.url, "--out", "."], 2)


@pytest.mark.parametrize(
    ("token", "path", "message"),
    [
        ("", "/courses/1/assignments/2", "Set the environment variable GRADER_CANVAS_TOKEN"),
        ("two\nlines", "/courses/1/assignments/2", "printable ASCII"),
        ("expired", "/courses/1/assignments/2", "rejected the token"),
        (TOKEN, "/courses/1/assignments/3", "Not Found"),
        (TOKEN, "/courses/1", "Invalid assignment URL"),
    ],
)
def test_invalid_input(canvas, run_command, monkeypatch, token, path, message):
    monkeypatch.setenv("GRADER_CANVAS_TOKEN", token)
    assert message in run_command(["pull", canvas.site_url + path, "--out", "pulled"], 2)
    assert not Path("pulled").exists()
