"""A rubric's test files are validated, and only the visible ones are released."""

import zipfile

import pytest
from helpers.unit_tests import HIDDEN, HIDDEN_TESTS, VISIBLE

from grader.course.rubric_files import build_rubric_files
from grader.models.errors import GraderError
from grader.student.local_files import infer_config


@pytest.mark.parametrize(
    ("toml", "message"),
    [
        (VISIBLE.replace("visible.py", "absent.py"), "is not a Python file"),
        (VISIBLE.replace(".py", ".py::test_absent"), "selects no test"),
        (VISIBLE.replace("visible.py", "secret.py"), "cannot run a test that uses `reference`"),
        (VISIBLE + HIDDEN.replace("secret.py", "visible.py::test_return"), "cannot hold hidden"),
        (VISIBLE + "manual = true", "cannot be `manual`"),
        ("", "criteria: there is none"),
    ],
)
def test_an_invalid_rubric_is_refused(make_config, write_tests, toml, message):
    with pytest.raises(GraderError, match=message):
        make_config(toml, "unit-tests")


def test_a_test_file_that_cannot_be_imported_is_refused(make_config, write_tests):
    write_tests("import no_such_module")
    with pytest.raises(GraderError, match="no_such_module"):
        make_config(VISIBLE, "unit-tests")


def test_only_the_private_files_hold_hidden_tests(make_config, write_tests, run_command, tmp_path):
    (tmp_path / "tests/inputs.py").write_text("FILE = 'zebra.csv'")
    (tmp_path / "tests/zebra.csv").write_text("1")
    write_tests(secret=f"import inputs{HIDDEN_TESTS}")
    released = build_rubric_files(make_config(VISIBLE + HIDDEN, "unit-tests"))
    assert set(released) == {"rubric.toml", "tests/test_visible.py"}
    assert b"test_secret" not in released["rubric.toml"]
    run_command(["gradescope", "--rubric", "rubric.toml", "--out", "autograder.zip"])
    names = set(zipfile.ZipFile("autograder.zip").namelist())
    assert {"tests/test_secret.py", "tests/zebra.csv", "reference/solution.ipynb"} <= names


def test_tests_beside_a_notebook_do_not_run_unasked(make_config, write_tests, tmp_path):
    make_config(VISIBLE, "treasure-maze")
    with pytest.raises(GraderError, match="may run its own code"):
        infer_config(None, tmp_path, "")
