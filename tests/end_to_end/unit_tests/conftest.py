from textwrap import dedent

import pytest
from helpers.notebooks import write_notebook
from helpers.unit_tests import HIDDEN, HIDDEN_TESTS, SOLUTION, VISIBLE, VISIBLE_TESTS


@pytest.fixture
def write_tests(tmp_path):
    def write(visible=VISIBLE_TESTS, secret=HIDDEN_TESTS, reference=SOLUTION):
        (tmp_path / "tests").mkdir(exist_ok=True)
        (tmp_path / "tests/test_visible.py").write_text(dedent(visible))
        (tmp_path / "tests/test_secret.py").write_text(dedent(secret))
        write_notebook(tmp_path / "reference/solution.ipynb", reference)

    write()
    return write


@pytest.fixture
def grade_tested_cells(grade_cells, write_tests):
    def grade_with_tests(*cells, toml=VISIBLE + HIDDEN, assignment="unit-tests", **options):
        return grade_cells(*cells, assignment=assignment, toml=toml, **options)

    return grade_with_tests
