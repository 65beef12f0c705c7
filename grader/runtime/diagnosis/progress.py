"""Diagnose training from the returns of its episodes."""

import math
from statistics import fmean

import numpy as np

_BLOCK_COUNT, _MIN_BLOCK_SIZE = 12, 10
# The peak is the best of many noisy blocks, so it needs a wider margin than one comparison does.
_COLLAPSE_STANDARD_ERRORS, _RISE_STANDARD_ERRORS = 4.5, 2.5
# Very low early returns inflate the gain, so a loss far outside the peak's spread needs less of it.
_MIN_LOST_FRACTION, _MIN_LOST_DEVIATIONS = 0.5, 3
_MIN_RECENT_GAIN_FRACTION = 0.1


def describe_collapse(returns: list[float]) -> str | None:
    """Describe a return that rose, and then lost much of its gain."""
    size = len(returns) // _BLOCK_COUNT
    if size < _MIN_BLOCK_SIZE:
        return None
    peak_start = max(range(0, len(returns) - size, size), key=lambda i: sum(returns[i : i + size]))
    first, peak, last = returns[:size], returns[peak_start : peak_start + size], returns[-size:]
    if not all(_is_higher(peak, other, _COLLAPSE_STANDARD_ERRORS) for other in (first, last)):
        return None
    loss, gain = fmean(peak) - fmean(last), fmean(peak) - fmean(first)
    is_outside_spread = loss > _MIN_LOST_DEVIATIONS * np.std(peak)
    if gain <= 0 or loss < gain * (
        _MIN_LOST_FRACTION / 5 if is_outside_spread else _MIN_LOST_FRACTION
    ):
        return None
    return (
        f"The mean return rose from {fmean(first):.3g} to {fmean(peak):.3g} by episode "
        f"{peak_start + size:,}, and fell to {fmean(last):.3g} in the last {size:,} episodes."
    )


def describe_unfinished_rise(returns: list[float]) -> str | None:
    """Describe a return that was still rising in the last third of training."""
    size = len(returns) // 3
    if size < _MIN_BLOCK_SIZE:
        return None
    first, middle, last = returns[:size], returns[size:-size], returns[-size:]
    gain = fmean(last) - fmean(middle)
    is_large = gain >= _MIN_RECENT_GAIN_FRACTION * (fmean(last) - fmean(first)) > 0
    if not (
        is_large and _is_higher(last, middle, 1) and _is_higher(last, first, _RISE_STANDARD_ERRORS)
    ):
        return None
    return (
        f"Training ended after {len(returns) + 1:,} episodes, while the mean return was still "
        f"rising: from {fmean(middle):.3g} in the middle third to {fmean(last):.3g} in the last."
    )


def _is_higher(first: list[float], second: list[float], standard_errors: float) -> bool:
    """Compare ranks, because a few very bad episodes dominate the variance of returns."""
    ordered = np.sort(first + second)
    upper, lower = (
        np.searchsorted(ordered, part, "left") + np.searchsorted(ordered, part, "right")
        for part in (first, second)
    )
    error = math.sqrt(np.var([*upper, *lower]) * (1 / len(first) + 1 / len(second)))
    return bool(upper.mean() - lower.mean() > standard_errors * error)
