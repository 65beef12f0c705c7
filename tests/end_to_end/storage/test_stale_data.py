"""No mark, file or result is lost, and no outdated one is exported."""

import errno
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.downloads import CRASHING_NOTEBOOK, PASSING_NOTEBOOK, build_zip
from helpers.notebooks import ROOT
from helpers.results_directory import (
    ESSAY_KEY,
    edit_sheet,
    export_results,
    post_mark,
    read_history,
    read_rows,
    replay_attempts,
    run_review_server,
    write_rubric,
)
from playwright.sync_api import expect

A, B, C = "a (101)", "b (102)", "c (103)"
A_FILES = {
    "a_101_9001_work.ipynb": PASSING_NOTEBOOK,
    "a_101_9002_essay.md": b"The first sample essay.",
}
B_FILES = {"b_102_9003_work.ipynb": PASSING_NOTEBOOK}
FILES = A_FILES | B_FILES
REWRITTEN = FILES | {"a_101_9002_essay.md": b"The second sample essay."}


@pytest.fixture
def grade_files(run_command, monkeypatch):
    replay_attempts(monkeypatch)

    def run(files=FILES, toml="", options="", code=0):
        write_rubric(toml)
        build_zip(files, Path("download.zip"))
        return run_command(
            f"grade download.zip --rubric rubric.toml --out out {options}", code=code
        )

    return run


def fail_writes(monkeypatch, name):
    replace = os.replace

    def replace_or_fail(source, target):
        if Path(target).name == name and Path(target).parent.name == A:
            raise OSError(errno.ENOSPC, "No space left on device")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)


def test_two_tabs_show_a_conflict_and_lose_neither_value(grade_files, browser, tmp_path):
    grade_files()
    context = browser.new_context()
    first, second = context.new_page(), context.new_page()

    def fill_field(page, label, text):
        field = page.get_by_role("form", name="Design defense").get_by_label(label)
        field.fill(text)
        field.press("Escape")

    with run_review_server("out") as url:
        for page in (first, second):
            page.goto(url)
            page.get_by_role("link", name=A).click()
            page.wait_for_load_state()
        fill_field(first, "Design defense", "25")
        expect(first.locator("#saved")).to_have_text("Saved.")
        fill_field(second, "Comment", "From the <second> tab.")
        expect(second.get_by_role("alert")).to_contain_text("Saved: 25")
        expect(second.get_by_role("alert")).to_contain_text("Yours: From the <second> tab.")
        assert [mark["points"] for mark in read_history(A)] == [25]
        fill_field(second, "Design defense", "20")
        expect(second.get_by_role("alert")).to_contain_text("Yours: 20")
        second.screenshot(path=tmp_path / "conflict.png")
        second.get_by_role("button", name="Save mine").click()
        expect(second.locator("#grade")).to_have_text("90 / 100")

        fill_field(first, "Design defense", "26")
        first.get_by_role("button", name="Keep saved").click()
        expect(first.locator("[name=points]").first).to_have_value("20")
        fill_field(first, "Design defense", "21")
        expect(first.locator("#grade")).to_have_text("91 / 100")
    assert [mark["points"] for mark in read_history(A)] == [25, 20, 21]
    assert read_history(A)[-1]["comment"] == "From the <second> tab."


def test_a_note_on_an_open_review_is_saved(grade_files, browser):
    # Canvas does not say how late an upload is, so it needs review.
    grade_files({name.replace("a_101", "a_LATE_101"): data for name, data in FILES.items()})
    page = browser.new_page()
    with run_review_server("out") as url:
        page.goto(url)
        page.get_by_role("link", name=A).first.click()
        page.wait_for_load_state()
        note = page.get_by_label("Review note")
        note.fill("Asked when it was submitted.")
        note.press("Enter")
        expect(page.locator("#saved")).to_have_text("Saved.")
        page.reload()
        expect(note).to_have_value("Asked when it was submitted.")
        expect(page.locator("#grade")).to_contain_text("needs review")
    assert "Asked which" not in Path("out", A, "report.html").read_text()


def test_comments_reach_a_report_with_no_grade(grade_files):
    grade_files(FILES | {"c_103_9004_work.rar": b"Rar!"})
    post_mark(C, comment="A clear essay.")
    post_mark(C, "final_score", comment="Submit a zip.")
    report = Path("out", C, "report.html").read_text()
    assert all(text in report for text in ("No grade yet", "A clear essay.", "Submit a zip."))


