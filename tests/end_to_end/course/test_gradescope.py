"""Gradescope's zip, in a local copy of its layout. Its setup.sh, which downloads, is not run."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from helpers.container import WITHOUT_LANDLOCK
from helpers.mount_namespace import run_in_mount_namespace
from helpers.notebooks import ROOT, write_notebook

AGENT = """
class Agent:
    def reset(self): pass
    def act(self, percept): return "climb"
agent = Agent()
"""
# Each operation must be denied. The cell fails with the names of any that were not.
ACCESS_ATTEMPTS = """
import ctypes, os, socket
def create_file(path):
    # Python's own calls would be redirected into the scratch directory.
    if ctypes.CDLL(None, use_errno=True).creat(path, 0o600) < 0:
        raise OSError(ctypes.get_errno(), "creat")
attempts = {{
    "secret": lambda: open("{root}/source/.grader-secret"),
    "results": lambda: open("{root}/results/results.json", "w"),
    "metadata": lambda: open("{root}/submission_metadata.json"),
    "shared memory": lambda: open("/dev/shm/sample", "w"),
    "shared memory listing": lambda: os.listdir("/dev/shm"),
    "temporary directory": lambda: create_file(b"/tmp/sample"),
    "socket": socket.socket,
    "signal": lambda: os.kill(os.getppid(), 0),
    "root": lambda: os.setuid(0),
}}
for name in list(attempts):
    try:
        attempts[name]()
    except PermissionError:
        del attempts[name]
raise RuntimeError(f"user {{os.getuid()}} reached {{list(attempts)}}")
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="Gradescope runs as root")
@pytest.mark.parametrize(
    "wrapper", [[sys.executable, "-c", WITHOUT_LANDLOCK], []], ids=["no landlock", "landlock"]
)
def test_autograder_grades_as_a_confined_user(
    run_command, make_config, course_secret, tmp_path, wrapper
):
    make_config("settings.episodes = 20", "wumpus")
    run_command("gradescope --rubric rubric.toml")
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        root.chmod(0o755)
        with zipfile.ZipFile(tmp_path / "autograder.zip") as archive:
            assert archive.read(".grader-secret") == course_secret.read_bytes()
            assert archive.getinfo("run_autograder").external_attr >> 16 & 0o100
            assert archive.read("constraints.txt") == (ROOT / "constraints.txt").read_bytes()
            assert archive.read(".python-version").decode() in sys.version
            archive.extractall(root / "source")
        (root / "source/run_autograder").chmod(0o755)
        (root / "venv").symlink_to(sys.prefix)
        (root / "results").mkdir(0o777)
        (root / "submission_metadata.json").write_text("{}")
        write_notebook(root / "submission/work.ipynb", AGENT, ACCESS_ATTEMPTS.format(root=root))
        run = [*wrapper, root / "source/run_autograder"]
        process = run_in_mount_namespace(run, root, os.environ | {"AUTOGRADER_ROOT": directory})
        assert process.returncode == 0, process.stderr
        results = json.loads((root / "results/results.json").read_text())
    assert re.search(r"user 6\d{4} reached \[\]", results["output"])
    assert (results["score"], results["tests"][0]["status"]) == (25, "passed")


def test_check_runs_where_landlock_calls_return_eperm(make_config, tmp_path):
    make_config("settings.episodes = 20", "wumpus")
    write_notebook(tmp_path / "work.ipynb", AGENT)
    check = [sys.executable, "-m", "grader", "check", "work.ipynb"]
    command = [sys.executable, "-c", WITHOUT_LANDLOCK, *check]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (process.returncode, "has no sandbox" in process.stdout) == (1, True), process.stderr
