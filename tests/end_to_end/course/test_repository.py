"""`init`, `release` and `verify`, and the pytest fixture."""

import json
import shutil
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest
from helpers.notebooks import PASSING_CELLS, ROOT, SMALL_MAZE, write_notebook
from wheel.wheelfile import WheelFile

from grader.assignments.registry import list_built_in_rubrics
from grader.grading.config import load_config
from grader.submissions.solution_regions import PLACEHOLDER, find_solution_regions


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


@pytest.mark.parametrize(
    "name",
    [
        "grid-world",
        "vacuum-world",
        "wumpus",
        *(pytest.param(name, marks=pytest.mark.slow) for name in ("zombie-maze", "treasure-maze")),
    ],
)
def test_a_new_repository_verifies(run_command, tmp_path, name):
    run_command(f"init {name} course")
    assert "FAILS" not in run_command("verify course")
    suite = ElementTree.parse(tmp_path / "course/junit.xml").find("testsuite")
    assert (int(suite.get("tests")) > 6, suite.get("failures")) == (True, "0")


@pytest.mark.parametrize("name", list_built_in_rubrics())
def test_release_contains_no_solution(run_command, tmp_path, name):
    run_command(f"init {name} course")
    with (tmp_path / "course/rubric.toml").open("a") as rubric:
        rubric.write('[late]\ndue = 2027-01-01T09:00:00\nzone = "UTC"\npercent_per_day = 1\n')
        rubric.write('extensions = { "A Sample" = 2027-01-02T09:00:00 }')
    for _ in range(2):
        run_command("release course")
    release = tmp_path / "course/release"
    released_text = "".join(path.read_text() for path in release.iterdir())
    reference = json.loads((tmp_path / f"course/reference/{name}.ipynb").read_text())
    regions = [
        r for cell in reference["cells"] for r in find_solution_regions("".join(cell["source"]))
    ]
    longest = [json.dumps(max(region.splitlines(), key=len).strip())[1:-1] for region in regions]
    assert [line for line in [*longest, "A Sample"] if line in released_text] == []
    assert PLACEHOLDER in released_text
    for cell in json.loads((release / f"{name}.ipynb").read_text())["cells"]:
        if cell["cell_type"] == "code":
            compile("".join(cell["source"]), "cell", "exec")
    public, private_config = (
        load_config(str(f / "rubric.toml")) for f in (release, release.parent)
    )
    assert public.rubric == private_config.rubric.model_copy(update={"late": None})


def test_release_refuses_to_leak(run_command, tmp_path, course_secret):
    run_command("init wumpus course")
    reference, handout = tmp_path / "course/reference", tmp_path / "course/handout"
    handout.mkdir()
    with zipfile.ZipFile(tmp_path / "notes.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(reference / "wumpus.ipynb", "old.ipynb")
    for source, message in [
        (course_secret, "contains the course secret"),
        (reference / "wumpus.weights.h5", "contains part of the solution"),
        (tmp_path / "notes.zip", "old.ipynb contains part of the solution"),
    ]:
        copy = shutil.copy(source, handout)
        assert message in run_command("release course", code=2)
        (handout / copy).unlink()
    replace_in_file(reference / "wumpus.ipynb", "# END SOLUTION", "# END SOLUTON")
    assert "misspelt or unmatched" in run_command("release course", code=2)
    assert not (tmp_path / "course/release").exists()


def test_verify_fails_for_a_broken_reference_sample_or_rubric(run_command, tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary.md"))
    run_command("init grid-world course")
    replace_in_file(tmp_path / "course/reference/grid-world.ipynb", "self.gamma * self.q", "self.q")
    write_notebook(
        tmp_path / "course/samples/sample-no-decay.ipynb", "raise OSError('\\n::stop::')"
    )
    output = run_command("verify course", code=1)
    commands = [
        line.partition("::")[2] for line in output.splitlines() if line.lstrip().startswith("::")
    ]
    assert sorted(command.partition(",")[0] for command in commands) == [
        "error file=course/expected.toml",
        "error file=course/reference/grid-world.ipynb",
    ]
    assert (tmp_path / "summary.md").read_text().count("FAILS") == 2
    replace_in_file(tmp_path / "course/rubric.toml", "points =", "pionts =")
    assert "Did you mean 'points'?" in run_command("verify course", code=1)


def test_git_ignores_real_work_and_the_secret(run_command, tmp_path):
    run_command("init wumpus course")
    private = [".grader-secret", "submissions/a.ipynb", "results/grades.csv", "autograder.zip"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / "course", check=True)
    command = ["git", "check-ignore", *private, "samples/a.zip", "rubric.toml"]
    ignored = subprocess.run(command, cwd=tmp_path / "course", capture_output=True, text=True)
    assert ignored.stdout.split() == private
    assert "is not empty" in run_command("init wumpus course", code=2)


def test_the_pytest_fixture(grade_notebook, make_config, tmp_path):
    make_config(SMALL_MAZE)
    result = grade_notebook(
        write_notebook(tmp_path / "a.ipynb", *PASSING_CELLS), tmp_path / "rubric.toml"
    )
    assert (result.points["completion"], result.unmet_criteria, result.codes) == (30, [], set())


def test_the_rubric_reference_is_current():
    process = subprocess.run(
        [sys.executable, ROOT / "scripts/rubric_reference.py"], capture_output=True, text=True
    )
    assert process.stdout == (ROOT / "docs/rubric-reference.md").read_text()


def test_the_workflow_installs_the_pinned_versions(run_command, tmp_path):
    run_command("init grid-world course")
    workflow = (tmp_path / "course/.github/workflows/verify.yml").read_text()
    assert f'python-version: "{(ROOT / ".python-version").read_text().strip()}"' in workflow
    assert "--constraints vendor/constraints.txt" in workflow
    constraints = (ROOT / "constraints.txt").read_bytes()
    assert (tmp_path / "course/vendor/constraints.txt").read_bytes() == constraints
    # Unlike ZipFile, WheelFile verifies each member against RECORD.
    with WheelFile(next(tmp_path.glob("course/vendor/*.whl"))) as wheel:
        assert wheel.read("grader/constraints.txt") == constraints
