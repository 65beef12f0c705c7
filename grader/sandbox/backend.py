"""Decide how kernels are confined: by Landlock, by a separate user id, by both, or not at all."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from grader.config.resources import PACKAGE_DIRECTORY
from grader.models.errors import SandboxUnavailableError
from grader.sandbox.users import FIRST_USER_ID, SANDBOX_GROUP_ID

# The Dockerfile sets it to 1, which permits changing the modes of system directories.
CONTAINER_VARIABLE = "GRADER_CONTAINER"


@dataclass(frozen=True)
class SandboxBackend:
    """The mechanisms that isolate a kernel's file access. With neither, it is unconfined.

    Every confined kernel also gets the seccomp filter and the resource limits.

    Attributes:
        uses_landlock: Whether the kernel applies the Landlock rules.
        user_id: The user that the kernel switches to, or the next free one below. Requires root.
    """

    uses_landlock: bool = True
    user_id: int | None = None

    @property
    def confined(self) -> bool:
        return self.uses_landlock or self.user_id is not None

    @property
    def relies_on_file_modes(self) -> bool:
        return self.confined and not self.uses_landlock

    def require_private_paths(self, paths: Iterable[Path]) -> None:
        """Raise FatalGradingError if only file modes protect `paths`, and they fail to."""
        if self.relies_on_file_modes:
            from grader.sandbox.container import require_private_paths

            require_private_paths(paths)

    @classmethod
    def select(cls, *, confined: bool = True) -> Self:
        """Select the backend for this machine.

        Args:
            confined: Whether to confine kernels.

        Returns:
            The Landlock backend or, in the project's container without Landlock, the user-id
            backend. If `confined` is false, the unconfined one.

        Raises:
            SandboxUnavailableError: `confined` is true, and this machine supports neither.
            FatalGradingError: The container exposes its working directory or a mount to kernels.
        """
        if confined:
            if sys.platform != "linux":
                raise SandboxUnavailableError("it is not Linux")
            from grader.sandbox.host import get_landlock_abi

            if get_landlock_abi() < 1:
                if os.environ.get(CONTAINER_VARIABLE) != "1":
                    raise SandboxUnavailableError("this kernel or container has no Landlock")
                from grader.sandbox.container import prepare_container

                prepare_container()
                return cls(uses_landlock=False, user_id=FIRST_USER_ID)
        return cls(uses_landlock=confined)

    @classmethod
    def set_up_as_root(cls, root: Path, private_names: Iterable[str]) -> Self:
        """Set up the user-id backend. It changes file modes, so use it only in a container.

        Args:
            root: The job's directory. If the grader is installed below it, all of the package
                but its runtime becomes private.
            private_names: The entries of `root` that kernels must not access.

        Returns:
            A backend with a separate user id, and with Landlock if it is available.
        """
        from grader.sandbox import host

        host.restrict_to_owner(root / name for name in private_names)
        if PACKAGE_DIRECTORY.is_relative_to(root):
            host.restrict_to_owner(host.list_private_package_paths())
        has_landlock = host.get_landlock_abi() >= 1
        if not has_landlock:
            host.close_shared_directories(SANDBOX_GROUP_ID)
        return cls(has_landlock, FIRST_USER_ID)


def run_with_available_backend[Result](job: Callable[[SandboxBackend], Result]) -> Result:
    """Run `job` confined, or unconfined if there is no sandbox. Only for the user's own code.

    A missing libseccomp is detected only when a kernel starts, so `job` may be called twice.
    """
    try:
        return job(SandboxBackend.select())
    except SandboxUnavailableError:
        return job(SandboxBackend.select(confined=False))
