"""Infer a table's update rule from its changes, and name the term that is wrong.

Every one-step rule is linear: `change = alpha * (reward + gamma * lookahead - old value)`. The
three coefficients are fitted for each candidate lookahead. Only an exact fit is evidence, so any
other algorithm yields no symptom.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from statistics import fmean
from typing import NamedTuple

import numpy as np

from grader.runtime.diagnosis.run_sampler import TableSample
from grader.runtime.diagnosis.value_tables import Row

_MIN_DISTINCT_SAMPLES, _MIN_AGREEING_FITS, _MIN_EVENTS = 8, 3, 3
# Smaller changes, relative to the values, are lost in the rounding of float32.
_MIN_RELATIVE_CHANGE, _TOLERANCE = 1e-3, 1e-3
_MIN_SINGULAR_VALUE = 1e-3
_DIVERGENCE_FACTOR = 1e6

# Maps a sample and its next state's row to the values that the update looks ahead to.
type _Lookahead = Callable[[TableSample, Row], tuple[float, ...]]

_ACCEPTED_LOOKAHEADS: list[_Lookahead] = [
    lambda _, row: (max(row),),
    lambda sample, row: (row[sample.next_action or 0],),
    # Expected SARSA: an epsilon-greedy policy mixes the maximum and the mean.
    lambda _, row: (max(row), fmean(row)),
]
_WRONG_LOOKAHEADS: dict[str, _Lookahead] = {
    "looks ahead from the current state, instead of from the next one": (
        lambda sample, _: (max(sample.row),)
    ),
    "values the next state by the action just taken, instead of by its best or next action": (
        lambda sample, row: (row[sample.action],)
    ),
    "uses the index of the next state's best action, instead of that action's value": (
        lambda _, row: (row.index(max(row)),)
    ),
    "values the next state by its worst action, instead of by its best": lambda _, row: (min(row),),
}


class _Fit(NamedTuple):
    samples: list[TableSample]
    # The coefficients of the change. NaN where the term was 0 in every sample.
    old_value: float
    reward: float
    lookahead: float
    wrong_lookahead: str = ""


def is_value_table(samples: list[TableSample]) -> bool:
    """Whether the updates change the entry of the action taken, and are not a visit count's."""
    changed = [sample for sample in samples if _differs(sample.row, sample.updated_row)]
    changes = [_get_change(sample) for sample in changed if _changes_only_action(sample)]
    return len(changes) >= max(_MIN_EVENTS, 0.8 * len(changed)) and set(changes) != {1}


def describe_divergence(samples: list[TableSample]) -> str | None:
    """Describe values that began finite, and that updates took beyond any possible return."""
    first_window = (s for s in samples if s.window_index == samples[0].window_index)
    initial = [abs(value) for s in first_window for value in s.row if math.isfinite(value)]
    limit = _DIVERGENCE_FACTOR * max(1, *initial, *(abs(s.step.reward) for s in samples))
    # An entry that is large and constant masks an illegal action.
    diverged = [
        s
        for s in samples
        if not abs(s.updated_row[s.action]) <= limit
        and (_get_change(s) != 0 and s.row[s.action] != -math.inf)
    ]
    if len(diverged) < _MIN_EVENTS:
        return None
    first = diverged[0]
    return (
        f"The table's values grew without bound: one was {first.updated_row[first.action]:.3g} "
        f"by step {first.step.training_step:,}, although no sampled reward exceeded "
        f"{max(abs(s.step.reward) for s in samples):g} in magnitude."
    )


def describe_wrong_entry(samples: list[TableSample]) -> str | None:
    """Describe updates that are written to the next state's row."""
    moved = [s for s in samples if s.has_moved and s.next_row and s.updated_next_row]
    count = sum(
        s.next_row[s.action] != s.updated_next_row[s.action]
        for s in moved
        if s.next_row and s.updated_next_row and s.row == s.updated_row
    )
    if count < max(20, len(moved) / 4) or any(_differs(s.row, s.updated_row) for s in moved):
        return None
    return (
        f"The update writes to the next state's row, instead of the row of the state that the "
        f"action was taken in: {count:,} of {len(moved):,} sampled moves changed only that."
    )


