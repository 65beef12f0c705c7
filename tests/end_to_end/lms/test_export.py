"""From a sample download and roster to the grade file and the feedback zip."""

import csv
import io
import zipfile

import pytest
from helpers.downloads import DOWNLOADS, ROSTERS, build_zip
from helpers.notebooks import SMALL_MAZE

FEEDBACK = {
    "brightspace": "101-7 - Zoë Sample/report.html",
    "canvas": "samplezoë_101_9001_report.ipynb",
    "moodle": "Zoë Sample_101_assignsubmission_file/report.html",
    "blackboard": "Project_2_z_101_attempt_2024-12-05-11-49-00_report.html",
}
GRADE_FILES = {
    "brightspace": [
        "OrgDefinedId,Last Name,First Name,Maze Points Grade <Numeric MaxPoints:100>,"
        "End-of-Line Indicator",
        "#102,Sample,Zoe,97.5,#",
    ],
    "canvas": [
        "Student,ID,SIS User ID,SIS Login ID,Section,Maze (55)",
        "Points Possible,,,,,100",
        '"Sample, Zoë",101,s1,z,A,97.5',
    ],
    "moodle": [
        "Identifier,Full name,Grade,Last modified (grade)",
        "Participant 101,Zoë Sample,97.5,-",
    ],
    "blackboard": [
        '"Last Name","First Name","Username","Student ID","Maze [Total Pts: 100 Score] |55"',
        '"Sample","Zoë","z_101","1","97.5"',
    ],
}


def parse_csv(text):
    return [[cell.strip() for cell in row] for row in csv.reader(io.StringIO(text))]


def convert_to_excel_csv(text):
    rows = [[c.replace(".", ",") if c[:1].isdigit() else c for c in row] for row in parse_csv(text)]
    saved = io.StringIO()
    lines = [["Gradebook; term 1"], [], *([*row, "", ""] for row in rows), [""] * 5]
    csv.writer(saved, delimiter=";").writerows(lines)
    return "\ufeff" + saved.getvalue()


@pytest.mark.parametrize("lms", DOWNLOADS)
def test_download_is_graded_marked_and_exported(lms, run_command, make_config, tmp_path):
    make_config(SMALL_MAZE)
    build_zip(DOWNLOADS[lms], tmp_path / "download.zip")
    (tmp_path / "roster.csv").write_text(ROSTERS[lms])
    grade_command = "grade download.zip --rubric rubric.toml --roster roster.csv"
    assert "work.rar is a kind of archive" in run_command(f"{grade_command} --dry-run")
    assert "Three" in run_command(f"{grade_command} --out out")
    (zoe,) = (directory.name for directory in (tmp_path / "out").glob("*[Zz]oë*"))
    (tmp_path / "marks.csv").write_text(f"student;design-defense\n{zoe};27,5\n")
    run_command("marks out --read marks.csv")

    output = run_command(f"export out --to {lms}")
    assert ["a mark is pending" in output, "not gradable" in output, "Three" in output] == [
        True
    ] * 3
    assert ("grades first" in output, "off by default" in output) == (lms == "moodle",) * 2
    written = (tmp_path / f"out/{lms}-grades.csv").read_text()
    assert written.splitlines() == GRADE_FILES[lms]
    with zipfile.ZipFile(tmp_path / f"out/{lms}-feedback.zip") as feedback:
        report = feedback.read(FEEDBACK[lms]).decode()
        assert len(feedback.namelist()) == 1
    assert ("97.5 / 100" in report, "102" in report.partition("<h1>")[2][:300]) == (True, False)

    (tmp_path / "roster.csv").write_text(convert_to_excel_csv(ROSTERS[lms]))
    run_command(f"export out --to {lms} --roster roster.csv")
    assert (tmp_path / f"out/{lms}-grades.csv").read_text() == written

    (tmp_path / "out/roster.csv").unlink()
    requires_roster = lms in ("moodle", "blackboard")
    assert "--roster" in run_command(f"export out --to {lms}", code=2 if requires_roster else 0)
    path = tmp_path / f"out/{lms}-grades.csv"
    assert (path.exists() and "97.5" in path.read_text()) == (lms == "canvas")


def test_export_selects_column_and_scales_and_keeps_excused(run_command, make_config, tmp_path):
    make_config(SMALL_MAZE + "[criteria.design-defense]\npoints = 0")
    build_zip(DOWNLOADS["canvas"], tmp_path / "download.zip")
    (tmp_path / "roster.csv").write_text(
        "Student,ID,Quiz (1),Project 2 (2)\nPoints Possible,,5,35\nZoë,101,4,\nOne,102,,EX\n"
    )
    run_command("grade download.zip --rubric rubric.toml --out out --roster roster.csv")
    assert "'Quiz', 'Project 2'" in run_command("export out --to canvas", code=2)
    assert "an export from Canvas" in run_command("export out --to moodle", code=2)
    assert "scaled" in run_command("export out --to canvas --column project")
    rows = parse_csv((tmp_path / "out/canvas-grades.csv").read_text())
    assert rows[2:] == [["Zoë", "101", "", "35"]]
