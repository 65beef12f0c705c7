"""The rule for a final grade: the student's work demonstrably caused each lost point."""

import re
from collections.abc import Iterator

from grader.models.assessment import Finding
from grader.models.result import CriterionScore
from grader.models.run_record import CellError, find_deductible_error
from grader.submissions.submission import Submission

# The code itself shows these, in any environment.
_SELF_EVIDENT_ERRORS = {
    "SyntaxError",
    "IndentationError",
    "TabError",
    "NameError",
    "UnboundLocalError",
    "FileNotFoundError",
}
_FORMAT_STRING_ERROR = re.compile(r"unsupported format character|incomplete format")
# An unreadable later upload may hold other work for a marker.
_ALWAYS_REVIEWED_CODES = {"files-passed-over"}


def has_lost_points(criteria: list[CriterionScore]) -> bool:
    return any(c.basis != "manual" and c.points != c.max_points for c in criteria)


def apply_finality_rule(
    findings: list[Finding],
    criteria: list[CriterionScore],
    errors: list[CellError],
    submission: Submission,
) -> list[Finding]:
    """Return the findings with `needs_review` set exactly where the grade may be wrong.

    Args:
        findings: The findings of the counted attempt.
        criteria: Its points.
        errors: Its cell errors.
        submission: The notebook, whose saved output shows how it ran for the student.
    """
    if has_lost_points(criteria):
        return [*findings, *_diagnose_unattributed_error(errors, submission)]
    # With no point lost, only a suspicion, which is hidden from the student, can change the grade.
    return [
        finding
        if finding.staff_only or finding.code in _ALWAYS_REVIEWED_CODES or not finding.needs_review
        else finding.model_copy(update={"needs_review": False, "minor": True})
        for finding in findings
    ]


def _diagnose_unattributed_error(
    errors: list[CellError], submission: Submission
) -> Iterator[Finding]:
    """An error may come from an incompatibility that nobody has met yet."""
    error = find_deductible_error(errors)
    if error is None or error.cause not in ("student", "library"):
        return
    cells = dict(enumerate(submission.notebook.code_cells, start=1))
    saved_output = cells[error.cell].saved_output if error.cell in cells else ""
    if "Traceback" in saved_output and error.name in saved_output:
        return
    is_self_evident = error.name in _SELF_EVIDENT_ERRORS or _FORMAT_STRING_ERROR.match(
        error.message
    )
    if error.cause == "library" and error.name != "FileNotFoundError":
        evidence = "inside a library, and another release of it may accept this code"
    elif saved_output.strip() and "Traceback" not in saved_output and not is_self_evident:
        evidence = "here, but its saved output shows no error"
    else:
        return
    yield Finding(
        code="library-difference",
        message=f"Cell {error.cell} failed with {error.name} {evidence}.",
        cell=error.cell,
        needs_review=True,
    )
