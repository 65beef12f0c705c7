"""Measure how often a learner explored, and diagnose too little or too much of it."""

import math
from typing import NamedTuple

from grader.runtime.diagnosis.run_sampler import RunSampler, TableSample

# Among 4 actions, an epsilon of 0.02 gives a non-greedy one in this many steps 99.7% of the time.
_MIN_GREEDY_SAMPLES = 400
_EARLY_SAMPLE_COUNT, _MIN_EARLY_WEIGHT = 100, 15
_MIN_WEIGHT = 40
_HIGH_RATE, _RANDOM_RATE, _MIN_RATE_CHANGE = 0.45, 0.85, 0.15


class ActionSample(NamedTuple):
    training_step: int
    is_non_greedy: bool
    # The probability that a uniformly random action would be non-greedy.
    weight: float
    # Whether the action is the first of the highest-valued ones, as `argmax` returns.
    is_argmax: bool


def list_table_actions(tables: list[list[TableSample]]) -> list[ActionSample]:
    """Compare each action with the sum of `tables`, which Double Q-learning has two of."""
    actions = []
    if len({len(samples) for samples in tables}) > 1:
        return []
    for samples in zip(*tables, strict=True):
        sample = samples[0]
        row = [sum(values) for values in zip(*(s.row for s in samples), strict=True)]
        if math.isnan(sum(row)):
            continue
        best = max(row)
        is_non_greedy = row[sample.action] < best
        weight = 1 - row.count(best) / len(row)
        if sample.follows_own_update and weight:
            continue
        is_argmax = sample.action == row.index(best)
        actions.append(ActionSample(sample.step.training_step, is_non_greedy, weight, is_argmax))
    return actions


def list_network_actions(run: RunSampler) -> list[ActionSample]:
    weight = 1 - 1 / run.action_count
    return [
        ActionSample(s.training_step, s.is_non_greedy, weight, not s.is_non_greedy)
        for s in run.network_samples
    ]


def has_epsilon_branch(run: RunSampler) -> bool:
    """Whether exploring skips the network. A policy that is sampled from has no epsilon."""
    consulted = [s.was_consulted for s in run.network_samples if s.is_non_greedy]
    return sum(consulted) <= len(consulted) / 2


def estimate_rate(actions: list[ActionSample], min_weight: float = _MIN_WEIGHT) -> float | None:
    """Return the epsilon that would give these actions, or None if they are too few."""
    weight = sum(action.weight for action in actions)
    return min(1, sum(a.is_non_greedy for a in actions) / weight) if weight >= min_weight else None


def describe_no_exploration(actions: list[ActionSample]) -> str | None:
    if len(actions) < _MIN_GREEDY_SAMPLES or any(action.is_non_greedy for action in actions):
        return None
    # While all values are tied, a random action is a greedy one too.
    early_rate = estimate_rate(actions[:_EARLY_SAMPLE_COUNT], _MIN_EARLY_WEIGHT)
    if early_rate is None and not all(action.is_argmax for action in actions):
        return None
    return (
        f"All {len(actions):,} actions that were sampled, from the start of training to its end, "
        "were the highest-valued one."
    )


def diagnose_high_rate(
    actions: list[ActionSample], decayed_values: list[float], *, is_cut_short: bool
) -> tuple[str, str] | None:
    """Return the code and evidence of an exploration rate that ended high.

    Args:
        actions: The run's samples, in order.
        decayed_values: The final values of the fractions in scope that fell during the run.
        is_cut_short: Whether training ended before a slow schedule could take effect.
    """
    actions = [action for action in actions if action.weight]
    size = len(actions) // 4
    early, late = estimate_rate(actions[:size]), estimate_rate(actions[len(actions) - size :])
    if late is None or late < _HIGH_RATE:
        return None
    is_falling = early is not None and early - late > _MIN_RATE_CHANGE
    is_on_schedule = any(abs(value - late) < 2 * _MIN_RATE_CHANGE for value in decayed_values)
    is_rising = early is not None and late - early > _MIN_RATE_CHANGE
    if (is_falling or is_on_schedule) and is_cut_short and not is_rising:
        return None
    evidence = f"In the last part of training, about {late:.0%} of actions were random"
    evidence += "." if early is None else f", against {early:.0%} in the first part."
    if is_rising or (late >= _RANDOM_RATE and not is_on_schedule):
        return "always-explores", evidence
    return None if is_falling else ("epsilon-not-decayed", evidence)
