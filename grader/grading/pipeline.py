"""Load a submission before its attempts, and build its result after them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from grader.diagnostics.submitted_files import diagnose_submitted_files
from grader.diagnostics.training import diagnose_attempts
from grader.grading.config import GradingConfig
from grader.grading.finality import apply_finality_rule
from grader.grading.lateness import Lateness, compute_lateness
from grader.grading.reference_match import diagnose_reference_match
from grader.grading.scoring import score_criteria, sum_points
from grader.models.assessment import Attempt, Finding
from grader.models.result import (
    AttemptResult,
    CriterionScore,
    GradingResult,
    KerasPath,
    Outcome,
    Status,
)
from grader.models.run_record import TrainingRecord, find_deductible_error
from grader.submissions.discovery import DiscoveredSubmissions, discover_submissions
from grader.submissions.essays import ESSAY_DOCUMENT_SUFFIXES
from grader.submissions.file_entries import Upload
from grader.submissions.inventory import Inventory
from grader.submissions.protected_cells import restore_protected_cells
from grader.submissions.selection import select_submission
from grader.submissions.submission import Submission
from grader.submissions.submitted_files import SubmittedFiles


def discover_class(
    config: GradingConfig, path: Path, output_directory: Path | None = None
) -> DiscoveredSubmissions:
    """Group the files under `path` by student, ignoring `output_directory`."""
    auxiliary = [Path(name).stem for name in config.assignment.auxiliary_files]
    return discover_submissions(
        path, [*config.assignment.provided, *auxiliary], output_directory=output_directory
    )


def load_submission(
    config: GradingConfig, submitted_files: SubmittedFiles, path: PurePosixPath | None = None
) -> Submission:
    """Select the notebook to grade, with the files that it needs.

    Args:
        config: The rubric and assignment. Its data files are added to the submission.
        submitted_files: One student's files.
        path: One of a submission's `alternatives`, to select instead.

    Returns:
        The submission.

    Raises:
        NotGradableError: No notebook or script can be read.
    """
    assignment = config.assignment
    submission = select_submission(
        submitted_files,
        provided=assignment.provided,
        auxiliary_files=assignment.auxiliary_files,
        classify_relevance=assignment.classify_relevance,
        has_success_claim=assignment.has_success_claim,
        selected_path=path,
    )
    return add_data_files(config, restore_protected_cells(submission, config.protected_cells))


def add_data_files(config: GradingConfig, submission: Submission) -> Submission:
    data_files = {submission.path.parent / path: data for path, data in config.data_files.items()}
    return replace(
        submission,
        files=submission.files | data_files,
        withheld_files=[path for path in submission.withheld_files if path not in data_files],
    )


def find_best_attempt_index(config: GradingConfig, attempts: Sequence[Attempt]) -> int:
    scores = [sum_points(_score_attempt(config, attempt, attempts[0])) for attempt in attempts]
    return scores.index(max(scores))


def _score_attempt(config: GradingConfig, attempt: Attempt, first: Attempt) -> list[CriterionScore]:
    measurements = attempt.assessment.measurements | first.unit_tests.measurements
    return score_criteria(config.rubric, measurements)


def build_result(
    config: GradingConfig, student: str, submission: Submission, attempts: Sequence[Attempt]
) -> GradingResult:
    """Score the attempts, and build the result from the best one.

    Args:
        config: The rubric and assignment.
        student: The student's name in the result.
        submission: The notebook that was run.
        attempts: At least one attempt, in order. The earliest wins a tie.

    Returns:
        A result with the status `graded` or `needs_review`.
    """
    best = attempts[find_best_attempt_index(config, attempts)]
    claims_success = config.assignment.has_success_claim(submission.notebook.saved_output)
    findings = [
        *best.assessment.findings,
        *_diagnose_unit_tests(attempts[0], best),
        *diagnose_attempts(attempts, best, claims_success),
        *diagnose_reference_match(config.rubric.assignment, submission),
        *diagnose_submitted_files(submission),
        *_diagnose_restored_cells(submission, best),
    ]
    criteria = _score_attempt(config, best, attempts[0])
    findings = apply_finality_rule(findings, criteria, best.errors, submission)
    return GradingResult(
        student=student,
        submission=str(submission.download_path or submission.path),
        status="needs_review" if any(finding.needs_review for finding in findings) else "graded",
        score=sum_points(criteria),
        max_score=sum(criterion.max_points for criterion in criteria),
        criteria=criteria,
        metrics={**best.assessment.metrics, "training_steps": best.training.steps},
        findings=sorted(findings, key=lambda finding: finding.minor),
        attempts=[
            AttemptResult(
                seed=attempt.seed,
                outcome=_classify_outcome(attempt),
                counted=attempt is best,
                score=sum_points(_score_attempt(config, attempt, attempts[0])),
                summary=attempt.assessment.summary,
                training_steps=attempt.training.steps,
                keras_path=_classify_keras_path(attempt.training),
                curve=attempt.training.curve,
            )
            for attempt in attempts
        ],
        assignment=config.rubric.assignment,
        title=config.rubric.title,
        keras_path=_classify_keras_path(best.training),
        errors=best.errors,
        tables=[*attempts[0].unit_tests.tables, *best.assessment.tables],
        figures=best.assessment.figures,
        reference_curve=config.reference_curve,
    )


def _diagnose_unit_tests(first: Attempt, best: Attempt) -> list[Finding]:
    if best is first or not first.unit_tests.may_depend_on_seed:
        return first.unit_tests.findings
    seed_finding = Finding(
        code="test-not-judged",
        message=f"A failed test read a variable after training on seed {first.seed}, but the "
        f"agent trained better on seed {best.seed}.",
        needs_review=True,
        staff_only=True,
    )
    return [*first.unit_tests.findings, seed_finding]


def _diagnose_restored_cells(submission: Submission, attempt: Attempt) -> list[Finding]:
    return [
        Finding(
            code="protected-cell-restored",
            message=f"Cell {number} is protected, and was edited or removed. The original ran.",
            advice="Put your own code in another cell.",
            cell=number,
            # The replaced cell may have held code that the rest of the notebook needs.
            needs_review=find_deductible_error(attempt.errors) is not None,
        )
        for number in submission.restored_cells
    ]


def build_ungraded_result(
    config: GradingConfig,
    submitted_files: SubmittedFiles,
    submission: Submission | None,
    status: Status,
    message: str,
) -> GradingResult:
    file = submission or (submitted_files.entries[0] if len(submitted_files.entries) == 1 else None)
    criteria = score_criteria(config.rubric, {})
    code = status.replace("_", "-")
    return GradingResult(
        student=submitted_files.student,
        submission=str(file.download_path or file.path) if file else None,
        status=status,
        score=None,
        max_score=sum(criterion.max_points for criterion in criteria),
        criteria=criteria,
        findings=[Finding(code=code, message=message, staff_only=status == "grader_error")],
        assignment=config.rubric.assignment,
        title=config.rubric.title,
    )


def assess_lateness(
    config: GradingConfig,
    submitted_files: SubmittedFiles,
    submission: Submission | None,
    inventory: Inventory,
) -> Lateness:
    essays = [e.upload for e in inventory.essays.values() if e.suffix in ESSAY_DOCUMENT_SUFFIXES]
    uploads = [submission.upload] if submission else [e.upload for e in submitted_files.entries]
    latest = max(uploads, key=lambda upload: upload.rank, default=Upload())
    max_score = sum(criterion.points for criterion in config.rubric.criteria.values())
    return compute_lateness(config.rubric.late, submitted_files, latest, essays, max_score)


def add_submission_metadata(
    config: GradingConfig,
    result: GradingResult,
    submitted_files: SubmittedFiles,
    submission: Submission | None,
    inventory: Inventory,
) -> GradingResult:
    """Add the LMS identity, the file inventory and the late penalty to `result`."""
    lateness = assess_lateness(config, submitted_files, submission, inventory)
    finding = Finding(
        code="lateness-unclear", message=lateness.review_reason, needs_review=True, staff_only=True
    )
    return result.model_copy(
        update={
            "sender": submitted_files.sender,
            "work": submitted_files.compute_digest(),
            "files": inventory.files,
            "attachments": list(inventory.essays),
            "findings": [*result.findings, finding] if lateness.review_reason else result.findings,
            "lateness": lateness.explanation,
            "automatic_late_penalty": lateness.penalty,
        }
    )


def _classify_outcome(attempt: Attempt) -> Outcome:
    if attempt.assessment.succeeded:
        return "succeeded"
    if attempt.training.budget_stop_count:
        return "stopped-at-budget"
    if find_deductible_error(attempt.errors):
        return "error"
    return "fell-short" if attempt.assessment.trained else "not-trained"


def _classify_keras_path(training: TrainingRecord) -> KerasPath:
    if not training.fast_updates:
        return "plain" if training.plain_updates else "none"
    return "mixed" if training.plain_updates or training.fallbacks else "fast"
