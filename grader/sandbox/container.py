"""Prepare the project's container image for the user-id backend, and refuse exposed paths."""

import os
import re
from collections.abc import Iterable
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path

from grader.config.resources import get_resource_path
from grader.models.errors import FatalGradingError, SandboxUnavailableError
from grader.sandbox import host
from grader.sandbox.users import SANDBOX_GROUP_ID, find_exposed_paths

_PRIVATE_RESOURCES = ("rubrics", "reference_solutions", "examples", "student_submissions")
_PLUGIN_GROUP = "rl_grader.assignments"
# What a container engine mounts by itself.
_ENGINE_MOUNTS = re.compile(
    r"/|/(proc|sys|dev)(/.*)?|/etc/(hosts|hostname|resolv\.conf)|(/usr)?/sbin/docker-init"
    r"|/run/(\.containerenv|podman-init)"
)


def prepare_container() -> None:
    """Deny sandbox users the grader's own files and the shared directories.

    Raises:
        SandboxUnavailableError: This process is not root.
        FatalGradingError: The working directory or a mount is exposed.
    """
    if os.geteuid() != 0:
        raise SandboxUnavailableError(
            "this container has no Landlock, and the user-id sandbox needs root (omit --user)"
        )
    # First, so that no mode changes on a mount, whose files are the host's.
    require_private_paths([Path.cwd(), *_list_host_mounts()])
    grader_paths = [
        *host.list_private_package_paths(),
        *filter(Path.exists, map(get_resource_path, _PRIVATE_RESOURCES)),
        *_list_plugin_directories(),
    ]
    host.restrict_to_owner(grader_paths)
    host.close_shared_directories(SANDBOX_GROUP_ID)
    require_private_paths(grader_paths)


def require_private_paths(paths: Iterable[Path]) -> None:
    """Raise FatalGradingError if a sandbox user can access any of `paths`."""
    if exposed_paths := find_exposed_paths(paths):
        raise FatalGradingError(
            f"Notebooks could access {', '.join(map(str, exposed_paths))}, because this container "
            "has no Landlock. Mount your files below /private, which only root can enter, and "
            "work there: docker run -v DIRECTORY:/private/course ..."
        )


def _list_host_mounts() -> list[Path]:
    mount_points = []
    for line in os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")[:-1]:
        mount_point = re.sub(
            r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), line.split(" ")[4]
        )
        if not _ENGINE_MOUNTS.fullmatch(mount_point):
            mount_points.append(Path(mount_point))
    return mount_points


def _list_plugin_directories() -> list[Path]:
    """Return the directories of packages that add an assignment, which contain its evaluator."""
    packages = {entry.module.partition(".")[0] for entry in entry_points(group=_PLUGIN_GROUP)}
    specs = filter(None, map(find_spec, packages - {"grader"}))
    return [Path(path) for spec in specs for path in spec.submodule_search_locations or []]
