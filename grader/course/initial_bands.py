"""Propose a gym-task rubric's first score bands, from a baseline and one run of the reference."""

import math
from dataclasses import dataclass
from decimal import ROUND_FLOOR
from statistics import fmean, stdev

import numpy as np
from gymnasium import spaces

from grader.course.score_bands import ScoreBand, compute_bands, round_decimal
from grader.evaluation import rollouts

_MAX_CONSTANT_POLICIES = 6
_SHARES = (1.0, 0.7, 0.3)
_MIN_STANDARD_ERRORS = 3
_MARGIN_STANDARD_ERRORS = 2
# Of the distance from the baseline to the reference.
_MARGIN_FRACTION = 0.15


@dataclass(frozen=True)
class Baseline:
    mean: float
    standard_error: float

    def is_beaten_by(self, score: float) -> bool:
        return score > self.mean + _MIN_STANDARD_ERRORS * self.standard_error


def measure_baseline(env: rollouts.Environment, episode_count: int, max_steps: int) -> Baseline:
    """Score the best policy that needs no learning: random, or one constant action."""

    def create_constant_policy(action: object) -> rollouts.Policy:
        return lambda _time_step: action

    def measure_policy(policy: rollouts.Policy) -> Baseline:
        scores = [
            rollouts.run_episode(env, policy, seed, max_steps=max_steps).score
            for seed in range(episode_count)
        ]
        return Baseline(fmean(scores), stdev(scores) / math.sqrt(episode_count))

    policies, space = [rollouts.create_random_policy(env)], env.action_space
    if isinstance(space, spaces.Discrete):
        actions = range(space.start, space.start + min(int(space.n), _MAX_CONSTANT_POLICIES))
        policies += map(create_constant_policy, actions)
    elif isinstance(space, spaces.Box):
        policies.append(
            create_constant_policy(np.zeros_like(space.low).clip(space.low, space.high))
        )
    return max(map(measure_policy, policies), key=lambda baseline: baseline.mean)


def propose_initial_bands(baseline: Baseline, reference_score: float) -> tuple[ScoreBand, ...]:
    """Return descending bands, all of which `reference_score` reaches."""
    if not baseline.is_beaten_by(reference_score):
        margin = max(_MIN_STANDARD_ERRORS * baseline.standard_error, 0.01)
        return (ScoreBand(round_decimal(reference_score - margin, margin / 10, ROUND_FLOOR), 1.0),)
    # One run does not show the reference's noise, so it is taken to be at least the baseline's.
    min_margin = max(
        _MARGIN_STANDARD_ERRORS * baseline.standard_error,
        _MARGIN_FRACTION * (reference_score - baseline.mean),
    )
    return compute_bands(_SHARES, [reference_score], baseline.mean, min_margin)
