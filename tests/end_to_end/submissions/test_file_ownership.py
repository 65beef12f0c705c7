"""A submission receives only its student's files and the rubric's data files."""

import pytest
from helpers.notebooks import write_notebook

READ_FILES = """
for name in ["gradebook.csv", "classmate.ipynb", "answers.py", "maps/large.txt"]:
    try:
        print(open(name).read())
    except OSError:
        print("absent")
"""


@pytest.mark.parametrize("student", ["student", "gradebook"])
@pytest.mark.parametrize("is_single_file", [False, True])
def test_sibling_files_never_reach_the_report(grade_path, tmp_path, student, is_single_file):
    path = write_notebook(tmp_path / f"class/{student}.ipynb", READ_FILES, "import answers")
    write_notebook(tmp_path / "class/classmate.ipynb", "text = 'private value'")
    (tmp_path / "class/gradebook.csv").write_text("private value")
    (tmp_path / "class/answers.py").write_text("text = 'private value'")
    result = grade_path(path if is_single_file else path.parent)[student]
    report = (tmp_path / f"out/{student}/report.html").read_text()
    assert "absent" in report
    assert "private value" not in report
    assert (result.status, "file-withheld" in result.codes) == ("needs_review", True)


def test_declared_data_files_reach_every_notebook(grade_path, read_stdout, tmp_path):
    write_notebook(tmp_path / "class/student.ipynb", "print(open('map.txt').read())")
    (tmp_path / "class/map.txt").write_text("a sibling copy")
    for content in ("first map", "second map"):
        (tmp_path / "map.txt").write_text(content)
        result = grade_path(tmp_path / "class", 'data_files = ["map.txt"]')["student"]
        assert (read_stdout(), result.status) == (f"{content}\n", "graded")


@pytest.mark.parametrize("name", ["../map.txt", "/map.txt", ".grader-secret", "absent.txt"])
def test_an_invalid_data_file_is_refused(run_command, tmp_path, name):
    rubric = f'format = 1\nassignment = "grid-world"\ndata_files = ["{name}"]'
    (tmp_path / "rubric.toml").write_text(rubric)
    assert "data_files: " in run_command("grade . --rubric rubric.toml --dry-run", code=2)
