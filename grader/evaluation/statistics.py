"""Sample means, failure rates and their confidence intervals."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

_Z_95 = 1.96


@dataclass(frozen=True)
class MeanEstimate:
    mean: float
    # Half the width of the 95% confidence interval.
    margin: float

    @classmethod
    def from_samples(cls, samples: Sequence[float]) -> MeanEstimate:
        deviation = statistics.stdev(samples) if len(samples) > 1 else 0.0
        return cls(statistics.fmean(samples), _Z_95 * deviation / math.sqrt(len(samples)))

    def predict_range(self, to_fraction: Callable[[float], float]) -> tuple[float, float]:
        """Apply `to_fraction` to the 95% prediction interval of the mean on other seeds."""
        # Both this mean and the other are uncertain.
        margin = math.sqrt(2) * self.margin
        return to_fraction(self.mean - margin), to_fraction(self.mean + margin)

    def __str__(self) -> str:
        return f"{self.mean:,.1f} ± {self.margin:,.1f}"


@dataclass(frozen=True)
class RateEstimate:
    rate: float
    # The bounds of the 95% confidence interval.
    lower: float
    upper: float

    def __str__(self) -> str:
        rate, lower, upper = (f"{100 * p:.3g}%" for p in (self.rate, self.lower, self.upper))
        return f"{rate} ({lower} to {upper})"


def estimate_false_failure_rate(
    failure_counts: Sequence[int], seed_count: int, attempt_count: int
) -> RateEstimate:
    """Estimate the probability that a correct notebook fails all of its independent attempts.

    Args:
        failure_counts: For each notebook, the number of seeds on which it failed.
        seed_count: The number of seeds that each notebook ran on.
        attempt_count: The number of attempts that a submission gets.

    Returns:
        The mean over the notebooks. The interval is bootstrapped over notebooks and seeds. For
        one notebook, or without variation, it is Clopper-Pearson: a bootstrap would have no width
        when no run failed.
    """
    rates = np.array(failure_counts) / seed_count
    if len(rates) == 1 or rates.mean() in (0, 1):
        # Deferred, because it is slow to import and grading does not need it.
        from scipy.stats import binomtest

        interval = binomtest(sum(failure_counts), seed_count * len(rates)).proportion_ci()
        lower, upper = interval.low**attempt_count, interval.high**attempt_count
    else:
        rng = np.random.default_rng(0)
        resampled = rng.binomial(seed_count, rng.choice(rates, (10_000, len(rates)))) / seed_count
        lower, upper = np.quantile((resampled**attempt_count).mean(axis=1), [0.025, 0.975])
    return RateEstimate(float((rates**attempt_count).mean()), float(lower), float(upper))


def compute_prediction_margin(samples: Sequence[float], confidence: float) -> float:
    """Return the one-sided margin around the mean for one more sample, by Student's t."""
    from scipy.stats import t

    if (count := len(samples)) < 2:
        return 0.0
    deviation = statistics.stdev(samples) * math.sqrt(1 + 1 / count)
    return float(t.ppf(confidence, count - 1)) * deviation
