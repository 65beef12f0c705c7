"""The interface of an executor, which runs attempts."""

from typing import Protocol

from nbformat import NotebookNode

from grader.grading.config import GradingConfig
from grader.models.assessment import Attempt
from grader.submissions.submission import Submission


class Executor(Protocol):
    # The number of attempts to keep in flight.
    concurrency: int
    confined: bool

    @property
    def closed(self) -> bool: ...

    def run_attempt(
        self, config: GradingConfig, submission: Submission, attempt_index: int
    ) -> tuple[Attempt, NotebookNode]:
        """Run `attempt_runner.run_attempt`, and block until it returns. Thread-safe."""