def diagnose_updates(samples: list[TableSample]) -> Iterator[tuple[str, str]]:
    """Yield the code and evidence of each fault in the updates of a value table."""
    informative = [sample for sample in samples if _is_informative(sample)]
    if fit := _fit_rule(informative):
        fits, required_count = [fit], 1
    else:
        # The learning rate or epsilon may decay, but hardly within one window.
        windows = [list(group) for _, group in groupby(informative, lambda s: s.window_index)]
        windows = [w for w in windows if len(_list_inner_steps(w)) >= _MIN_DISTINCT_SAMPLES]
        fits = list(filter(None, map(_fit_rule, windows)))
        required_count = max(_MIN_AGREEING_FITS, len(windows) // 2, len(fits) * 4 // 5)
    votes = Counter(filter(None, map(_name_wrong_term, fits)))
    if votes and (top := votes.most_common(1)[0])[1] >= required_count:
        agreeing = [fit for fit in fits if _name_wrong_term(fit) == top[0]]
        yield "wrong-update", f"The update {top[0]}. {_describe_fits(agreeing)}"
    elif evidence := _describe_terminal_bootstrap([f for f in fits if not _name_wrong_term(f)]):
        yield "bootstraps-past-terminal", evidence


def _differs(first: Row, second: Row) -> bool:
    return first != second and not math.isnan(sum(first))


def _get_change(sample: TableSample) -> float:
    return sample.updated_row[sample.action] - sample.row[sample.action]


def _changes_only_action(sample: TableSample) -> bool:
    pairs = enumerate(zip(sample.row, sample.updated_row, strict=True))
    return all(old == new for action, (old, new) in pairs if action != sample.action)


def _is_informative(sample: TableSample) -> bool:
    if sample.next_row is None or not math.isfinite(sum(sample.next_row + sample.updated_row)):
        return False
    return abs(_get_change(sample)) > _MIN_RELATIVE_CHANGE * abs(sample.row[sample.action])


def _list_inner_steps(samples: list[TableSample]) -> list[TableSample]:
    """Correct rules differ at an episode's last step."""
    return [
        sample
        for sample in samples
        if sample.next_action is not None and not (sample.step.terminated or sample.step.truncated)
    ]


def _fit_rule(samples: list[TableSample]) -> _Fit | None:
    inner = _list_inner_steps(samples)
    candidates = [
        *(("", accepted) for accepted in _ACCEPTED_LOOKAHEADS),
        *_WRONG_LOOKAHEADS.items(),
    ]
    for name, lookahead in candidates:
        terms = [(s.row[s.action], s.step.reward, *lookahead(s, s.next_row or ())) for s in inner]
        if len(set(terms)) < _MIN_DISTINCT_SAMPLES:
            continue
        # Dividing by the change makes the tolerance relative, and every target 1.
        matrix = np.array(terms) / np.array([[_get_change(sample)] for sample in inner])
        norms = np.linalg.norm(matrix, axis=0)
        if not (is_used := norms > 0).any():
            continue
        scaled = matrix[:, is_used] / norms[is_used]
        solution, _, _, singular_values = np.linalg.lstsq(scaled, np.ones(len(inner)))
        if np.abs(scaled @ solution - 1).max() > _TOLERANCE:
            continue
        if singular_values[-1] < _MIN_SINGULAR_VALUE:
            # The samples fit, but do not determine the coefficients.
            return None
        coefficients = np.full(len(norms), np.nan)
        coefficients[is_used] = solution / norms[is_used]
        old_value, reward, *lookaheads = coefficients.tolist()
        return _Fit(samples, old_value, reward, sum(lookaheads), name)
    return None


def _name_wrong_term(fit: _Fit) -> str:
    """A scaled reward is shaping, not a fault. Every comparison with NaN is false."""
    alpha = -fit.old_value
    checks = [
        (
            abs(alpha) < _TOLERANCE / 100,
            "does not subtract the old value, so values accumulate instead of converging",
        ),
        (alpha < 0, "has the wrong sign on the old value, so it moves away from the target"),
        (
            alpha > 1 + _TOLERANCE and abs(fit.reward - alpha) < _TOLERANCE,
            "has a learning rate above 1",
        ),
        (
            alpha > 1 + _TOLERANCE,
            "subtracts more than the old value, as when `=` replaces `+=` or the learning rate "
            "exceeds 1",
        ),
        (bool(fit.wrong_lookahead), fit.wrong_lookahead),
        (abs(fit.lookahead) < _TOLERANCE * alpha, "does not look ahead to the next state"),
        (fit.lookahead < 0, "subtracts the next state's value, instead of adding it"),
        (
            fit.lookahead > alpha * (1 + 2 * _TOLERANCE),
            "weights the next state's value by more than the learning rate, so the effective "
            "discount exceeds 1",
        ),
        (fit.reward < -_TOLERANCE * alpha, "subtracts the reward, instead of adding it"),
    ]
    return next((term for is_wrong, term in checks if is_wrong), "")


def _describe_fits(fits: list[_Fit]) -> str:
    fit = fits[0]
    terms = {"old value": 1 + fit.old_value, "reward": fit.reward, "lookahead": fit.lookahead}
    formula = " + ".join(
        f"{round(weight, 5) + 0:.4g} * {name}"
        for name, weight in terms.items()
        if not math.isnan(weight)
    )
    count = sum(len(_list_inner_steps(fit.samples)) for fit in fits)
    return (
        f"{count:,} sampled updates show this, the first of them with: new value = "
        f"{formula.replace('+ -', '- ')}."
    )


def _describe_terminal_bootstrap(fits: list[_Fit]) -> str | None:
    examples: list[tuple[float, float]] = []
    total_count = 0
    for fit in fits:
        weight = -fit.old_value if math.isnan(fit.reward) else fit.reward
        for sample in (s for s in fit.samples if s.step.terminated):
            expected = fit.old_value * sample.row[sample.action] + weight * sample.step.reward
            excess, row = _get_change(sample) - expected, sample.next_row or ()
            tolerance = _TOLERANCE * abs(_get_change(sample))
            # A terminal state whose values stay 0 adds nothing, which is correct.
            if not abs(fit.lookahead * max(map(abs, row))) > 10 * tolerance:
                continue
            total_count += 1
            if abs(excess) > tolerance and any(
                abs(excess - fit.lookahead * value) <= tolerance for value in row
            ):
                examples.append((sample.updated_row[sample.action], excess))
    if len(examples) < max(_MIN_EVENTS, 0.8 * total_count):
        return None
    value, excess = examples[0]
    return (
        f"{len(examples):,} of {total_count:,} sampled updates at the end of an episode added the "
        f"terminal state's value. One gave {value:.4g}, where the reward alone gives "
        f"{value - excess:.4g}."
    )
