"""Convert measurements to points."""

import math
from functools import partial

from grader.config.rubric import Criterion, Rubric
from grader.models.assessment import Measurement
from grader.models.result import CriterionScore


def compute_points(criterion: Criterion, fraction: float) -> float:
    if fraction >= 1:
        return criterion.points
    scale = criterion.points if criterion.partial_points is None else criterion.partial_points
    # Rounding must never raise a partial result to full points.
    return min(round(scale * fraction, 2), math.ceil(criterion.points * 100 - 1) / 100)


def score_criteria(rubric: Rubric, measurements: dict[str, Measurement]) -> list[CriterionScore]:
    """Score each criterion that carries points. Manual and unmeasured ones get None."""
    return [
        _score_criterion(name, criterion, measurements.get(name))
        for name, criterion in rubric.criteria.items()
        if criterion.points
    ]


def _score_criterion(
    name: str, criterion: Criterion, measured: Measurement | None
) -> CriterionScore:
    create_score = partial(
        CriterionScore, id=name, max_points=criterion.points, title=criterion.title or name
    )
    if criterion.manual:
        levels = {k: round(criterion.points * p / 100, 2) for k, p in criterion.levels.items()}
        return create_score(points=None, basis="manual", levels=levels)
    if measured is None:
        return create_score(points=None)
    points = compute_points(criterion, measured.fraction)
    interval = tuple(compute_points(criterion, bound) for bound in measured.elsewhere or ())
    return create_score(
        points=points,
        automatic=points,
        elsewhere=interval or None,
        evidence=measured.evidence,
        basis=measured.basis,
    )


def sum_points(scores: list[CriterionScore]) -> float:
    return round(sum(score.points or 0 for score in scores), 2)
