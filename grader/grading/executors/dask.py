"""Run attempts on a Dask cluster. Inputs and outputs travel through Dask, not a shared disk."""

import pickle
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache

import cloudpickle
from distributed import Client, KilledWorker
from nbformat import NotebookNode

from grader.grading import attempt_runner
from grader.grading.cache_key import compute_code_digest
from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.models.assessment import Attempt
from grader.models.errors import FatalGradingError, GraderError, SandboxUnavailableError
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.launcher import Launcher, open_launcher
from grader.submissions.submission import Submission

_WORKER_TIMEOUT_SECONDS = 60
_launcher_lock = threading.Lock()


@dataclass
class DaskExecutor:
    client: Client
    concurrency: int
    confined: bool
    pickled_config: bytes
    closed: bool = False

    def run_attempt(
        self, config: GradingConfig, submission: Submission, attempt_index: int
    ) -> tuple[Attempt, NotebookNode]:
        job = (compute_code_digest(), self.confined, self.pickled_config, submission, attempt_index)
        try:
            # Pickled, so that Dask does not traverse a student's files looking for tasks.
            outcome: tuple[Attempt, NotebookNode] = self.client.submit(
                _run_job, pickle.dumps(job), pure=False
            ).result()
        except KilledWorker:
            raise GraderError("Several workers died while running this. Grade again.") from None
        except CancelledError:
            raise FatalGradingError("Lost the cluster. Rerun the command to resume.") from None
        return outcome


@contextmanager
def open_dask_executor(
    config: GradingConfig, address: str, *, jobs: int | None, confined: bool
) -> Iterator[Executor]:
    with ExitStack() as cleanup:
        try:
            client = cleanup.enter_context(Client(address, set_as_default=False))
            client.wait_for_workers(1, timeout=_WORKER_TIMEOUT_SECONDS)
        except (OSError, ValueError, RuntimeError) as error:
            raise FatalGradingError(f"No Dask worker is reachable at {address}: {error}") from None
        # Twice the thread count, so that each thread has its next job queued.
        concurrency = jobs or 2 * sum(client.nthreads().values())
        executor = DaskExecutor(client, concurrency, confined, cloudpickle.dumps(config))
        cleanup.callback(setattr, executor, "closed", True)
        yield executor


def _run_job(job: bytes) -> tuple[Attempt, NotebookNode]:
    """Run one attempt on a Dask worker."""
    digest, confined, pickled_config, submission, attempt_index = pickle.loads(job)
    error_prefix = f"A worker on {socket.gethostname()} cannot grade."
    if digest != compute_code_digest():
        raise FatalGradingError(f"{error_prefix} Install the same release of rl-grader there.")
    try:
        with _launcher_lock:
            launcher, config = _get_launcher(confined), _unpickle_config(pickled_config)
        return attempt_runner.run_attempt(launcher, config, submission, attempt_index)
    except SandboxUnavailableError as error:
        raise FatalGradingError(f"{error_prefix} {error}") from None
    except GraderError:
        with _launcher_lock:
            # The fork server may have died, and a worker outlives any one batch.
            if _get_launcher(confined).broken:
                _get_launcher.cache_clear()
        raise


@cache
def _get_launcher(confined: bool) -> Launcher:
    """Never closed: its fork server cleans up when the worker exits."""
    return open_launcher(SandboxBackend.select(confined=confined))


@lru_cache(maxsize=4)
def _unpickle_config(pickled_config: bytes) -> GradingConfig:
    """Cached, because an assignment memoizes the scores of its baselines."""
    config: GradingConfig = pickle.loads(pickled_config)
    return config