def test_only_edited_cells_apply_and_conflicts_are_refused_by_row(grade_files, run_command):
    grade_files()
    post_mark(A, points=10)
    run_command("marks out --write marks.csv")
    post_mark(A, points=25)
    assert "changed: 0" in run_command("marks out --read marks.csv")
    edit_sheet("marks.csv", A, {f"{ESSAY_KEY} comment": "Clear."})
    run_command("marks out --read marks.csv")
    assert (read_history(A)[-1]["points"], read_history(A)[-1]["comment"]) == (25, "Clear.")

    edit_sheet("marks.csv", A, {ESSAY_KEY: "12"})
    edit_sheet("marks.csv", B, {ESSAY_KEY: "5"})
    output = run_command("marks out --read marks.csv", code=2)
    assert all(text in output for text in ("row 2", "'12'", "'25'"))
    assert (read_history(A)[-1]["points"], read_history(B)) == (25, [])


def test_two_copies_of_a_sheet_do_not_overwrite_each_other(grade_files, run_command):
    grade_files()
    run_command("marks out --write first.csv")
    shutil.copy("first.csv", "second.csv")
    edit_sheet("first.csv", A, {ESSAY_KEY: "20"})
    edit_sheet("second.csv", A, {ESSAY_KEY: "15"})
    run_command("marks out --read first.csv")
    assert "row 2" in run_command("marks out --read second.csv", code=2)
    edit_sheet("first.csv", A, {ESSAY_KEY: "22"})
    run_command("marks out --read first.csv")
    assert [mark["points"] for mark in read_history(A)] == [20, 22]


def test_a_sheet_without_revisions_cannot_restore_an_old_mark(run_command):
    fixtures = ROOT / "tests/fixtures/format_1"
    shutil.copytree(fixtures / "results", "out")
    shutil.copy(fixtures / "marks.csv", "marks.csv")
    post_mark("One Sample (101)", "report", points=28, comment="A clear sample essay.")
    assert "row 2" in run_command("marks out --read marks.csv", code=2)
    Path("typed.csv").write_text("student,report\nOne Sample (101),29\n")
    run_command("marks out --read typed.csv")
    assert [mark["points"] for mark in read_history("One Sample (101)")[-2:]] == [28, 29]


def test_column_names_may_be_written_as_words(run_command):
    shutil.copytree(ROOT / "tests/fixtures/format_1/results", "out")
    Path("typed.csv").write_text("Student,Final Score,Final Score Reason\nOne Sample (101),70,Oral")
    run_command("marks out --read typed.csv")
    assert read_rows("out/grades.csv")["One Sample (101)"]["score"] == "70"


def test_a_sheet_confirms_a_mark_only_on_the_work_that_it_shows(grade_files, run_command):
    grade_files()
    post_mark(A, points=20)
    run_command("marks out --write old.csv")
    grade_files(REWRITTEN)
    run_command("marks out --write new.csv")
    run_command("marks out --read new.csv")
    assert read_rows("out/grades.csv")[A]["status"] == "needs_review"
    assert read_rows("new.csv")[A]["stale_marks"] == ESSAY_KEY
    for path in ("old.csv", "new.csv"):
        edit_sheet(path, A, {"confirm_marks": "yes"})
    assert "cannot confirm" in run_command("marks out --read old.csv", code=2)
    run_command("marks out --read new.csv")
    assert export_results(run_command)[0] == {"101": 90}


def test_a_sheet_from_before_a_change_of_points_is_refused(grade_files, run_command):
    grade_files()
    run_command("marks out --write marks.csv")
    grade_files(toml=f"[criteria.{ESSAY_KEY}]\npoints = 60")
    edit_sheet("marks.csv", A, {ESSAY_KEY: "30"})
    assert "points changed" in run_command("marks out --read marks.csv", code=2)


def test_a_rubric_for_another_environment_is_refused(run_command):
    build_zip({"a.py": b"agent = lambda observation: 0"}, Path("download.zip"))
    for environment, code in [("FrozenLake-v1", 0), ("CartPole-v1", 2)]:
        Path("rubric.toml").write_text(
            f'format = 1\nassignment = "gym-task"\n[settings]\nenvironment = "{environment}"\n'
            "episodes = 2\nbands = [{ at_least = 1, share = 1 }]"
        )
        output = run_command("grade download.zip --rubric rubric.toml --out out", code=code)
    assert "FrozenLake" in output


