"""An export changes only the right students' grades, in the right column."""

import csv
import io
import zipfile
from pathlib import Path

import openpyxl
import pytest
from helpers.downloads import CRASHING_NOTEBOOK, DOWNLOADS, ROSTERS, build_zip
from helpers.notebooks import SMALL_MAZE

# The roster's first row is an unrelated student, whose Moodle id equals the group's.
MOODLE_GROUP_ROSTER = """\
Identifier,Full name,Status,Group,Grade,Maximum Grade,Last modified (submission),\
Last modified (grade)
Participant 12,Zoë Sample,No submission,Team Blue,,100,-,-
Participant 13,One Sample,Submitted,Team_Red,,100,-,-
Participant 14,Two Sample,Submitted,Team_Red,,100,-,-
"""
MOODLE_GROUP_FILE = "Team Red_12_assignsubmission_file/work.ipynb"
CANVAS_FILE = "samplezoë_101_9001_work.ipynb"


@pytest.fixture
def grade_download(run_command, make_config, tmp_path):
    """Grade a download in which every notebook gets a final grade without training."""

    def run(*filenames):
        make_config(SMALL_MAZE + "[criteria.design-defense]\npoints = 0")
        build_zip(dict.fromkeys(filenames, CRASHING_NOTEBOOK), tmp_path / "download.zip")
        run_command("grade download.zip --rubric rubric.toml --out out --attempts 1")

    return run


@pytest.fixture
def run_export(run_command, tmp_path):
    def run(lms, roster, options="", code=0):
        (tmp_path / "roster.csv").write_text(roster)
        return run_command(f"export out --to {lms} --roster roster.csv {options}", code=code)

    return run


def read_grade_rows(lms):
    return list(csv.reader(Path(f"out/{lms}-grades.csv").read_text().splitlines()))


def list_graded_names(lms):
    header, *rows = read_grade_rows(lms)
    index = next(i for i, name in enumerate(header) if name == "Grade" or "Maze" in name)
    graded_rows = [" ".join(row) for row in rows if row[index][:1].isdigit()]
    return [name for name in ("Zo", "One", "Two", "Three") if any(name in r for r in graded_rows)]


def list_feedback_files(lms):
    with zipfile.ZipFile(f"out/{lms}-feedback.zip") as archive:
        return archive.namelist()


@pytest.mark.parametrize("translated", [False, True])
def test_moodle_group_grade_goes_to_its_members(grade_download, run_export, translated):
    grade_download(MOODLE_GROUP_FILE)
    roster = MOODLE_GROUP_ROSTER
    if translated:
        roster = roster.replace("Identifier", "ID").replace("Group", "Gruppe")
    run_export("moodle", roster)
    assert list_graded_names("moodle") == ["One", "Two"]
    assert list_feedback_files("moodle") == ["Team Red_12_assignsubmission_file/report.html"]


def test_moodle_default_group(grade_download, run_export):
    grade_download("Default group_assignsubmission_file/work.ipynb", MOODLE_GROUP_FILE)
    output = run_export("moodle", MOODLE_GROUP_ROSTER.replace("Team Blue", "Default group"))
    assert list_graded_names("moodle") == ["Zo", "One", "Two"]
    assert "send the report yourself: Default group" in output


def test_moodle_group_with_unknown_members_is_refused(grade_download, run_export, run_command):
    grade_download(MOODLE_GROUP_FILE)
    assert "--roster" in run_command("export out --to moodle", code=2)
    for roster in (
        ROSTERS["moodle"].replace("101", "12"),
        MOODLE_GROUP_ROSTER.replace("Team_Red", "Team Green"),
    ):
        assert "`Group` column" in run_export("moodle", roster, code=2)
    assert not list(Path("out").glob("moodle-*"))


