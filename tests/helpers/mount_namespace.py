"""Let another user run Python and the checkout, even below a private directory."""

import shlex
import subprocess
import sys
from pathlib import Path

from grader.sandbox.host import find_shared_directories
from helpers.notebooks import ROOT


def run_in_mount_namespace(command, scratch_directory, environment):
    """In a mount namespace of its own, each private directory is replaced by a traversable tmpfs.

    The shared directories are replaced too, because the user-id sandbox changes their mode.
    """
    required_paths = sorted({Path(sys.base_prefix), Path(sys.prefix), ROOT})
    private = {
        parent
        for path in required_paths
        for parent in path.parents
        if not parent.stat().st_mode & 1
    }
    outermost = [directory for directory in private if not private & {*directory.parents}]
    bind_mounts = {
        path: Path(scratch_directory, f"stash-{index}") for index, path in enumerate(required_paths)
    }
    commands = [
        *(c for p, s in bind_mounts.items() for c in (["mkdir", s], ["mount", "--bind", p, s])),
        *(
            ["mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", directory]
            for directory in outermost
        ),
        ["cd", scratch_directory],
        *(["mount", "-t", "tmpfs", "tmpfs", path] for path in find_shared_directories()),
        ["mkdir", "-p", scratch_directory],
        ["mount", "--no-canonicalize", "--rbind", ".", scratch_directory],
        *(
            c
            for p, s in bind_mounts.items()
            for c in (["mkdir", "-p", p], ["mount", "--bind", s, p])
        ),
        ["cd", ROOT],
        command,
    ]
    script = " && ".join(shlex.join(map(str, command)) for command in commands)
    return subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], env=environment, capture_output=True, text=True
    )
