"""The criterion evaluator, and the criteria that several assignments share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from grader.evaluation.comments import count_own_comments
from grader.models.assessment import Assessment, Basis, Finding, Measurement
from grader.models.run_record import CellError
from grader.models.text import format_count
from grader.submissions.submission import Relevance, Submission


@dataclass(frozen=True)
class Check:
    """One pass-or-fail part of a criterion, with the evidence to show in either case."""

    passed: bool
    pass_evidence: str
    fail_evidence: str
    # Reported if the check fails.
    finding: Finding | None = None


@dataclass(frozen=True)
class CriterionEvaluator:
    """Derives a criterion's measurement and findings from the same checks, so that they agree.

    Attributes:
        checks: Each earns an equal fraction of the criterion.
        prerequisite: If this fails, the criterion earns nothing and `checks` are not reported.
        basis: Where the evidence for the checks comes from.
    """

    checks: Sequence[Check]
    prerequisite: Check | None = None
    basis: Basis = "observed"

    def measure(self) -> Measurement:
        """Return the fraction of checks that passed, with the evidence for each."""
        checks = self._get_applicable_checks()
        evidence = " ".join(c.pass_evidence if c.passed else c.fail_evidence for c in checks)
        fraction = sum(check.passed for check in checks) / len(checks)
        return Measurement(fraction=fraction, evidence=evidence, basis=self.basis)

    def diagnose(self) -> list[Finding]:
        """Return the findings of the checks that failed."""
        return [c.finding for c in self._get_applicable_checks() if c.finding and not c.passed]

    def _get_applicable_checks(self) -> Sequence[Check]:
        if self.prerequisite and not self.prerequisite.passed:
            return [self.prerequisite]
        return self.checks


def require_attempt(assessment: Assessment, submission: Submission) -> Assessment:
    """Withhold the points for error-free code and comments from work that attempts nothing."""
    if submission.relevance is Relevance.SOLUTION or assessment.shows_attempt:
        return assessment
    update = {"fraction": 0, "evidence": "These points need an attempt at the task."}
    measurements = {
        name: measurement.model_copy(update=update)
        for name, measurement in assessment.measurements.items()
        if name in ("runs-without-error", "comments") and measurement.fraction
    }
    return assessment.model_copy(update={"measurements": assessment.measurements | measurements})


def has_deductible_error(errors: list[CellError]) -> bool:
    return any(error.is_deductible for error in errors)


def measure_error_free_run(submission: Submission, errors: list[CellError]) -> Measurement:
    """Measure `runs-without-error`: the notebook has code, and no cell failed by its own fault."""
    cell_count = len(submission.notebook.code_cells)
    failures = [error for error in errors if error.is_deductible]
    if failures:
        first, *later = failures
        evidence = f"Cell {first.cell} failed with {first.name}"
        evidence += f", and {len(later)} more failed after it." if later else "."
    elif errors:
        evidence = "No cell failed through a fault of the notebook's."
    elif cell_count:
        evidence = f"{format_count(cell_count, 'code cell')} ran without an error."
    else:
        evidence = "No code ran."
    passed = cell_count > 0 and not failures
    return Measurement(fraction=passed, evidence=evidence, basis="observed")


def measure_comments(
    submission: Submission, starter_hashes: Collection[str], required_count: int
) -> Measurement:
    """Measure `comments`: the student's own comment lines, as a fraction of `required_count`."""
    sources = [cell.source for cell in submission.notebook.code_cells]
    count = count_own_comments([*sources, *submission.modules.values()], starter_hashes)
    evidence = f"{format_count(count, 'comment line')} of your own, beyond the starter's."
    if count < required_count:
        evidence += f" {required_count} earn all the points."
    return Measurement(fraction=min(1, count / required_count), evidence=evidence, basis="read")
