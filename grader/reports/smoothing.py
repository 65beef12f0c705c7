"""Smooth a learning curve for display."""

import math
from collections.abc import Sequence
from statistics import fmean

from grader.models.run_record import CurvePoint

_MAX_RADIUS = 3
_POINTS_PER_RADIUS = 12
# The sandbox reports the values, and the variance of a diverged return must not overflow.
_MAX_MAGNITUDE = 1e100


def smooth_curve(curve: Sequence[CurvePoint]) -> list[CurvePoint]:
    """Return a centred moving average with triangular weights. A short curve keeps its values."""
    radius = min(_MAX_RADIUS, len(curve) // _POINTS_PER_RADIUS)
    smoothed = []
    for index, point in enumerate(curve):
        indices = range(max(0, index - radius), min(len(curve), index + radius + 1))
        weights = [radius + 1 - abs(index - other) for other in indices]
        smoothed.append(_average_window(point, [curve[other] for other in indices], weights))
    return smoothed


def _average_window(centre: CurvePoint, window: list[CurvePoint], weights: list[int]) -> CurvePoint:
    def compute_mean(values: Sequence[float | None]) -> float:
        known = [(v, weight) for v, weight in zip(values, weights, strict=True) if v is not None]
        return fmean([_clamp_magnitude(v) for v, _ in known], [weight for _, weight in known])

    deviation = exploration_rate = None
    if centre.reward_deviation is not None:
        # Differences between the points' means are left out: they are mostly the trend.
        deviations = [point.reward_deviation for point in window]
        variances = [None if d is None else _clamp_magnitude(d * d) for d in deviations]
        deviation = math.sqrt(compute_mean(variances))
    if centre.exploration_rate is not None:
        exploration_rate = compute_mean([point.exploration_rate for point in window])
    return CurvePoint(
        step=int(_clamp_magnitude(centre.step)),
        games=centre.games,
        win_rate=compute_mean([point.win_rate for point in window]),
        mean_reward=compute_mean([point.mean_reward for point in window]),
        reward_deviation=deviation,
        exploration_rate=exploration_rate,
    )


def _clamp_magnitude(value: float) -> float:
    return min(_MAX_MAGNITUDE, max(-_MAX_MAGNITUDE, value))
