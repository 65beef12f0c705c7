"""Populate a directory, and remove one that untrusted code has modified."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path, PurePath


def write_files[Name: str | PurePath](directory: Path, files: Mapping[Name, bytes]) -> None:
    """Write `files`, keyed by path relative to `directory`, creating their parents."""
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)


def remove_directory(directory: Path) -> None:
    if sys.platform == "win32":
        shutil.rmtree(directory, ignore_errors=True)
        return
    # shutil.rmtree fails on directories that are deeply nested or unreadable.
    if not _run_command("rm", "-rf", directory=directory):
        _run_command("chmod", "-R", "u+rwx", directory=directory)
        _run_command("rm", "-rf", directory=directory)


def _run_command(*command: str, directory: Path) -> bool:
    """Run `command` on `directory`, and return whether it succeeded."""
    process = subprocess.run([*command, "--", directory], capture_output=True, check=False)
    return process.returncode == 0
