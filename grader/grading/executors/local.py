"""Run attempts on this machine."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import psutil
from nbformat import NotebookNode

from grader.grading import attempt_runner
from grader.grading.config import GradingConfig
from grader.models.assessment import Attempt
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.launcher import Launcher, open_launcher
from grader.submissions.submission import Submission

# Receives the attempt's index, the running cell and the number of training steps so far.
AttemptProgressCallback = Callable[[int, int, int], None]


@dataclass
class LocalExecutor:
    launcher: Launcher
    concurrency: int = 1
    on_progress: AttemptProgressCallback | None = None

    def __post_init__(self) -> None:
        self.confined = self.launcher.backend.confined

    @property
    def closed(self) -> bool:
        return self.launcher.closed

    def run_attempt(
        self, config: GradingConfig, submission: Submission, attempt_index: int
    ) -> tuple[Attempt, NotebookNode]:
        on_progress = partial(self.on_progress, attempt_index) if self.on_progress else None
        return attempt_runner.run_attempt(
            self.launcher, config, submission, attempt_index, on_progress
        )


@contextmanager
def open_local_executor(
    config: GradingConfig,
    backend: SandboxBackend,
    *,
    jobs: int | None = None,
    on_progress: AttemptProgressCallback | None = None,
) -> Iterator[LocalExecutor]:
    """Open an executor. `jobs` defaults to the core count, capped by the available memory."""
    core_count = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    max_jobs = psutil.virtual_memory().available // (config.rubric.limits.memory_mb * 2**20)
    with open_launcher(backend) as launcher:
        yield LocalExecutor(launcher, jobs or max(1, min(core_count, max_jobs)), on_progress)
