"""Select an executor."""

from collections.abc import Iterable
from contextlib import AbstractContextManager
from importlib.util import find_spec
from pathlib import Path

from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.grading.executors.local import open_local_executor
from grader.models.errors import GraderError
from grader.sandbox.backend import SandboxBackend


def open_executor(
    config: GradingConfig,
    scheduler: str | None = None,
    *,
    jobs: int | None = None,
    confined: bool,
    private_paths: Iterable[Path] = (),
) -> AbstractContextManager[Executor]:
    """Open an executor on this machine or on a Dask cluster.

    Args:
        config: The rubric and assignment.
        scheduler: The address of a Dask scheduler, or None for this machine.
        jobs: The number of concurrent attempts. By default, derived from the available cores.
        confined: Whether attempts run in the sandbox.
        private_paths: Paths on this machine that notebooks must not access.

    Returns:
        A context manager for the executor.

    Raises:
        GraderError: The sandbox, Dask or the cluster is unavailable, or a path is exposed.
    """
    if scheduler is None:
        backend = SandboxBackend.select(confined=confined)
        backend.require_private_paths(private_paths)
        return open_local_executor(config, backend, jobs=jobs)
    if not find_spec("distributed"):
        raise GraderError("--scheduler needs Dask. Install rl-grader with its `dask` extra.")
    from grader.grading.executors.dask import open_dask_executor

    return open_dask_executor(config, scheduler, jobs=jobs, confined=confined)
