"""Grade a student's own work through the same pipeline as `grader grade`."""

import shutil
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from grader.grading.batch import grade_submission
from grader.grading.class_results import open_class_store
from grader.grading.config import GradingConfig
from grader.grading.executors.local import AttemptProgressCallback, open_local_executor
from grader.models.result import GradingResult
from grader.reports.templating import compile_report_templates
from grader.sandbox.backend import SandboxBackend, run_with_available_backend
from grader.submissions.file_entries import REPORT_SUFFIX
from grader.submissions.submitted_files import SubmittedFiles

_MAX_PRINTED_FINDINGS = 3
_KERNEL_START_SECONDS = 0.15


def run_self_check(
    submission: SubmittedFiles,
    config: GradingConfig,
    output_directory: Path | None,
    on_progress: AttemptProgressCallback,
) -> tuple[GradingResult, Path]:
    """Grade a student's own files, in the sandbox if this machine supports it.

    Args:
        submission: The student's files.
        config: The rubric and assignment.
        output_directory: The results directory. If None, only the report is kept, in the working
            directory.
        on_progress: Called periodically while an attempt runs.

    Returns:
        The result, and the path of its HTML report.

    Raises:
        GraderError: `output_directory` is locked, or contains other files or another rubric.
    """
    # This process is idle while the notebook runs.
    compile_timer = threading.Timer(_KERNEL_START_SECONDS, compile_report_templates)
    compile_timer.daemon = True
    compile_timer.start()

    def grade_with_backend(backend: SandboxBackend) -> GradingResult:
        with open_local_executor(config, backend, on_progress=on_progress) as executor:
            return grade_submission(submission, config, executor, store)

    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        open_class_store(config, output_directory or Path(temporary_directory)) as store,
    ):
        result = run_with_available_backend(grade_with_backend)
        report = store.get_student_directory(result.student) / "report.html"
        if output_directory is None:
            report = shutil.copyfile(report, Path(f"{submission.student}{REPORT_SUFFIX}"))
    return result, report


def format_result_lines(result: GradingResult) -> Iterator[str]:
    """Yield a plain-text summary of `result` for the student."""
    if result.score is None:
        yield f"Could not check. {result.findings[0].message}"
        return
    for criterion in result.criteria:
        if criterion.points is not None:
            points = f"{criterion.points:g} / {criterion.max_points:g}"
            if criterion in result.unmet_criteria:
                yield f"SHORT {points:>10}  {criterion.title}. {criterion.evidence}"
            else:
                yield f"ok    {points:>10}  {criterion.title}"
    yield f"{result.score:g} of {result.max_score - result.pending_points:g} automatic points."
    if intervals := [(c.points or 0, *c.elsewhere) for c in result.criteria if c.elsewhere]:
        current, lower, upper = map(sum, zip(*intervals, strict=True))
        fixed_points = result.score - current
        yield (
            "Grading uses other, hidden episodes. There the same agent should earn from "
            f"{fixed_points + lower:.4g} to {fixed_points + upper:.4g} points (95% interval)."
        )
    findings = [f for f in result.findings if not f.staff_only and not f.minor]
    for finding in findings[:_MAX_PRINTED_FINDINGS]:
        location = f" (cell {finding.cell})" if finding.cell else ""
        yield f"- {finding.message}{location} {finding.advice}".strip()
    if result.status == "needs_review":
        yield "Your instructor would be asked to review this score before it counts."
    if not result.confined:
        yield "This machine has no sandbox, so your code ran without one."
        yield "In grading it has no network, child processes or files outside its directory."
