"""Decide which findings and criteria a student should still act on, after staff's marks."""

from grader.models.assessment import Finding
from grader.models.result import CriterionScore, GradingResult

_ERROR_CODES = {"cell-error", "runs-out-of-order", "missing-file", "unknown-import"}
_UNIT_TEST_CODES = {"test-failed", "hidden-tests-failed"}
# The criteria that measure the very thing that a finding reports.
_CRITERIA_BY_CODE = {
    "no-replay": {"deep-q-learning", "experience-replay"},
    "no-target-network": {"deep-q-learning", "target-network"},
    "never-explores": {"deep-q-learning", "exploration"},
    "never-trains": {"deep-q-learning", "learning", "training"},
    "wrong-update": {"update"},
    "wrong-policy": {"policy"},
} | {code: {"runs-without-error"} for code in _ERROR_CODES}


def has_restored_points(result: GradingResult) -> bool:
    return any(map(_is_restored, result.criteria)) or _compute_score_increase(result) > 0


def is_finding_current(finding: Finding, result: GradingResult) -> bool:
    """Whether `finding` explains lost points that staff cannot have restored."""
    if not has_restored_points(result):
        return True
    criteria = _list_explained_criteria(finding, result)
    # A final score does not say which criteria it restores.
    return sum(map(_compute_remaining_loss, criteria)) > _compute_score_increase(result)


def find_weakest_criterion(result: GradingResult) -> CriterionScore | None:
    """Return the criterion that lost the most points, among those whose evidence says why."""
    if _compute_score_increase(result):
        return None
    unmet = [
        criterion
        for criterion in result.unmet_criteria
        # The evidence of a criterion that staff lowered from full points describes a success.
        if criterion.evidence and criterion.automatic != criterion.max_points
        if not _is_restored(criterion)
    ]
    return max(unmet, key=lambda c: c.max_points - (c.points or 0), default=None)


def _list_explained_criteria(finding: Finding, result: GradingResult) -> list[CriterionScore]:
    """Return the criteria whose automatic deductions `finding` accounts for."""
    deducted = [c for c in result.criteria if c.automatic not in (None, c.max_points)]
    # An earlier release did not record the criterion of a unit test.
    if finding.criterion or finding.code in _UNIT_TEST_CODES:
        return [criterion for criterion in deducted if criterion.id == finding.criterion]
    own = [c for c in deducted if c.id in _CRITERIA_BY_CODE.get(finding.code, ())]
    test_ids = {other.criterion for other in result.findings}
    agent_scores = [c for c in deducted if c.basis == "verified" and c.id not in test_ids]
    if finding.code in _ERROR_CODES and any(
        attempt.counted and attempt.outcome == "error" for attempt in result.attempts
    ):
        return [*own, *agent_scores]
    return own or agent_scores or deducted


def _compute_remaining_loss(criterion: CriterionScore) -> float:
    return criterion.max_points - max(criterion.points or 0, criterion.automatic or 0)


def _compute_score_increase(result: GradingResult) -> float:
    return max(0, round((result.score or 0) - result.criteria_total, 2)) * result.score_was_set


def _is_restored(criterion: CriterionScore) -> bool:
    return criterion.automatic is not None and (criterion.points or 0) > criterion.automatic
