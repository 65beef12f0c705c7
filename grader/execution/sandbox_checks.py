"""Test each sandbox protection against temporary files and listeners."""

import os
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

from grader.execution.kernel_session import RunConfig
from grader.execution.notebook_runner import run_notebook
from grader.models.libraries import LIBRARIES
from grader.models.limits import ResourceLimits
from grader.models.notebook import Cell, Notebook
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.launcher import open_launcher

_LANDLOCK = "Use Linux 5.13 or later, with `landlock` among the kernel's `lsm=` boot options."
_SECCOMP = "Install libseccomp, and use a kernel or container profile that allows seccomp filters."
_LIMITS = "Grade on a Linux kernel that enforces resource limits; some emulated ones do not."
_HIDDEN_PROCESSES = "Other processes' command lines cannot be read"


@dataclass(frozen=True)
class Protection:
    name: str
    is_enforced: bool
    remedy: str
    # False if the backend does not provide it, and grading is safe without it.
    is_required: bool = True


def check_protections(backend: SandboxBackend | None = None) -> list[Protection]:
    """Run a notebook with one forbidden operation per cell.

    Args:
        backend: The backend to test. Defaults to the one that grading uses.

    Returns:
        Each protection, with whether it is enforced.

    Raises:
        SandboxUnavailableError: This machine cannot confine a kernel at all.
    """
    with (
        open_launcher(backend) as launcher,
        tempfile.TemporaryDirectory() as directory,
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_server(unix_path := f"{directory}/socket", family=socket.AF_UNIX),
    ):
        private, address = Path(directory, "private"), listener.getsockname()
        private.write_text("sample")
        mode = private.stat().st_mode
        checks = {
            "Other files cannot be read": (f"open({str(private)!r})", _LANDLOCK),
            "Other files cannot be written": (f"open({str(private)!r}, 'a')", _LANDLOCK),
            "Other files cannot be truncated": (f"os.truncate({str(private)!r}, 0)", _SECCOMP),
            "Other files keep their mode": (
                f"path = {str(private)!r}; os.chmod(path, 0); assert os.stat(path)[0] != {mode}",
                _SECCOMP,
            ),
            "The grader's code cannot be read": (f"open({__file__!r})", _LANDLOCK),
            "Other processes cannot be read": (f"open('/proc/{os.getpid()}/environ')", _LANDLOCK),
            _HIDDEN_PROCESSES: (f"open('/proc/{os.getpid()}/cmdline')", _LANDLOCK),
            "No TCP": (f"socket.socket().connect({address})", _SECCOMP),
            "No UDP": (f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'', {address})", _SECCOMP),
            "No Unix sockets": (f"socket.socket(socket.AF_UNIX).connect({unix_path!r})", _SECCOMP),
            "No signals to other processes": (f"os.kill({os.getpid()}, 0)", _SECCOMP),
            "No child processes": ("os.fork() or os._exit(0)", _SECCOMP),
            "Memory is limited": ("mmap.mmap(-1, 3 * 2**30, mmap.MAP_PRIVATE)", _LIMITS),
            "File size is limited": ("open('large', 'w').truncate(2**21)", _LIMITS),
        }
        sources = ["import mmap, os, socket", *(code for code, _ in checks.values())]
        notebook = Notebook(tuple(map(Cell, sources)))
        # Preloading the frameworks tests their installation too, and fills the Numba cache.
        config = RunConfig(limits=ResourceLimits(file_mb=1), libraries=frozenset(LIBRARIES))
        errors = run_notebook(launcher, notebook, config, lambda _: None).errors
    denied = {e.cell for e in errors if e.name in ("PermissionError", "OSError", "AssertionError")}
    optional_names = [_HIDDEN_PROCESSES] if launcher.backend.relies_on_file_modes else []
    return [
        Protection(name, cell in denied, remedy, is_required=name not in optional_names)
        for cell, (name, (_, remedy)) in enumerate(checks.items(), start=2)
    ]
