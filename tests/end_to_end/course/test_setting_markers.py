"""`release` and `verify` take marked values from the rubric."""

import re

import nbformat
import pytest

from grader.models.errors import GraderError
from grader.submissions.setting_markers import apply_settings


def write_settings(directory, assignment, settings):
    rubric = f'format = 1\nassignment = "{assignment}"\n[settings]\n{settings}'
    (directory / "rubric.toml").write_text(rubric)


def read_starter_code(directory):
    notebook = nbformat.read(next(directory.glob("release/*.ipynb")), 4)
    return "\n".join(cell.source for cell in notebook.cells)


def remove_markers(directory):
    path = next(directory.glob("reference/*.ipynb"))
    path.write_text(re.sub(r"# FROM RUBRIC: \w+\\n", "", path.read_text()))
    return path


@pytest.mark.parametrize(
    ("assignment", "settings", "expected"),
    [
        ("treasure-maze", "maze = [[1, 0], [1, 1]]", 'ROWS = ["10", "11"]\n'),
        ("vacuum-world", "size = 3", "EXPERIMENTS = [((0, 0), (2, 2)), ((0, 2), (2, 2))]\n"),
        ("wumpus", "size = 5", "SIZE = 5\n"),
    ],
)
def test_release_follows_the_rubric(run_command, tmp_path, assignment, settings, expected):
    run_command(f"init {assignment} course")
    write_settings(tmp_path / "course", assignment, settings)
    assert "Warning" not in run_command("release course")
    code = read_starter_code(tmp_path / "course")
    assert (expected in code, "FROM RUBRIC" in code) == (True, False)


def test_unmarked_literal_must_match_the_rubric(run_command, tmp_path):
    run_command("init treasure-maze course")
    reference = remove_markers(tmp_path / "course")
    assert "Warning" not in run_command("release course")
    rubric = tmp_path / "course/rubric.toml"
    rubric.write_text(rubric.read_text().replace("10111111", "11111111"))
    assert "`# FROM RUBRIC: maze`" in run_command("release course", code=2)
    assert "contradicts the rubric" in run_command("verify course", code=1)
    reference.write_text(reference.read_text().replace("10111111", "11111111"))
    assert "Warning" not in run_command("release course")


def test_changed_setting_without_a_variable_gives_a_warning(run_command, tmp_path):
    run_command("init wumpus course")
    reference = remove_markers(tmp_path / "course")
    reference.write_text(reference.read_text().replace("SIZE", "WIDTH"))
    assert "Warning" not in run_command("release course")
    write_settings(tmp_path / "course", "wumpus", "size = 5")
    assert "may contradict the rubric's settings.size" in run_command("release course")


@pytest.mark.parametrize(
    "value",
    ['"\nimport os #\\é😀', float("inf"), [(1,)], {"a b": [True, None, -0.5] * 20}],
)
def test_values_round_trip(value):
    source = "if True:\n    # FROM RUBRIC: options.key\n    x = [\n        0,\n    ]\ny = 1"
    namespace = {}
    exec(apply_settings(source, {"options": {"key": value}}), namespace)
    assert (namespace["x"], namespace["y"]) == (value, 1)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("# FROM RUBRIC: sise\nx = 1", "Did you mean 'size'"),
        ("# FROM RUBRIC: size\nprint(1)\nx = 1", "must be followed by"),
        ("# FROM RUBRIC: size", "must be followed by"),
        ("x = 1  # FROM RUBRIC: size", "malformed marker"),
        ("# from rubric: size\nx = 1", "malformed marker"),
    ],
)
def test_invalid_marker_is_rejected(source, message):
    with pytest.raises(GraderError, match=message):
        apply_settings(source, {"size": 4})
