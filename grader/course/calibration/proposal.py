"""The rules that turn measured runs into a budget, score bands and an attempt count."""

import math
from collections.abc import Sequence
from decimal import ROUND_CEILING
from typing import NamedTuple

from grader.course.calibration.trials import Trial
from grader.course.score_bands import ScoreBand, compute_bands, round_decimal
from grader.evaluation.statistics import MeanEstimate
from grader.models.learning_curve import is_still_improving

MAX_FALSE_FAILURE_RATE = 0.01
_MAX_ATTEMPTS = 10
# Correct student code can train more slowly than the reference.
_BUDGET_HEADROOM = 3


class Proposal[Value](NamedTuple):
    value: Value
    # The measurements that justify the value.
    reason: str


def compute_larger_budget(trial: Trial) -> int | None:
    """Return twice the longest run, if the budget stopped one that failed or was improving."""
    is_limiting = any(
        not run.assessment.succeeded or is_still_improving(run.training.curve)
        for run in trial.runs
        if run.training.budget_stop_count
    )
    longest = max(trial.settings.budget_steps, *(run.training.steps for run in trial.runs))
    return _round_budget(2 * longest) if is_limiting else None


def has_improved(trial: Trial, previous: Trial) -> bool:
    """Whether `trial` has fewer failures, or a significantly higher score where bands apply."""
    if trial.failure_count < previous.failure_count:
        return True
    if not (trial.settings.bands and trial.scores and previous.scores):
        return False
    after, before = map(MeanEstimate.from_samples, (trial.scores, previous.scores))
    return after.mean - before.mean > math.hypot(after.margin, before.margin)


def propose_budget(trial: Trial) -> Proposal[int]:
    """Scale the longest run if every run that counts ended by itself, or keep the budget."""
    budget = trial.settings.budget_steps
    # With bands, success depends on a threshold that is itself being calibrated.
    runs = trial.runs if trial.settings.bands else trial.successes
    if stop_count := sum(bool(run.training.budget_stop_count) for run in runs):
        return Proposal(
            budget,
            f"A budget of {budget:,} steps stopped {stop_count} of {len(trial.runs)} runs, so "
            "their lengths do not justify a smaller one.",
        )
    longest = max(run.training.steps for run in runs)
    return Proposal(
        _round_budget(_BUDGET_HEADROOM * max(1, longest)),
        f"The longest of {len(runs)} completed runs took {longest:,} steps. The budget is "
        f"{_BUDGET_HEADROOM} times that, for slower student code.",
    )


def compute_baseline_score(
    random_scores: Sequence[float], untrained_scores: Sequence[float]
) -> float:
    """Return the best untrained score, or the random agent's 95% upper bound if that is higher."""
    _, bound = MeanEstimate.from_samples(random_scores).predict_range(lambda score: score)
    # Untrained scores are too skewed for an interval, so the bands keep a distance instead.
    return max([bound, *untrained_scores])


def propose_bands(
    bands: Sequence[ScoreBand], scores: Sequence[float], baseline: float
) -> Proposal[tuple[ScoreBand, ...]] | None:
    """Keep each band's share, and move its threshold between `baseline` and the reference.

    Returns:
        None if the median of `scores` does not exceed `baseline`.
    """
    if not (proposed := compute_bands([band.share for band in bands], scores, baseline)):
        return None
    return Proposal(
        proposed,
        f"The reference scored {min(scores):,.4g} to {max(scores):,.4g}. Every band is above "
        f"{baseline:,.4g}, the best score of a random or untrained agent.",
    )


def propose_attempts(trial: Trial) -> Proposal[int]:
    """Return the fewest attempts whose interval excludes a rate above the target."""
    evidence = f"{trial.failure_count} of {len(trial.runs)} runs failed."
    target = f"the false-failure rate's 95% interval below {MAX_FALSE_FAILURE_RATE:.0%}"
    # Without a failure, a wide interval shows only that the seeds were few.
    max_count = max(trial.settings.attempts, _MAX_ATTEMPTS if trial.failure_count else 1)
    for count in range(1, max_count + 1):
        if trial.estimate_failure_rate(count).upper <= MAX_FALSE_FAILURE_RATE:
            return Proposal(count, f"{evidence} This is the lowest count that keeps {target}.")
    remedy = "more --seeds, or a more reliable reference" if trial.failure_count else "more --seeds"
    return Proposal(max_count, f"{evidence} This count does not keep {target}. Use {remedy}.")


def _round_budget(steps: int) -> int:
    """Round up to two significant digits."""
    return int(round_decimal(steps, max(1, steps / 10), ROUND_CEILING))
