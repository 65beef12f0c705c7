"""Axes with round, distinct and short tick labels."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal

_MAX_INTERVAL_COUNT = 5
# A narrower range is widened, so that noise does not look like progress.
_MIN_RELATIVE_SPAN = Decimal("0.1")
_SUFFIXES = {0: "", 3: "k", 6: "M", 9: "G"}


@dataclass(frozen=True)
class Axis:
    # Decimal, because a float tick can overflow, or print as 0.30000000000000004.
    ticks: list[Decimal]
    labels: list[str]

    def normalize_value(self, value: float | Decimal) -> float:
        """Map the first tick to 0, and the last to 1."""
        return float((Decimal(str(value)) - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]))


PERCENT_AXIS = Axis([Decimal(0), Decimal("0.5"), Decimal(1)], ["0%", "50%", "100%"])


def compute_axis(values: Iterable[float]) -> Axis:
    """Cover finite `values` with ticks at multiples of 1, 2 or 5 times a power of ten."""
    decimals = [Decimal(str(value)) for value in values]
    low, high = min(decimals, default=Decimal(0)), max(decimals, default=Decimal(0))
    if low == high == 0:
        low, high = Decimal(-1), Decimal(1)
    padding = max(Decimal(0), max(-low, high) * _MIN_RELATIVE_SPAN - (high - low)) / 2
    low, high = low - padding, high + padding
    exponent = ((high - low) / _MAX_INTERVAL_COUNT).adjusted()
    for multiple in (1, 2, 5, 10, 20):
        step = Decimal(multiple).scaleb(exponent)
        first, last = math.floor(low / step), math.ceil(high / step)
        if last - first <= _MAX_INTERVAL_COUNT:
            break
    ticks = [index * step for index in range(first, last + 1)]
    return Axis(ticks, _format_ticks(ticks))


def _format_ticks(ticks: list[Decimal]) -> list[str]:
    """Give all labels the same suffix or exponent."""
    magnitude = max(map(abs, ticks)).adjusted()
    exponent = 0 if -3 <= magnitude <= 3 else magnitude // 3 * 3
    if exponent not in _SUFFIXES:
        exponent = magnitude
    suffix = _SUFFIXES.get(exponent, f"e{exponent}")
    return [f"{tick.scaleb(-exponent).normalize():,f}{suffix}" if tick else "0" for tick in ticks]
