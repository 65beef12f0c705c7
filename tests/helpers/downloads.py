"""Sample LMS downloads and gradebook exports."""

import io
import zipfile

import docx
import nbformat
import py7zr

from helpers.notebooks import PASSING_CELLS, build_notebook

PASSING_NOTEBOOK = nbformat.writes(build_notebook(*PASSING_CELLS)).encode()
CRASHING_NOTEBOOK = nbformat.writes(build_notebook("qtrain(model.fit())")).encode()


def build_zip(files, path=None):
    target = path or io.BytesIO()
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path or target.getvalue()


def build_7z(files, **options):
    target = io.BytesIO()
    with py7zr.SevenZipFile(target, "w", **options) as archive:
        for name, content in files.items():
            archive.writestr(content, name)
    return target.getvalue()


def build_docx(text):
    document, target = docx.Document(), io.BytesIO()
    document.add_paragraph(text)
    document.save(target)
    return target.getvalue()


# In each: Zoë submits a passing notebook, One a crashing one,
# Two nothing readable, and Three nothing at all.
DOWNLOADS = {
    "brightspace": {
        "101-7 - Zoë Sample - Dec 5, 2024 1149 AM - my - work.ipynb": PASSING_NOTEBOOK,
        "102-7 - One Sample - Dec 5, 2024 516 PM - work.ipynb": CRASHING_NOTEBOOK,
        "103-7 - Two Sample - Dec 5, 2024 516 PM - work.rar": b"Rar!",
        "index.html": b"<p>Submissions</p>",
    },
    "canvas": {
        "samplezoë_101_9001_work-2.ipynb": PASSING_NOTEBOOK,
        "sampleone_102_9002_work.ipynb": CRASHING_NOTEBOOK,
        "sampletwo_103_9003_work.rar": b"Rar!",
    },
    "moodle": {
        "Zoë Sample_101_assignsubmission_file/work.7z": build_7z(
            {"a/work.ipynb": PASSING_NOTEBOOK}
        ),
        "One Sample_102_assignsubmission_file/work.ipynb": CRASHING_NOTEBOOK,
        "Two Sample_103_assignsubmission_file/work.rar": b"Rar!",
    },
    "blackboard": {
        "Project_2_z_101_attempt_2024-12-05-11-49-00_work.zip": build_zip(
            {"work.ipynb": PASSING_NOTEBOOK}
        ),
        "Project_2_z_101_attempt_2024-12-05-11-49-00.txt": "Name: Zoë Sample (z_101)\n".encode(),
        "Project_2_o_102_attempt_2024-12-05-11-49-00_work.ipynb": CRASHING_NOTEBOOK,
        "Project_2_t_103_attempt_2024-12-05-11-49-00_work.rar": b"Rar!",
    },
}
ROSTERS = {
    "brightspace": """\
OrgDefinedId,Last Name,First Name,Maze Points Grade <Numeric MaxPoints:100>,End-of-Line Indicator
#102,Sample,Zoe,,#
#101,Sample,One,,#
#900,Sample,Two,,#
#901,=Sample,Three,,#
""",
    "canvas": """\
Student,ID,SIS User ID,SIS Login ID,Section,Maze (55),Current Score
    Points Possible,,,,,100.00,(read only)
"Sample, Zoë",101,s1,z,A,,12.5
"Sample, One",102,s2,o,A,,
"Sample, Two",103,s3,t,A,,
"=Sample, Three",104,s4,h,A,,
""",
    "moodle": """\
Identifier,Full name,Status,Grade,Maximum Grade,Last modified (submission),\
Last modified (grade),Feedback comments
Participant 101,Zoë Sample,Submitted,,100.00,"Thursday, 5 December 2024, 11:49 AM",-,
Participant 102,One Sample,Submitted,,100.00,"Friday, 6 December 2024, 1:00 AM",-,
Participant 103,Two Sample,Submitted,,100.00,"Thursday, 5 December 2024, 11:49 AM",-,
Participant 104,=Three Sample,No submission,,100.00,-,-,
""",
    "blackboard": """\
Last Name,First Name,Username,Student ID,Maze [Total Pts: 100 Score] |55
Sample,Zoë,z_101,1,Needs Grading
Sample,One,o_102,2,Needs Grading
Sample,Two,t_103,3,Needs Grading
=Sample,Three,h_104,4,
""",
}
