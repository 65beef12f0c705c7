"""Regrade one student at a time in the background, and report the progress."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from grader.grading.batch import grade_submission
from grader.grading.config import GradingConfig
from grader.models.errors import GraderError
from grader.reports.publisher import PublishingResultStore
from grader.review.warm_executor import WarmExecutor
from grader.storage.patches import Patch, save_patch
from grader.submissions.submitted_files import SubmittedFiles


@dataclass(frozen=True)
class Progress:
    message: str = ""
    is_running: bool = False
    has_failed: bool = False


@dataclass
class Regrader:
    store: PublishingResultStore
    on_finish: Callable[[], None]
    progress: dict[str, Progress] = field(default_factory=dict)
    executor: WarmExecutor = field(default_factory=WarmExecutor)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def start_regrade(
        self, config: GradingConfig, files: SubmittedFiles, patch: Patch | None
    ) -> None:
        """Save `patch` and grade with it. Raise GraderError if a regrade is already running."""
        if not self._lock.acquire(blocking=False):
            raise GraderError("Another regrade is running. Try again when it has finished.")
        self.progress[files.student] = Progress("Starting the sandbox.", is_running=True)
        threading.Thread(target=self._run_regrade, args=(config, files, patch), daemon=True).start()

    def _run_regrade(
        self, config: GradingConfig, files: SubmittedFiles, patch: Patch | None
    ) -> None:
        student = files.student

        def record_progress(attempt_index: int, cell: int, step_count: int) -> None:
            stage = f"cell {cell}" if cell else "evaluating"
            message = f"Attempt {attempt_index + 1}: {stage}, {step_count:,} training steps."
            self.progress[student] = Progress(message, is_running=True)

        outcome = Progress("The regrade failed. The terminal shows why.", has_failed=True)
        try:
            with self.store, self.executor.acquire_executor(config) as shared_executor:
                executor = replace(shared_executor, on_progress=record_progress)
                # First, so that the old result is not final if this process is killed.
                self.store.begin_regrade(student)
                save_patch(self.store.get_student_directory(student), patch)
                grade_submission(files, config, executor, self.store)
            outcome = Progress("Regraded.")
        except (GraderError, OSError) as error:
            outcome = Progress(str(error), has_failed=True)
        finally:
            self._lock.release()
            self.progress[student] = outcome
            self.on_finish()
