"""Irreversibly confine the calling process. Linux only; call it before any thread starts."""

import ctypes
import os
import resource
import signal
from pathlib import Path

import psutil

from grader.models.rpc import KernelConfig
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.landlock import restrict_files
from grader.sandbox.users import SANDBOX_GROUP_ID

_PR_SET_PDEATHSIG, _PR_SET_DUMPABLE = 1, 4
_CAPABILITY_VERSION_3 = 0x20080522
_MAX_OPEN_FILES = 256

_libc = ctypes.CDLL(None, use_errno=True)


def confine_process(config: KernelConfig) -> None:
    """Apply the resource limits, the backend's file isolation and the seccomp filter.

    Args:
        config: The backend, limits and directories of this kernel.

    Raises:
        OSError: A mechanism is unavailable, or the process already has a second thread.
    """
    backend = SandboxBackend(**config.backend)
    _raise_on_error(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
    if not backend.confined:
        return
    if psutil.Process().num_threads() != 1:
        raise OSError("a thread started before confinement, and would have escaped it")
    # Deferred, because the import fails where libseccomp is missing.
    from grader.sandbox.seccomp import restrict_syscalls

    for limit, value in (
        (resource.RLIMIT_DATA, config.memory_mb * 2**20),
        (resource.RLIMIT_FSIZE, config.file_mb * 2**20),
        (resource.RLIMIT_NOFILE, _MAX_OPEN_FILES),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(limit, (value, value))
    scratch_directory, package = Path(config.scratch_directory), config.probe.partition(".")[0]
    if backend.user_id is not None:
        _change_owner(scratch_directory.parent, backend.user_id)
    if backend.uses_landlock:
        restrict_files(
            scratch_directory, Path(config.socket_directory), config.landlock_abi, package
        )
    if backend.user_id is not None:
        _switch_user(backend.user_id)
    # Root without capabilities cannot raise its limits again.
    header = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0)
    _raise_on_error(_libc.capset(header, (ctypes.c_uint32 * 6)()))
    restrict_syscalls()


def _change_owner(directory: Path, user_id: int) -> None:
    directory.parent.chmod(0o711)
    for path in (directory, *directory.rglob("*")):
        os.chown(path, user_id, SANDBOX_GROUP_ID)


def _switch_user(user_id: int) -> None:
    os.setgroups([])
    os.setgid(SANDBOX_GROUP_ID)
    os.setuid(user_id)
    # A change of user clears both. Libraries read the process's own entries in /proc.
    _raise_on_error(_libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0))
    _raise_on_error(_libc.prctl(_PR_SET_DUMPABLE, 1, 0, 0, 0))


def _raise_on_error(status: int) -> None:
    if status != 0:
        error_number = ctypes.get_errno()
        raise OSError(error_number, os.strerror(error_number))
