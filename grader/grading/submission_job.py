"""The attempts of one student: each plausible notebook, with its retries."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from nbformat import NotebookNode

from grader.grading import pipeline
from grader.grading.cache_key import compute_cache_key
from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.grading.finality import has_lost_points
from grader.grading.retry_policy import should_retry
from grader.models.assessment import Attempt, Finding
from grader.models.result import GradingResult
from grader.storage.attempt_cache import AttemptCache
from grader.storage.result_store import ResultStore
from grader.submissions.submission import Submission
from grader.submissions.submitted_files import SubmittedFiles

_MAX_NOTEBOOKS = 8


class GradedNotebook(NamedTuple):
    submission: Submission
    result: GradingResult
    executed: NotebookNode


@dataclass
class SubmissionJob:
    files: SubmittedFiles
    _attempts: defaultdict[int, list[Attempt]] = field(default_factory=lambda: defaultdict(list))

    def advance(
        self, first: Submission, config: GradingConfig, executor: Executor, store: ResultStore
    ) -> GradedNotebook | None:
        """Run at most one uncached attempt. Return None if another is due, or the best notebook.

        The alternatives to `first` are graded in turn, until one loses no points.
        """
        paths = [first.path, *first.alternatives]
        graded: list[GradedNotebook] = []
        has_run_attempt = False
        for index, path in enumerate(paths[:_MAX_NOTEBOOKS]):
            submission = pipeline.load_submission(config, self.files, path) if index else first
            key = compute_cache_key(config, submission, confined=executor.confined)
            cache = AttemptCache(store, self.files.student, key, index)
            attempts = self._attempts[index]
            while not attempts or should_retry(config, attempts):
                if (attempt := cache.load(len(attempts))) is None:
                    if has_run_attempt:
                        return None
                    attempt, notebook = executor.run_attempt(config, submission, len(attempts))
                    cache.save(len(attempts), attempt, notebook)
                    has_run_attempt = True
                attempts.append(attempt)
            submission = replace(submission, alternatives=[p for p in paths if p != path])
            result = pipeline.build_result(config, self.files.student, submission, attempts)
            best_index = pipeline.find_best_attempt_index(config, attempts)
            graded.append(
                GradedNotebook(submission, result, cache.load_executed_notebook(best_index))
            )
            if not has_lost_points(result.criteria):
                return graded[-1]
        return _select_best(graded, ungraded_count=len(paths) - len(graded))


def _select_best(graded: list[GradedNotebook], ungraded_count: int) -> GradedNotebook:
    """The best score is final only if no other notebook might have earned more."""
    best = max(graded, key=lambda notebook: notebook.result.score or 0)
    unclear = [
        n.submission.path.name for n in graded if n is not best and n.result.status != "graded"
    ]
    if ungraded_count:
        unclear.append(f"{ungraded_count} more that were not run")
    if not unclear:
        return best
    finding = Finding(
        code="several-notebooks",
        message=f"Another file might earn more, but has no final score: {', '.join(unclear)}.",
        needs_review=True,
    )
    update = {"status": "needs_review", "findings": [finding, *best.result.findings]}
    return best._replace(result=best.result.model_copy(update=update))
