"""Emulate the Dockerfile's container, without Landlock, on an overlay of this machine's root."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from helpers.notebooks import ROOT

WITHOUT_LANDLOCK = """
import errno, os, pyseccomp, sys
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
rules.add_rule(pyseccomp.ERRNO(errno.EPERM), "landlock_create_ruleset")
rules.load()
os.execv(sys.argv[1], sys.argv[1:])
"""
_REQUIRED_PATHS = [Path(sys.base_prefix), Path(sys.prefix), ROOT]

requires_container = pytest.mark.skipif(
    os.geteuid() != 0
    or any(path.stat().st_dev != Path("/").stat().st_dev for path in _REQUIRED_PATHS),
    reason="needs root, with Python and the checkout on the root filesystem",
)


def run_in_container(arguments, scratch_directory, mounts, container_variable="1"):
    """Run Python with `arguments` in /private/course. `mounts` maps targets to host directories.

    Every write, and every change of mode, goes to an overlay in a private mount namespace.
    """
    layers = Path(scratch_directory, "layers")
    layers.mkdir()
    root = layers / "root"
    overlay_options = f"lowerdir=/,upperdir={layers}/upper,workdir={layers}/work"
    parents = {
        parent for path in _REQUIRED_PATHS for parent in (*path.parents, *path.resolve().parents)
    }
    commands = [
        ["mkdir", root, layers / "upper", layers / "work"],
        ["mount", "-t", "overlay", "-o", overlay_options, "overlay", root],
        ["chmod", "o+x", *(f"{root}{parent}" for parent in parents)],
        ["mount", "-t", "proc", "proc", root / "proc"],
        ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", root / "dev"],
        ["cp", "-a", "/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", root / "dev"],
        ["mkdir", "-m", "1777", root / "dev/shm"],
        ["install", "-d", "-m", "700", root / "private"],
        ["mkdir", "-p", root / "private/course", *(f"{root}{target}" for target in mounts)],
        *(["mount", "--bind", source, f"{root}{target}"] for target, source in mounts.items()),
        [
            *("unshare", "--root", root, "--wd", "/private/course"),
            *(sys.executable, "-c", WITHOUT_LANDLOCK, sys.executable, *arguments),
        ],
    ]
    environment = {
        "PATH": os.environ["PATH"],
        "PYTHONPATH": str(ROOT),
        "GRADER_CONTAINER": container_variable,
        "XDG_DATA_HOME": "/private/course/.grader-data",
        "COLUMNS": "200",
    }
    script = " && ".join(shlex.join(map(str, command)) for command in commands)
    return subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], env=environment, capture_output=True, text=True
    )
