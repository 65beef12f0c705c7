"""Test a tabular agent's update and policy, and run it greedily in the evaluator's grid."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from grader.assignments.grid_world.environment import MOVES, GridWorld
from grader.assignments.grid_world.protocol import AgentDescription, DescribeAgent, SampleActions
from grader.assignments.grid_world.update_check import QTable, UpdateResult, check_update
from grader.evaluation.criteria import Check
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.requests import DiscoveredAgent, FindAgent

_SAMPLE_COUNT = 400
_EXPECTED_BY_EPSILON = {
    0: "None should be.",
    1: "It should choose evenly among all four.",
    0.3: "About a quarter should be.",
}


@dataclass(frozen=True)
class AgentResults:
    description: AgentDescription
    update: UpdateResult
    # One check for each epsilon in `_EXPECTED_BY_EPSILON`.
    policy_checks: list[Check]
    # The values, over training, of the epsilon variable that the policy reads.
    epsilons: list[float]
    path: list[tuple[int, int]]
    score: int


@dataclass(frozen=True)
class Evaluation:
    discovered: DiscoveredAgent
    unreadable_reason: str | None = None
    results: AgentResults | None = None


@dataclass(frozen=True)
class _RemotePolicy:
    client: RpcClient
    method: str

    def sample_actions(
        self, q_table: QTable, state: Sequence[int], epsilons: tuple[float, float], count: int
    ) -> list[int | None]:
        request = SampleActions(self.method, q_table.tolist(), state, epsilons, count)
        actions = self.client.call(request)
        if len(actions) != count:
            raise RpcError(f"{len(actions)} actions instead of {count}")
        return [action if action in range(len(MOVES)) else None for action in actions]


def evaluate_agent(client: RpcClient, size: int) -> Evaluation:
    discovered = client.call(FindAgent())
    if discovered.name is None:
        return Evaluation(discovered)
    shape = (size + 1, size + 1, len(MOVES))
    try:
        description = client.call(DescribeAgent())
        q_table = np.reshape(description.q_table, shape)
    except (RpcError, ValueError) as error:
        return Evaluation(discovered, f"its q_table is not of shape {shape} ({error})")
    if not description.learning_rates or not description.discounts:
        return Evaluation(discovered, "it has no `lr` and `gamma`")

    # Some agents keep `policy` greedy, and explore in `step`.
    policies = [_RemotePolicy(client, method) for method in ("policy", "step")]
    checks_by_policy = {policy: _check_policy(policy, size) for policy in policies}
    policy = max(policies, key=lambda p: sum(check.passed for check in checks_by_policy[p]))
    checks = checks_by_policy[policy]
    reads_global = checks[1].passed and _reads_global_epsilon(policy, size)
    epsilons = description.global_epsilons if reads_global else description.agent_epsilons
    path, score = _run_greedy_episode(policy, q_table, size)
    update = check_update(client, size, description.learning_rates[:4], description.discounts[:4])
    results = AgentResults(description, update, checks, epsilons, path, score)
    return Evaluation(discovered, results=results)


def _build_test_table(size: int, state: tuple[int, int], best_action: int) -> QTable:
    """Every other state prefers another action, which exposes a policy that reads the wrong row."""
    q_table = np.full((size + 1, size + 1, len(MOVES)), -0.5)
    q_table[..., (best_action + 1) % len(MOVES)] = 2
    q_table[state][best_action] = 3
    return q_table


def _check_policy(policy: _RemotePolicy, size: int) -> list[Check]:
    checks: list[Check] = []
    try:
        for epsilon in _EXPECTED_BY_EPSILON:
            checks.append(_check_epsilon(policy, size, epsilon))
    except RpcError as error:
        # After an error, only a completed check of epsilon 0 still counts.
        checks = checks[:1]
        for epsilon in list(_EXPECTED_BY_EPSILON)[len(checks) :]:
            checks.append(Check(False, "", f"With epsilon {epsilon}, it earned nothing."))
        checks[-1] = Check(False, "", f"{checks[-1].fail_evidence} It failed with {error}")
    return checks


def _check_epsilon(policy: _RemotePolicy, size: int, epsilon: float) -> Check:
    counts, non_greedy_count = Counter[int | None](), 0
    for best_action, state in enumerate([(1, 2), (2, 1), (2, 2), (1, 1)]):
        q_table = _build_test_table(size, state, best_action)
        actions = policy.sample_actions(q_table, state, (epsilon, epsilon), _SAMPLE_COUNT)
        counts.update(actions)
        non_greedy_count += len(actions) - actions.count(best_action)
    if None in counts:
        return Check(False, "", f"With epsilon {epsilon}, it did not return an action from 0 to 3.")
    fraction = non_greedy_count / counts.total()
    # The bounds accept a random action that includes the best one, and one that excludes it.
    if epsilon == 0:
        passed = fraction == 0
    elif epsilon == 1:
        is_even = all(counts[action] > 0.1 * counts.total() for action in range(len(MOVES)))
        passed = is_even and fraction > 0.65
    else:
        passed = 0.15 < fraction < 0.38
    evidence = f"With epsilon {epsilon}, {fraction:.0%} of its actions were not the best one."
    return Check(passed, evidence, f"{evidence} {_EXPECTED_BY_EPSILON[epsilon]}")


def _reads_global_epsilon(policy: _RemotePolicy, size: int) -> bool:
    q_table = _build_test_table(size, (1, 1), 0)
    try:
        return set(policy.sample_actions(q_table, (1, 1), (0, 1), _SAMPLE_COUNT)) != {0}
    except RpcError:
        return False


def _run_greedy_episode(
    policy: _RemotePolicy, q_table: QTable, size: int
) -> tuple[list[tuple[int, int]], int]:
    env = GridWorld(size)
    position, _ = env.reset()
    path, score, terminated, truncated = [(0, 0)], 0, False, False
    with suppress(RpcError):
        while not (terminated or truncated):
            (action,) = policy.sample_actions(q_table, position.tolist(), (0, 0), 1)
            if action is None:
                break
            position, reward, terminated, truncated, _ = env.step(action)
            path.append((int(position[0]), int(position[1])))
            score += reward
    return path, score