def test_a_result_from_an_earlier_rubric_is_not_exported(grade_files, run_command):
    grade_files()
    for student in (A, B):
        post_mark(student, points=20)
    grade_files(B_FILES, options="--attempts 2")
    assert export_results(run_command)[0] == {"101": 90, "102": 90}
    edited = "[criteria.treasure]\npoints = 5"
    output = grade_files(B_FILES, edited)
    post_mark(A, "review_closed", reason="Checked.")
    assert export_results(run_command)[0] == {"102": 85}
    assert f"Not final: {A}" in output
    grade_files(FILES, edited)
    assert export_results(run_command)[0] == {"101": 85, "102": 85}


def test_a_late_notebook_keeps_earlier_files_and_results(grade_files):
    grade_files()
    first_result = Path("out", A, "result.json").read_text()
    grade_files(REWRITTEN)
    for _ in range(2):
        grade_files({"a_101_9009_late.ipynb": CRASHING_NOTEBOOK} | B_FILES)
    directory = Path("out", A)
    assert (directory / "essays/essay.md").read_text() == "The second sample essay."
    assert "essays/essay.md" in (directory / "report.html").read_text()
    assert (directory / "history/1/essays/essay.md").read_text() == "The first sample essay."
    assert (directory / "history/1/result.json").read_text() == first_result
    assert sorted(path.name for path in directory.glob("history/*")) == ["1", "2"]


@pytest.mark.parametrize("is_duplicated", [False, True])
def test_a_renamed_student_keeps_one_result_and_the_marks(grade_files, run_command, is_duplicated):
    renamed = {f"z{name[1:]}": content for name, content in A_FILES.items()} | B_FILES
    if is_duplicated:
        grade_files(renamed)
        shutil.move("out/z (101)", "duplicate")
    grade_files()
    run_command("marks out --write marks.csv")
    post_mark(A, points=20)
    if is_duplicated:
        shutil.move("duplicate", "out/z (101)")
    grade_files(renamed)
    assert list(read_rows("out/grades.csv")) == [B, "z (101)"]
    assert export_results(run_command)[0] == {"101": 90}
    if not is_duplicated:
        edit_sheet("marks.csv", A, {f"{ESSAY_KEY} comment": "Clear."})
        assert "changed: 1" in run_command("marks out --read marks.csv")


@pytest.mark.parametrize("name", ["marks.json", "result.json"])
def test_a_truncated_file_affects_only_its_student(grade_files, run_command, name):
    grade_files()
    for student in (A, B):
        post_mark(student, points=20)
    path = Path("out", A, name)
    path.write_text(truncated := path.read_text()[:40])
    assert export_results(run_command)[0] == {"102": 90}
    assert post_mark(A, "final_score", points=1, reason="Sample.").status_code == 400
    run_command("marks out --write marks.csv")
    run_command("marks out --read marks.csv")
    assert f"{name} is damaged" in Path("out/index.html").read_text()
    grade_files()
    assert truncated in [copy.read_text() for copy in Path("out", A).rglob(name)]
    assert export_results(run_command)[0].get("101") == (90 if name == "result.json" else None)


def test_a_failed_report_write_is_not_exported(grade_files, run_command, monkeypatch):
    grade_files()
    post_mark(A, points=10)
    with monkeypatch.context() as patch:
        fail_writes(patch, "report.html")
        post_mark(A, points=25)
    grades, reports = export_results(run_command)
    assert (grades["101"], "95 / 100" in reports["101"]) == (95, True)
    run_command("marks out --write marks.csv")
    assert "95 / 100" in Path("out", A, "report.html").read_text()


def test_an_interrupted_regrade_is_not_exported(grade_files, run_command, monkeypatch):
    grade_files()
    post_mark(A, points=10)
    with monkeypatch.context() as patch:
        fail_writes(patch, "result.json")
        grade_files(REWRITTEN, code=2)
    assert export_results(run_command)[0] == {}


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM])
def test_class_files_are_current_after_the_server_is_signalled(grade_files, signal_number):
    grade_files()
    with subprocess.Popen(
        [sys.executable, "-u", "-m", "grader", "review", "out", "--no-browser"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal_number, signal.SIG_DFL),
    ) as server:
        server.stdout.readline()
        post_mark(A, points=25)
        server.send_signal(signal_number)
    assert read_rows("out/grades.csv")[A]["score"] == "95"
    assert "<strong>95</strong>" in Path("out/index.html").read_text()


def test_similarity_ignores_a_replaced_submission(grade_files):
    grade_files()
    assert B in Path("out/similarity.html").read_text()
    grade_files(A_FILES | {"b_102_9003_work.rar": b"Rar!"})
    assert B not in Path("out/similarity.html").read_text()
