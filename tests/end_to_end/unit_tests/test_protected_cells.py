"""Protected cells run as they were released."""

import json

import pytest
from helpers.unit_tests import HIDDEN, SOLUTION, VISIBLE

from grader.course.rubric_files import build_rubric_files

PROTECTED = "# PROTECTED\nGAMMA = 0.5\nEPISODE_COUNT = 100"


@pytest.mark.parametrize(
    ("cells", "restored_cells"),
    [
        ([PROTECTED], []),
        ([PROTECTED.replace("\n", "  # A comment\r\n")], []),
        (["x = 1", "# PROTECTED\nGAMMA = 1"], [2]),
        (["GAMMA = 1\nEPISODE_COUNT = 100"], [1]),
        ([], [1]),
    ],
    ids=["intact", "commented", "edited", "marker removed", "deleted"],
)
def test_a_protected_cell_runs_as_it_was_released(
    grade_tested_cells, write_tests, cells, restored_cells
):
    write_tests("def test_it(submission): assert submission.half == 0.5", reference=PROTECTED)
    result = grade_tested_cells(*cells, "half = GAMMA", toml=VISIBLE)
    assert result.score == 60
    assert [f.cell for f in result.findings if "protected" in f.code] == restored_cells


def test_an_error_after_a_restored_cell_needs_review(grade_tested_cells, write_tests):
    write_tests(reference=PROTECTED)
    result = grade_tested_cells(f"{PROTECTED}\nimport math", f"math.e\n{SOLUTION}", toml=VISIBLE)
    assert (result.status, result.score) == ("needs_review", 0)


def test_a_release_carries_the_protected_cells(make_config, write_tests):
    write_tests(reference=PROTECTED)
    files = build_rubric_files(make_config(VISIBLE, "unit-tests"))
    assert json.loads(files[".protected.json"]) == {"0": PROTECTED}


def test_the_reference_and_its_protected_cells_follow_the_rubric(make_config, write_tests):
    write_tests(reference="# PROTECTED\n# FROM RUBRIC: size\nSIZE = 1")
    config = make_config(f"{HIDDEN}[settings]\nsize = 6", "grid-world")
    assert config.protected_cells == {0: "# PROTECTED\nSIZE = 6"}
    assert config.unit_tests.reference.notebook.code.endswith("SIZE = 6")
