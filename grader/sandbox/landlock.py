"""Landlock rules: read the Python installation, write one directory, and nothing else."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from landlockpy import AccessFS, Ruleset, Scope
from landlockpy.flags import fs_for_abi, net_for_abi, scope_for_abi

import grader
from grader.sandbox.environment import list_library_directories
from grader.sandbox.host import get_landlock_abi

_READ = AccessFS.READ_FILE | AccessFS.READ_DIR
_WRITE = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
# No links, devices, pipes or sockets, so nothing in the scratch directory can mislead the grader.
_MANAGE = (
    AccessFS.MAKE_REG
    | AccessFS.MAKE_DIR
    | AccessFS.REMOVE_FILE
    | AccessFS.REMOVE_DIR
    | AccessFS.REFER
)
# Paths that Python libraries read. None contains user data.
_SYSTEM_PATHS = (
    "/lib",
    "/lib64",
    "/usr/lib",
    "/usr/lib64",
    "/usr/share/fonts",
    "/usr/local/share/fonts",
    "/usr/share/zoneinfo",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/mime.types",
    "/dev/urandom",
    "/dev/random",
    "/dev/zero",
    "/proc/cpuinfo",
    "/proc/meminfo",
    "/proc/stat",
    "/sys/devices/system/cpu",
    "/sys/devices/system/node",
)


def restrict_files(
    scratch_directory: Path, socket_directory: Path, max_abi: int | None, probe_package: str
) -> None:
    """Apply the rules to this process, at the highest ABI up to `max_abi`."""
    abi = min(get_landlock_abi(), max_abi or sys.maxsize)
    if abi < 1:
        raise OSError("this kernel has no Landlock")
    package = Path(grader.__file__).resolve().parent
    roots = {*list_library_directories(), *(Path(path).resolve() for path in _SYSTEM_PATHS)}
    # Any installed copy of the grader contains evaluators, rubrics and reference solutions.
    copies = (copy for root in roots for copy in root.glob("python3*/*-packages/grader"))
    # So does a package that adds an assignment.
    plugin_directories = getattr(sys.modules[probe_package], "__path__", [])
    excluded = {package, *copies, *(Path(directory).resolve() for directory in plugin_directories)}
    ancestors = {parent for directory in excluded for parent in directory.parents}
    with Ruleset(
        handled_fs=fs_for_abi(abi),
        handled_net=net_for_abi(abi),
        scoped=(Scope.SIGNAL | Scope.ABSTRACT_UNIX_SOCKET) & scope_for_abi(abi),
    ) as rules:
        for root in (*roots, package / "runtime", Path(f"/proc/{os.getpid()}")):
            for path, access in _iterate_read_rules(root, excluded, ancestors):
                rules.allow_path(path, access)
        rules.allow_path(os.devnull, AccessFS.READ_FILE | _WRITE)
        rules.allow_path(scratch_directory, _READ | _WRITE | _MANAGE)
        rules.allow_path(socket_directory, AccessFS.MAKE_SOCK | AccessFS.READ_DIR)
        rules.restrict()


def _iterate_read_rules(
    path: Path, excluded: set[Path], ancestors: set[Path]
) -> Iterator[tuple[Path, AccessFS]]:
    """Landlock has no deny rules, so a path is excluded by allowing all of its siblings."""
    if path in excluded or path.is_symlink() or not os.access(path, os.R_OK):
        return
    if not path.is_dir():
        yield path, AccessFS.READ_FILE
    elif path in ancestors:
        yield path, AccessFS.READ_DIR
        for child in path.iterdir():
            yield from _iterate_read_rules(child, excluded, ancestors)
    else:
        yield path, _READ
