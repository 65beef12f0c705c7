"""Test an agent's `update` on known tables, and identify the wrong term if there is one."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from grader.assignments.grid_world.environment import MOVES
from grader.assignments.grid_world.protocol import ApplyUpdate
from grader.execution.rpc_client import RpcClient, RpcError

_CASE_COUNT = 8
_TOLERANCE = 1e-4
type QTable = NDArray[np.float64]


@dataclass(frozen=True)
class UpdateCase:
    q_table: QTable
    state: tuple[int, int]
    action: int
    reward: int
    next_state: tuple[int, int]

    @property
    def old_value(self) -> float:
        return float(self.q_table[self.state][self.action])

    @property
    def next_values(self) -> QTable:
        return np.asarray(self.q_table[self.next_state])


# Maps a case, the learning rate and the discount to the new Q-value.
type UpdateRule = Callable[[UpdateCase, float, float], float]


def _create_rule(bootstrap: Callable[[UpdateCase], float]) -> UpdateRule:
    return lambda c, lr, gamma: c.old_value + lr * (c.reward + gamma * bootstrap(c) - c.old_value)


_Q_LEARNING = _create_rule(lambda case: case.next_values.max())
# Common mistakes, each under a hint that points at the term without giving the formula.
_WRONG_RULES: dict[str, UpdateRule] = {
    "It values the next state by the action just taken, instead of by its best one.": (
        _create_rule(lambda case: case.next_values[case.action])
    ),
    "It looks ahead from the current state, instead of from the next one.": (
        _create_rule(lambda case: case.q_table[case.state].max())
    ),
    "It looks ahead to the very entry that it is updating.": _create_rule(lambda c: c.old_value),
    "It uses the index of the next state's best action, instead of that action's value.": (
        _create_rule(lambda case: int(case.next_values.argmax()))
    ),
    "It looks ahead to the whole table's best value, instead of the next state's.": (
        _create_rule(lambda case: case.q_table.max())
    ),
    "It does not look ahead to the next state at all.": _create_rule(lambda _: 0),
    "The fraction of the old value that it keeps comes from gamma, not the learning rate.": (
        lambda case, lr, gamma: _Q_LEARNING(case, lr, gamma) + (lr - gamma) * case.old_value
    ),
    "It keeps all of the old value, so that values grow without bound.": (
        lambda case, lr, gamma: _Q_LEARNING(case, lr, gamma) + lr * case.old_value
    ),
    "It uses gamma where the learning rate belongs.": lambda c, _, g: _Q_LEARNING(c, g, g),
    "It swaps gamma and the learning rate.": lambda case, lr, gamma: _Q_LEARNING(case, gamma, lr),
    "It does not discount the next state's value.": lambda case, lr, _: _Q_LEARNING(case, lr, 1),
    "It ignores the learning rate.": lambda case, _, gamma: _Q_LEARNING(case, 1, gamma),
    "It leaves the value as it was.": lambda case, *_: case.old_value,
}


@dataclass(frozen=True)
class UpdateResult:
    is_correct: bool
    evidence: str
    hint: str = ""


def _generate_cases(size: int) -> list[UpdateCase]:
    rng = np.random.default_rng(0)
    cases = []
    for index in range(_CASE_COUNT):
        # Away from the edges and the goal, where correct implementations differ.
        row, column = rng.integers(1, size - 1, 2).tolist()
        action = index % len(MOVES)
        next_state = (row + MOVES[action][0], column + MOVES[action][1])
        q_table = rng.uniform(-3, 6, (size + 1, size + 1, len(MOVES))).round(1)
        q_table[next_state][(action + 1) % len(MOVES)] = 6.5 + index / 10
        cases.append(UpdateCase(q_table, (row, column), action, sum(MOVES[action]), next_state))
    return cases


def check_update(
    client: RpcClient, size: int, learning_rates: list[float], discounts: list[float]
) -> UpdateResult:
    """Accept Q-learning with any of the rates and discounts. The evidence uses the first."""
    cases = _generate_cases(size)
    try:
        tables = [_request_update(client, case) for case in cases]
    except RpcError as error:
        return UpdateResult(False, f"Called on a known table, `update` failed with {error}")

    values, has_changed = [], False
    for case, table in zip(cases, tables, strict=True):
        entry = [*case.state, case.action]
        changed = np.argwhere(~np.isclose(case.q_table, table, atol=_TOLERANCE)).tolist()
        if wrong_entries := [index for index in changed if index != entry]:
            evidence = f"Asked to update Q{entry}, it changed Q{wrong_entries[0]}"
            evidence += " and others." if len(wrong_entries) > 1 else "."
            return UpdateResult(False, evidence, "It writes to the wrong entry of the table.")
        has_changed |= entry in changed
        values.append(table[*entry])

    def matches_rule(rule: UpdateRule) -> bool:
        return any(
            np.allclose(values, [rule(case, lr, gamma) for case in cases], atol=_TOLERANCE)
            for lr, gamma in product(learning_rates, discounts)
        )

    # With a learning rate of 0, an update that does nothing would match.
    if has_changed and matches_rule(_Q_LEARNING):
        return UpdateResult(True, f"It gave the right value on all {_CASE_COUNT} known tables.")

    lr, gamma = learning_rates[0], discounts[0]
    expected = [_Q_LEARNING(case, lr, gamma) for case in cases]
    first_wrong = int(np.isclose(values, expected, atol=_TOLERANCE).argmin())
    case = cases[first_wrong]
    evidence = (
        f"With lr {lr:g} and gamma {gamma:g}, action {case.action} led from {case.state}, whose "
        f"values were {case.q_table[case.state].tolist()}, to {case.next_state}, whose values "
        f"were {case.next_values.tolist()}, for a reward of {case.reward}. Expected "
        f"{expected[first_wrong]:.4f}; your update gave {values[first_wrong]:.4f}."
    )
    hints = (hint for hint, rule in _WRONG_RULES.items() if matches_rule(rule))
    return UpdateResult(False, evidence, next(hints, ""))


def _request_update(client: RpcClient, case: UpdateCase) -> QTable:
    table = case.q_table.tolist()
    updated = client.call(ApplyUpdate(table, case.state, case.action, case.reward, case.next_state))
    try:
        return np.reshape(updated, case.q_table.shape)
    except ValueError:
        raise RpcError(f"a table that is not of shape {case.q_table.shape}") from None
