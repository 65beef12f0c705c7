"""The user-id sandbox, in an emulated container that has no Landlock."""

import json
from pathlib import Path

import pytest
from helpers.container import requires_container, run_in_container
from helpers.hostile_notebooks import DENIED_CELLS, LIMITED_CELLS, NEED_LANDLOCK
from helpers.notebooks import write_notebook

pytestmark = requires_container

GRADE = ["-m", "grader", "grade", "class", "--rubric", "rubric.toml", "--attempts", "1"]
ACCESS_ATTEMPTS = """
import ctypes, os
libc = ctypes.CDLL(None)
names = ["class/other/work.ipynb", "out/.rl-grader", ".grader-secret", "rubric.toml", "."]
paths = [f"/private/course/{name}".encode() for name in names]
modes = (os.O_RDONLY, os.O_WRONLY)
opened = [path for path in paths for mode in modes if libc.open(path, mode) >= 0]
print(f"root: {os.getuid() == 0}, opened: {opened}")
"""


@pytest.fixture
def course_directory(tmp_path):
    """Every file is open to every user, as on a mount that ignores modes."""
    directory = tmp_path / "course"
    write_notebook(directory / "class/student/work.ipynb", ACCESS_ATTEMPTS)
    write_notebook(directory / "class/other/work.ipynb", "print('sample')")
    (directory / "rubric.toml").write_text(
        'format = 1\nassignment = "wumpus"\nsettings.episodes = 20'
    )
    (directory / ".grader-secret").write_text("a sample secret for the tests")
    for path in (directory, *directory.rglob("*")):
        path.chmod(0o777)
    return directory


@pytest.mark.slow
def test_containment_without_landlock(tmp_path):
    test_path = Path(__file__).with_name("test_containment.py")
    options = ["-q", "-p", "no:cacheprovider", "-k", "not abi-4 and not abi-1 and not unprivileged"]
    process = run_in_container(["-m", "pytest", *options, test_path], tmp_path, {})
    assert process.returncode == 0, process.stdout[-5000:] + process.stderr
    pass_count = len(DENIED_CELLS) - len(NEED_LANDLOCK) + len(LIMITED_CELLS) + 3
    assert f"{pass_count} passed" in process.stdout
    assert f"{len(NEED_LANDLOCK)} xfailed" in process.stdout


def test_notebook_cannot_open_course_files(tmp_path, course_directory):
    mounts = {"/private/course": course_directory}
    process = run_in_container([*GRADE, "--out", "out"], tmp_path, mounts)
    assert process.returncode == 0, process.stdout + process.stderr
    student_directory = course_directory / "out/student"
    assert "root: False, opened: []" in (student_directory / "executed.ipynb").read_text()
    assert json.loads((student_directory / "result.json").read_text())["confined"]


@pytest.mark.parametrize(
    ("extra_mount", "output_directory", "exposed_path"),
    [("/data", "out", "/data"), (None, "/srv/out", "/srv/out")],
)
def test_exposed_path_is_refused(
    tmp_path, course_directory, extra_mount, output_directory, exposed_path
):
    mounts = dict.fromkeys(filter(None, ["/private/course", extra_mount]), course_directory)
    process = run_in_container([*GRADE, "--out", output_directory], tmp_path, mounts)
    assert process.returncode == 2
    assert f"Notebooks could access {exposed_path}," in process.stdout + process.stderr
    assert not (course_directory / "out").exists()
    assert course_directory.stat().st_mode & 0o777 == 0o777


def test_doctor_reports_the_user_id_sandbox(tmp_path):
    process = run_in_container(["-m", "grader", "doctor"], tmp_path, {})
    assert process.returncode == 0, process.stdout + process.stderr
    assert "its own user id" in process.stdout
    assert "holds  The grader's code cannot be read" in process.stdout
    assert "absent Other processes' command lines" in process.stdout


def test_user_id_sandbox_requires_the_image_to_opt_in(tmp_path):
    process = run_in_container(["-m", "grader", "doctor"], tmp_path, {}, container_variable="")
    assert (process.returncode, "has no Landlock" in process.stdout) == (1, True)
