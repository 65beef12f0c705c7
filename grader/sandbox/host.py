"""Detect Landlock, and set the file permissions that the user-id backend relies on."""

import os
import stat
import tempfile
from collections.abc import Iterable
from pathlib import Path

import landlockpy

from grader.config.resources import PACKAGE_DIRECTORY

# The parents of /tmp, /dev/shm, /dev/mqueue, /var/tmp, /run/lock and their like.
_SHARED_DIRECTORY_PARENTS = ("/", "/dev", "/var", "/run")


def get_landlock_abi() -> int:
    """Return the Landlock ABI version, or 0 if Landlock cannot be used."""
    try:
        return landlockpy.abi_version()
    except OSError:
        # A container's seccomp profile may return EPERM.
        return 0


def list_private_package_paths() -> list[Path]:
    """Return the entries of the grader's package that kernels must not read."""
    return [path for path in PACKAGE_DIRECTORY.iterdir() if path.name != "runtime"]


def restrict_to_owner(paths: Iterable[Path]) -> None:
    """Remove the group's and others' permissions from each of `paths` that exists."""
    for path in paths:
        if path.exists():
            path.chmod(path.stat().st_mode & 0o700)


def find_shared_directories() -> list[Path]:
    """Return the system directories in which any user can leave a file."""
    paths = {path for parent in _SHARED_DIRECTORY_PARENTS for path in Path(parent).glob("*/")}
    paths.add(Path(tempfile.gettempdir()))
    return sorted({path.resolve() for path in paths if path.stat().st_mode & stat.S_IWOTH})


def close_shared_directories(group_id: int) -> None:
    """Let `group_id` only traverse the shared directories. Other users keep their access."""
    for path in find_shared_directories():
        if not os.statvfs(path).f_flag & os.ST_RDONLY:
            # A member of the owning group gets the group's permissions, even if others have more.
            os.chown(path, -1, group_id)
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~(stat.S_IRGRP | stat.S_IWGRP))