@pytest.mark.parametrize(
    ("lms", "filename", "groups"),
    [
        ("canvas", "teamred_102_9_work.ipynb", "canvas_user_id,group_name\n102,R\n103,R\n104,"),
        (
            "brightspace",
            "102-7 - Team Red - One Sample - Dec 5, 2024 516 PM/work.ipynb",
            "OrgDefinedId,Group\n#101,Team Red\n#900,Team Red\n#102,Team Blue",
        ),
        (
            "blackboard",
            "Project_2_Team_Red_attempt_2024-12-05-11-49-00_work.ipynb",
            "Username,Group\no_102,Team_Red\nt_103,Team_Red\nz_101,Red",
        ),
    ],
)
def test_groups_file_is_required_and_applied(grade_download, run_export, lms, filename, groups):
    grade_download(filename)
    assert "--groups" in run_export(lms, ROSTERS[lms], code=2)
    Path("groups.csv").write_text(groups)
    run_export(lms, ROSTERS[lms], "--groups groups.csv")
    assert list_graded_names(lms) == ["One", "Two"]


def test_ambiguous_membership_is_refused(grade_download, run_export):
    grade_download(CANVAS_FILE, "sampleone_102_9002_work.ipynb")
    for rows, expected in {
        "101,Red\n102,Red\n103,Red": "another submission also matches",
        "101,Red\n101,Blue": "row 3: Sample, Zoë (101) is already in 'Red'",
        "999,Red": "row 2: none of the ids",
    }.items():
        Path("groups.csv").write_text(f"ID,Group\n{rows}")
        assert expected in run_export("canvas", ROSTERS["canvas"], "--groups groups.csv", code=2)


def test_other_assignments_and_students_are_omitted(grade_download, run_export):
    grade_download(CANVAS_FILE)
    roster = "Student,ID,Section,Quiz (1),Maze (2)\nZoë,101,A,4,\nOne,102,A,5,60\n"
    run_export("canvas", roster, "--column Maze")
    assert [row[:-1] for row in read_grade_rows("canvas")] == [
        ["Student", "ID", "Section"],
        ["Zoë", "101", "A"],
    ]


def test_results_that_are_not_final_are_in_neither_file(grade_download, run_export):
    grade_download(CANVAS_FILE, "sampleone_102_9002_work.rar")
    output = run_export("canvas", ROSTERS["canvas"])
    assert list_feedback_files("canvas") == ["samplezoë_101_9001_report.ipynb"]
    assert [row[1] for row in read_grade_rows("canvas")[2:]] == ["101"]
    assert "in neither file: sampleone (102)" in output


def test_failed_export_removes_the_previous_one(grade_download, run_export):
    grade_download(CANVAS_FILE)
    run_export("canvas", ROSTERS["canvas"])
    run_export("canvas", "not,a roster\n", code=2)
    assert not list(Path("out").glob("canvas-*"))


def test_export_deletes_nothing_outside_a_results_directory(run_command):
    Path("canvas-grades.csv").write_text("the user's own")
    run_command("export . --to canvas", code=2)
    assert Path("canvas-grades.csv").exists()


@pytest.mark.parametrize(
    ("title", "options"),
    [("Quiz", ""), ("Treasure Maze Quiz", ""), ("Project 10", "--column 'Project 1'")],
)
def test_only_column_must_have_a_matching_name(grade_download, run_export, title, options):
    grade_download(CANVAS_FILE)
    roster = ROSTERS["canvas"].replace("Maze", title)
    assert "--column" in run_export("canvas", roster, options, code=2)
    run_export("canvas", roster, f"--column '{title}'")
    assert read_grade_rows("canvas")[0][-1] == f"{title} (55)"


@pytest.mark.parametrize("blanked", ["Student", "Points Possible"])
def test_canvas_scaling_survives_a_blank_label(grade_download, run_export, run_command, blanked):
    grade_download(CANVAS_FILE)
    Path("marks.csv").write_text(
        "student,final_score,final_score reason\nsamplezoë (101),35,Sample\n"
    )
    run_command("marks out --read marks.csv")
    run_export("canvas", ROSTERS["canvas"].replace(blanked, ""))
    header, _, row, *_ = read_grade_rows("canvas")
    # 35 of 70, in a column of 100 points.
    assert (header[0], row[5]) == ("Student", "50")


def test_canvas_split_name_columns(grade_download, run_export):
    grade_download(CANVAS_FILE)
    run_export("canvas", "LastName,FirstName,ID,Section,Maze (2)\nSample,Zoë,101,A,\n")
    assert [row[:-1] for row in read_grade_rows("canvas")] == [
        ["LastName", "FirstName", "ID", "Section"],
        ["Sample", "Zoë", "101", "A"],
    ]


