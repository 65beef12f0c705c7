"""Skip a notebook's shell commands and package installations."""

import os
import re
import shlex
import subprocess
from pathlib import Path
from typing import Any

from IPython.utils.text import SList

from grader.runtime.patching import patch_method

_INSTALLER_PATTERN = re.compile(r"\b(pip3?|conda|mamba|apt|apt-get|uv)\b")
_SHELL_MAGICS = ("bash", "sh", "script", "cmd", "system", "sx")
_SKIPPED_MAGICS = ("pip", "conda", "mamba", "uv", "tensorflow_version", "tensorboard")


class ShellStubs:
    """Replaces the ways to run a command from the IPython `shell`. Only `mkdir` is emulated.

    Attributes:
        skipped_command_count: The skipped commands, other than installers. A later error may be
            their consequence, and is then not attributed to the student.
    """

    def __init__(self, shell: Any) -> None:
        self.skipped_command_count = 0
        shell.system, shell.getoutput = self._skip_command, self._capture_output
        vars(os)["system"] = self._get_exit_code
        for name in _SHELL_MAGICS:
            shell.register_magic_function(lambda _, cell: self._skip_command(cell), "cell", name)
        for name in _SKIPPED_MAGICS:
            shell.register_magic_function(lambda x: self._skip_command(f"pip {x}"), "line", name)
        for name in ("run", "call"):
            patch_method(subprocess, name)(self._run_unless_installer)

    def _skip_command(self, command: object, *_: Any, **__: Any) -> None:
        text = str(command).strip()
        if mkdir_match := re.fullmatch(r"mkdir\s+(?:-p\s+)?([^;&|]+)", text):
            for directory in shlex.split(mkdir_match[1]):
                Path(directory).mkdir(parents=True, exist_ok=True)
            return
        if not _INSTALLER_PATTERN.search(text):
            self.skipped_command_count += 1
        print(f"[not run while grading: {text[:200]}]")

    def _capture_output(self, command: str, *_: Any, **__: Any) -> SList:
        self._skip_command(command)
        return SList()

    def _get_exit_code(self, command: object) -> int:
        self._skip_command(command)
        return 0

    def _run_unless_installer(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        command = args[0] if args else kwargs.get("args")
        if not _INSTALLER_PATTERN.search(str(command)):
            return original(*args, **kwargs)
        self._skip_command(command)
        output = "" if kwargs.get("text") or kwargs.get("universal_newlines") else b""
        process = subprocess.CompletedProcess(command or "", 0, output, output)
        return process if original.__name__ == "run" else 0
