"""The entry points for grading: one submission, or many concurrently."""

import tempfile
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue

from grader.grading import pipeline
from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.grading.patching import load_patched_submission, record_patch
from grader.grading.submission_job import SubmissionJob
from grader.models.errors import FatalGradingError, GraderError
from grader.models.result import GradingResult, Status
from grader.reports.publisher import PublishingResultStore
from grader.storage.patches import load_patch
from grader.storage.result_store import ResultStore
from grader.submissions.inventory import build_inventory
from grader.submissions.submission import NotGradableError
from grader.submissions.submitted_files import SubmittedFiles


def grade_submission(
    submission: SubmittedFiles,
    config: GradingConfig,
    executor: Executor,
    store: ResultStore | None = None,
) -> GradingResult:
    """Grade one submission: select its notebook, run and retry it, score it and save the result.

    Args:
        submission: One student's files.
        config: The rubric and assignment.
        executor: Runs the attempts.
        store: Caches the attempts and saves the result. Defaults to a temporary directory.

    Returns:
        The result, with any stored marks applied. A failure that affects only this submission
        is reported as the status `not_gradable` or `grader_error`.

    Raises:
        FatalGradingError: No submission can be graded, for example without a sandbox.
    """
    (result,) = grade_submissions([submission], config, executor, store)
    return result


def grade_submissions(
    submissions: Sequence[SubmittedFiles],
    config: GradingConfig,
    executor: Executor,
    store: ResultStore | None = None,
) -> Iterator[GradingResult]:
    """Grade submissions concurrently. Every first attempt starts before any retry.

    Args:
        submissions: Each student's files.
        config: The rubric and assignment.
        executor: Runs the attempts, and sets their concurrency.
        store: Caches the attempts and saves the results. Defaults to a temporary directory.

    Yields:
        Each result once it is saved, in order of completion.

    Raises:
        FatalGradingError: No submission can be graded, for example without a sandbox.
    """
    if store is None:
        # After Ctrl-C, a worker thread may still be writing during the cleanup.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            store = PublishingResultStore(Path(directory))
            yield from grade_submissions(submissions, config, executor, store)
        return
    _apply_renames(store, submissions)
    stored_digests = {result.student: result.work for result in store.list_summaries()}
    for files in submissions:
        if stored_digests.get(files.student) not in (None, files.compute_digest()):
            store.begin_regrade(files.student)
    completed: SimpleQueue[tuple[SubmissionJob, Future[GradingResult | None]]] = SimpleQueue()
    pool = ThreadPoolExecutor(executor.concurrency)

    def submit_job(job: SubmissionJob) -> None:
        future = pool.submit(_advance_job, job, config, executor, store)
        future.add_done_callback(lambda _: completed.put((job, future)))

    try:
        for files in submissions:
            submit_job(SubmissionJob(files))
        pending_count = len(submissions)
        while pending_count:
            job, future = completed.get()
            if (result := future.result()) is None:
                submit_job(job)
            else:
                pending_count -= 1
                yield result
    finally:
        # On Ctrl-C, the caller closes the executor, which kills the running kernels.
        pool.shutdown(wait=False, cancel_futures=True)


def _apply_renames(store: ResultStore, submissions: Sequence[SubmittedFiles]) -> None:
    """Move each stored result whose LMS id now comes with another name."""
    ids = {s.student: (s.sender.lms, s.sender.id) for s in submissions if s.sender}
    id_counts = Counter(ids.values())
    # An id that two submissions share identifies neither.
    names = {lms_id: student for student, lms_id in ids.items() if id_counts[lms_id] == 1}
    for result in store.list_summaries():
        new_name = names.get((result.sender.lms, result.sender.id)) if result.sender else None
        if new_name and result.student not in ids:
            store.rename_student(result.student, new_name)


def _advance_job(
    job: SubmissionJob, config: GradingConfig, executor: Executor, store: ResultStore
) -> GradingResult | None:
    """Run at most one uncached attempt. Return None if another is due, or the saved result."""
    files = job.files
    submission, executed = None, None
    try:
        # Reloaded for each attempt, so that queued jobs keep no file contents in memory.
        patch = load_patch(store.get_student_directory(files.student))
        submission, applied_patch = load_patched_submission(config, files, patch)
        if (graded := job.advance(submission, config, executor, store)) is None:
            return None
        submission, result, executed = graded
        result = record_patch(result, patch, applied_patch)
        result = result.model_copy(update={"confined": executor.confined})
    except FatalGradingError:
        raise
    except Exception as error:
        result = pipeline.build_ungraded_result(config, files, submission, *_classify_error(error))
    # An attempt that Ctrl-C interrupted has not failed, and must not replace an earlier result.
    if executor.closed:
        return result
    inventory = build_inventory(files, submission)
    result = pipeline.add_submission_metadata(config, result, files, submission, inventory)
    code = submission.all_code if submission else None
    return store.save(result, executed, inventory.essays, code)


def _classify_error(error: Exception) -> tuple[Status, str]:
    if isinstance(error, NotGradableError):
        return "not_gradable", str(error)
    if isinstance(error, GraderError):
        return "grader_error", str(error)
    if isinstance(error, OSError):
        return "grader_error", f"Operating system error: {error}. Fix it, then grade again."
    details = "".join(traceback.format_exception(error))
    return "grader_error", f"This is a bug in the grader; please report it.\n{details}"
