"""Decide whether a learning curve is still rising."""

import math
from statistics import fmean, variance

from grader.models.run_record import CurvePoint

_MIN_WIN_RATE_GAIN = 0.1
_MIN_STANDARD_ERRORS = 2


def is_still_improving(curve: list[CurvePoint]) -> bool:
    """Whether the last third of training is clearly better than both earlier thirds.

    The measure is the win rate where any episode was won, and otherwise the reward.
    """
    size = len(curve) // 3
    if not size:
        return False
    *earlier, last = curve[:size], curve[size:-size], curve[-size:]
    if any(point.win_rate for point in curve):
        # Relative to the loss rate, because gains shrink as the win rate approaches 1.
        best_rate = max(map(_compute_win_rate, earlier))
        min_gain = max(0.01, min(_MIN_WIN_RATE_GAIN, (1 - best_rate) / 3))
        return _compute_win_rate(last) - best_rate > min_gain
    return size > 1 and all(_has_higher_reward(last, part) for part in earlier)


def _compute_win_rate(points: list[CurvePoint]) -> float:
    return sum(p.win_rate * p.games for p in points) / max(1, sum(p.games for p in points))


def _has_higher_reward(later: list[CurvePoint], earlier: list[CurvePoint]) -> bool:
    first, second = ([point.mean_reward for point in part] for part in (earlier, later))
    standard_error = math.sqrt(variance(first) / len(first) + variance(second) / len(second))
    return fmean(second) - fmean(first) > _MIN_STANDARD_ERRORS * standard_error
