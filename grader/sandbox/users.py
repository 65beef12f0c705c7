"""The user ids of kernels, and what such a user can access."""

import errno
import json
import socket
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from grader.models.errors import GraderError

# No file or process has these ids. They are below 65536, which is all that rootless Docker maps.
SANDBOX_GROUP_ID = FIRST_USER_ID = 64_999
_USER_ID_COUNT = 4_000

# Opens each path, because a Docker Desktop mount may report modes that it does not enforce.
_ACCESS_PROBE = """
import errno, json, os, sys
user_id, group_id, paths = json.load(sys.stdin)
os.setgroups([]); os.setgid(group_id); os.setuid(user_id)
def is_allowed(operation, *arguments):
    try:
        operation(*arguments)
    except OSError as error:
        # These follow a successful permission check.
        return error.errno in (errno.ENOENT, errno.ENXIO)
    return True
print(json.dumps([
    is_allowed(os.chdir, path)
    or any(is_allowed(os.open, path, mode | os.O_NONBLOCK) for mode in (os.O_RDONLY, os.O_WRONLY))
    for path in paths
]))
"""


@contextmanager
def reserve_user_id(first_id: int) -> Iterator[int]:
    """Reserve an id, counting down from `first_id`, that no concurrent kernel has.

    Kernels with the same id could read each other's files and memory.
    """
    with socket.socket(socket.AF_UNIX) as lock:
        for user_id in range(first_id, first_id - _USER_ID_COUNT, -1):
            try:
                # An abstract address is a lock across processes that needs no file.
                lock.bind(f"\0rl-grader-user-{user_id}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                yield user_id
                return
    raise GraderError(f"All {_USER_ID_COUNT:,} sandbox user ids are in use. Lower --jobs.")


def find_exposed_paths(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that a sandbox user can read, write or enter. Requires root.

    A missing path is exposed if that user can reach the location where it would be created.
    """
    resolved_paths = sorted({path.resolve() for path in paths})
    process = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _ACCESS_PROBE],
        input=json.dumps([FIRST_USER_ID, SANDBOX_GROUP_ID, list(map(str, resolved_paths))]),
        capture_output=True,
        text=True,
        check=False,
    )
    if process.returncode != 0:
        raise GraderError(
            f"Cannot switch to the sandbox's user id {FIRST_USER_ID}. Run the container with its "
            f"default capabilities.\n{process.stderr[-300:]}"
        )
    exposures = zip(resolved_paths, json.loads(process.stdout), strict=True)
    return [path for path, is_exposed in exposures if is_exposed]
