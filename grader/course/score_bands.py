"""The rule that sets score bands between a baseline and the reference solution's scores."""

from collections.abc import Sequence
from decimal import ROUND_FLOOR, Decimal
from statistics import fmean, median
from typing import NamedTuple

from grader.evaluation.statistics import compute_prediction_margin

_CONFIDENCE = 0.99
_MIN_RELATIVE_MARGIN = 0.05
# As fractions of the distance from the baseline to the reference, and to the top band.
_MIN_TOP_BAND_FRACTION = 0.5
_MIN_LOWER_BAND_FRACTION = 0.25


class ScoreBand(NamedTuple):
    at_least: float
    share: float


def compute_bands(
    shares: Sequence[float], scores: Sequence[float], baseline: float, min_margin: float = 0
) -> tuple[ScoreBand, ...]:
    """Return a band for each share, in descending order.

    Args:
        shares: Each band's fraction of the points.
        scores: The mean score of each run of the reference.
        baseline: The score of an agent that has learned nothing.
        min_margin: A lower bound on the reference's variation, if `scores` are too few to show it.

    Returns:
        No band if the median of `scores` does not exceed `baseline`.
    """
    if not scores or (gap := median(scores) - baseline) <= 0:
        return ()
    # A run that learned little is a case for a retry, and must not lower the threshold.
    min_threshold = baseline + _MIN_TOP_BAND_FRACTION * gap
    learned = [score for score in scores if score >= min_threshold]
    mean = fmean(learned)
    min_margin = max(min_margin, _MIN_RELATIVE_MARGIN * min(gap, abs(mean) or gap))
    margin = max(min_margin, compute_prediction_margin(learned, _CONFIDENCE), mean - min(learned))
    top = max(min_threshold, mean - margin)
    top_share = max(shares) or 1
    bands = []
    for share in shares:
        fraction = (1 - _MIN_LOWER_BAND_FRACTION) * (1 - share / top_share)
        threshold = top - fraction * (top - baseline)
        # Rounding moves a threshold by a small part of its distance to either end.
        precision = min(threshold - baseline, mean - threshold) / 4
        bands.append(ScoreBand(round_decimal(threshold, precision, ROUND_FLOOR), share))
    return tuple(sorted(bands, reverse=True))


def round_decimal(value: float, precision: float, rounding: str) -> float:
    """Round to a multiple of the largest power of ten that does not exceed `precision`."""
    unit = Decimal(1).scaleb(Decimal(str(precision)).adjusted())
    return float((Decimal(str(value)) / unit).to_integral_value(rounding) * unit)
