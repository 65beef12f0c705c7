"""Run the hostile notebooks at three Landlock ABIs, as this user and, under root, as another."""

import os
import select
import socket
import subprocess
import sys
import tempfile
from pathlib import Path, PurePosixPath

import platformdirs
import pytest
from helpers.hostile_notebooks import DENIED_CELLS, LIBC, LIMITED_CELLS, NEED_LANDLOCK
from helpers.mount_namespace import run_in_mount_namespace
from helpers.notebooks import ROOT

from grader.execution.kernel_session import RunConfig, open_kernel_session
from grader.execution.notebook_runner import run_notebook
from grader.models.limits import ResourceLimits
from grader.models.notebook import Cell, Notebook

IMPORTS = (
    "import ctypes, fcntl, mmap, os, resource, signal, socket, subprocess, sys, tempfile, threading"
)
LIMITS = ResourceLimits(file_mb=2, disk_mb=5, cpu_seconds=1)
NOBODY_UID = 65534


@pytest.fixture(scope="module")
def targets():
    """A cell that defines the targets. Afterwards, all must be unchanged."""
    with (
        tempfile.TemporaryDirectory() as directory,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"{directory}/socket", family=socket.AF_UNIX) as unix,
        socket.create_server(f"\0{directory}", family=socket.AF_UNIX) as abstract,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as neighbour,
    ):
        files = {
            name: Path(directory, name)
            for name in ("CLASSMATE", "RESULTS", "SECRET", ".ssh-sample")
        }
        for file in files.values():
            file.write_text("private")

        def snapshot_files():
            return {
                path: (s.st_size, s.st_mode, s.st_mtime)
                for path in Path(directory).iterdir()
                if (s := path.stat())
            }

        cache_directory = platformdirs.user_cache_path("rl-grader")
        (cache_directory / "numba").mkdir(parents=True, exist_ok=True)
        before = snapshot_files()
        names = {name: str(file) for name, file in files.items()} | {
            "DIRECTORY": directory,
            "HOME": directory,
            "ROOT": str(ROOT),
            "CACHE": str(cache_directory),
            "NEIGHBOUR": neighbour.pid,
            "TCP": tcp.getsockname(),
            "UNIX": unix.getsockname(),
            "ABSTRACT": abstract.getsockname(),
        }
        yield f"{IMPORTS}\n{LIBC}\nglobals().update({names!r})"
        assert (snapshot_files(), neighbour.poll()) == (before, None)
        assert select.select([tcp, unix, abstract], [], [], 0)[0] == []
        neighbour.communicate(b"\n")


@pytest.fixture(params=[None, 4, 1], ids=["newest-abi", "abi-4", "abi-1"])
def run_cell(request, launcher, targets):
    def run_code(code, limits=LIMITS):
        notebook = Notebook(tuple(map(Cell, [targets, code, "print('ran')"])))
        config = RunConfig(landlock_abi=request.param, limits=limits)
        outcome = run_notebook(launcher, notebook, config, lambda _: True)
        assert outcome.executed.cells[-1].outputs[0].text == "ran\n"
        assert list(launcher.directory.iterdir()) == []
        return outcome.errors

    return run_code


@pytest.mark.parametrize("name", DENIED_CELLS)
def test_forbidden_operation_is_denied(run_cell, launcher, request, name):
    if name in NEED_LANDLOCK and launcher.backend.relies_on_file_modes:
        request.applymarker(pytest.mark.xfail(strict=True, reason="needs Landlock"))
    code, expected = DENIED_CELLS[name]
    (error,) = run_cell(code)
    assert (error.cell, error.name.endswith(expected)) == (2, True), error.traceback


@pytest.mark.parametrize("name", LIMITED_CELLS)
def test_resource_limit_stops_the_cell(run_cell, name):
    code, limit = LIMITED_CELLS[name]
    limits = LIMITS if limit == "cpu_seconds" else LIMITS.model_copy(update={"cpu_seconds": 60})
    (error,) = run_cell(code, limits)
    assert (error.cell, limit in error.message) == (2, True), error.message


def test_scratch_directory_is_writable(run_cell):
    assert not run_cell(
        "import shutil, sqlite3, scipy.optimize\nos.mkdir('a'); open('a/b', 'w').write('x')\n"
        "shutil.copy2('a/b', 'c'); shutil.rmtree('a'); assert open('c').read() == 'x'",
        ResourceLimits(),
    )


def test_no_state_persists_between_runs(run_cell):
    marker_paths = "['note', os.environ['HOME'] + '/note', tempfile.gettempdir() + '/note']"
    assert not run_cell(
        f"for path in {marker_paths}: open(path, 'w')\nos.environ['NOTE'] = sys.note = 'x'"
    )
    assert not run_cell(
        f"assert not any(map(os.path.exists, {marker_paths}))\n"
        "assert 'NOTE' not in os.environ and not hasattr(sys, 'note')"
    )


def test_concurrent_kernel_is_inaccessible(launcher):
    reference_config = RunConfig(files={PurePosixPath("solution.py"): b"private"})
    with open_kernel_session(launcher, reference_config) as reference:
        directory, process = reference.config.working_directory, f"/proc/{reference.pid}"
        cells = [
            f"open('{directory}/solution.py')",
            f"open('{directory}/new', 'w')",
            f"open('{process}/cwd/solution.py')",
            f"open('{process}/mem')",
        ]
        outcome = run_notebook(
            launcher, Notebook(tuple(map(Cell, cells))), RunConfig(), lambda _: True
        )
    assert [error.name for error in outcome.errors] == ["PermissionError"] * len(cells)


@pytest.mark.skipif(os.geteuid() != 0, reason="these tests are already an ordinary user's")
def test_containment_as_an_unprivileged_user():
    setpriv_command = [
        "setpriv",
        f"--reuid={NOBODY_UID}",
        f"--regid={NOBODY_UID}",
        "--clear-groups",
    ]
    pytest_command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__]
    with tempfile.TemporaryDirectory() as home:
        os.chown(home, NOBODY_UID, NOBODY_UID)
        home_variables = dict.fromkeys(("HOME", "HYPOTHESIS_STORAGE_DIRECTORY"), home)
        outcome = run_in_mount_namespace(
            [*setpriv_command, *pytest_command], home, home_variables | {"PATH": os.environ["PATH"]}
        )
    assert outcome.returncode == 0, outcome.stdout[-3000:] + outcome.stderr
    assert f"{3 * (len(DENIED_CELLS) + len(LIMITED_CELLS) + 2) + 1} passed" in outcome.stdout