def test_moodle_worksheet_with_username(grade_download, run_export):
    grade_download("Zoë Sample_101_assignsubmission_file/work.ipynb")
    run_export("moodle", ROSTERS["moodle"].replace("Status", "Username"))
    assert list_graded_names("moodle") == ["Zo"]


def test_blackboard_needs_quoting_and_a_column_id(grade_download, run_export, run_command):
    grade_download("Project_z101_attempt_2024-12-05-11-49-00_work.ipynb")
    roster = ROSTERS["blackboard"].replace("z_101", "z101")
    assert "column id" in run_command("export out --to blackboard", code=2)
    assert "`|ID`" in run_export("blackboard", roster.replace(" |55", ""), code=2)
    run_export("blackboard", roster)
    assert '\n"Sample","Zoë","z101",' in Path("out/blackboard-grades.csv").read_text()


def test_canvas_text_submission_gets_its_grade_and_is_listed(
    grade_download, run_export, run_command
):
    grade_download("samplezoë_101_text.html", "sampleone_102_9002_work.ipynb")
    Path("marks.csv").write_text(
        "student,final_score,final_score reason\nsamplezoë (101),50,Sample\n"
    )
    run_command("marks out --read marks.csv")
    output = run_export("canvas", ROSTERS["canvas"])
    assert list_graded_names("canvas") == ["Zo", "One"]
    assert "send the report yourself: samplezoë (101)" in output


def test_canvas_anonymous_id_is_never_used_as_a_user_id(grade_download, run_export, run_command):
    grade_download("anon_101_9001_work.ipynb")
    output = run_command("export out --to canvas")
    assert (read_grade_rows("canvas")[2:], "anonymous grading" in output) == ([], True)
    run_export("canvas", ROSTERS["canvas"])
    assert list_graded_names("canvas") == []
    run_export("canvas", ROSTERS["canvas"], "--match 'anonymous (101)=102'")
    assert list_graded_names("canvas") == ["One"]
    assert list_feedback_files("canvas") == ["anon_101_9001_report.ipynb"]


def save_workbook(text, path, worksheet_count=1):
    workbook = openpyxl.Workbook()
    for _ in range(worksheet_count):
        worksheet = workbook.create_sheet()
        for row in csv.reader(io.StringIO(text.replace("=", ""))):
            worksheet.append([float(c) if c.replace(".", "").isdigit() else c for c in row])
    workbook.save(path)


@pytest.mark.parametrize("lms", ROSTERS)
def test_roster_formats_give_the_same_grade_file(grade_download, run_export, run_command, lms):
    grade_download(*(name for name in DOWNLOADS[lms] if name.endswith((".ipynb", ".txt"))))
    run_export(lms, ROSTERS[lms])
    expected = read_grade_rows(lms)
    assert "One" in list_graded_names(lms)
    save_workbook(ROSTERS[lms], "roster.xlsx")
    for encoding in ("cp1252", "utf-16"):
        Path(f"{encoding}.csv").write_text(ROSTERS[lms], encoding)
    for filename in ("roster.xlsx", "cp1252.csv", "utf-16.csv"):
        run_command(f"export out --to {lms} --roster {filename}")
        assert read_grade_rows(lms) == expected


def test_workbook_roster_is_kept_for_export(grade_download, run_command):
    grade_download(CANVAS_FILE)
    save_workbook(ROSTERS["canvas"], "roster.xlsx")
    run_command(
        "grade download.zip --rubric rubric.toml --out out --attempts 1 --roster roster.xlsx"
    )
    run_command("export out --to canvas")
    assert read_grade_rows("canvas")[2][:3] == ["Sample, Zoë", "101", "s1"]

    save_workbook(ROSTERS["canvas"], "roster.xlsx", worksheet_count=2)
    assert "several worksheets" in run_command(
        "export out --to canvas --roster roster.xlsx", code=2
    )
    Path("roster.xlsx").write_bytes(b"PK")
    assert "not a readable .xlsx" in run_command(
        "export out --to canvas --roster roster.xlsx", code=2
    )
