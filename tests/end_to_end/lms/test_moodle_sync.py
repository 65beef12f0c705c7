"""A round trip against a real Moodle. It replaces grades there: see docs/lms-sync.md."""

import os

import pytest
import requests
from helpers.lms_sync import mark_essay, pull_and_grade
from helpers.results_directory import replay_attempts

SITE_URL = os.environ.get("GRADER_TEST_MOODLE_URL")
TOKEN = os.environ.get("GRADER_MOODLE_TOKEN")


def call_moodle(function, **parameters):
    data = {"wstoken": TOKEN, "wsfunction": function, "moodlewsrestformat": "json", **parameters}
    body = requests.post(f"{SITE_URL}/webservice/rest/server.php", data, timeout=60).json()
    assert "errorcode" not in (body or {}), body
    return body


def save_grade(assignment_id, user_id, grade, comment=""):
    editor = "plugindata[assignfeedbackcomments_editor]"
    call_moodle(
        "mod_assign_save_grade",
        assignmentid=assignment_id,
        userid=user_id,
        grade=grade,
        attemptnumber=-1,
        addattempt=0,
        workflowstate="",
        applytoall=0,
        **{f"{editor}[text]": comment, f"{editor}[format]": 1},
    )


def read_feedback(assignment_id, user_id):
    """Return the grade, the comment and the content of each feedback file."""
    status = call_moodle("mod_assign_get_submission_status", assignid=assignment_id, userid=user_id)
    plugins = {plugin["type"]: plugin for plugin in status["feedback"]["plugins"]}
    reports = [
        requests.post(file["fileurl"], {"token": TOKEN}, timeout=60).text
        for file in plugins["file"]["fileareas"][0]["files"]
    ]
    comment = plugins["comments"]["editorfields"][0]["text"]
    return float(status["feedback"]["grade"]["grade"]), comment, reports


@pytest.mark.parametrize(
    "variable", ["GRADER_TEST_MOODLE_ASSIGNMENT", "GRADER_TEST_MOODLE_GROUP_ASSIGNMENT"]
)
def test_round_trip(request, monkeypatch, variable):
    if not (SITE_URL and TOKEN and (module_id := os.environ.get(variable))):
        pytest.skip(f"needs GRADER_TEST_MOODLE_URL, GRADER_MOODLE_TOKEN and {variable}")
    run_command = request.getfixturevalue("run_command")
    replay_attempts(monkeypatch)
    url = f"{SITE_URL}/mod/assign/view.php?id={module_id}"
    module = call_moodle("core_course_get_course_module", cmid=module_id)["cm"]
    assignment_id, scale = module["instance"], module["grade"] / 100
    students = list(pull_and_grade(run_command, url, essay_points=None))
    # Distinct marks detect a grade that is sent to the wrong student.
    results = [mark_essay(student, 30 - index % 30) for index, student in enumerate(students)]
    by_user = {r.user_id: result for result in results for r in result.sender.pull.recipients}
    assert (len(by_user) > len(results)) == ("GROUP" in variable)
    for user_id in by_user:
        save_grade(assignment_id, user_id, -1)

    assert f"Sent {len(by_user)} of {len(by_user)}" in run_command(["push", "out", url, "--yes"])
    for user_id, result in by_user.items():
        grade, comment, [report] = read_feedback(assignment_id, user_id)
        assert grade == round(result.final_score * scale, 2)
        assert f"Score: {grade:g} /" in comment
        assert f"({result.sender.id})" in report
    assert "0 to send" in run_command(["push", "out", url, "--yes"])

    regraded_id, commented_id, *other_ids = by_user
    save_grade(assignment_id, regraded_id, 1)
    grade = read_feedback(assignment_id, commented_id)[0]
    save_grade(assignment_id, commented_id, grade, "A sample comment.")
    scores = {student: mark_essay(student, 0).final_score for student in students}
    output = run_command(["push", "out", url, "--yes"], 1)
    assert "set to 1 in the LMS" in output
    assert read_feedback(assignment_id, regraded_id)[0] == 1
    assert read_feedback(assignment_id, commented_id)[:2] == (grade, "A sample comment.")
    for user_id in other_ids:
        grade, _, [_] = read_feedback(assignment_id, user_id)
        assert grade == round(scores[by_user[user_id].student] * scale, 2)
