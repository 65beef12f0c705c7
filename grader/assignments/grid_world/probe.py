"""The part of grid-world that runs in the sandbox."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import gymnasium
import numpy as np

from grader.assignments.grid_world.environment import GridWorld
from grader.assignments.grid_world.protocol import AgentDescription
from grader.models.requests import DiscoveredAgent
from grader.runtime import probe
from grader.runtime.agent_discovery import discover_agents, select_best_agent
from grader.runtime.agent_discovery.gym_agents import to_action_index
from grader.runtime.agent_discovery.namespace import (
    match_objects,
    match_variable,
    name_trained_agents,
)
from grader.runtime.episode_hooks import record_episodes
from grader.runtime.patching import patch_method
from grader.runtime.student_code import register_class_hook

_EPSILON = re.compile(r"_*(eps|epsilon|exploration_rate)", re.IGNORECASE)
_LEARNING_RATE = re.compile(r"_*(lr|alpha|learning_?rate)", re.IGNORECASE)
_DISCOUNT = re.compile(r"_*(gamma|discount(_?factor|_?rate)?)", re.IGNORECASE)
_MAX_EPSILON_SAMPLES = 200


@lru_cache(maxsize=64)
def _filter_names(names: tuple[str, ...], name_pattern: re.Pattern[str]) -> list[str]:
    """Cached, because a scope is searched at every step, and its names seldom change."""
    return list(filter(name_pattern.fullmatch, names))


def _find_numbers(scope: dict[str, Any], name_pattern: re.Pattern[str]) -> dict[str, float]:
    return {
        name: float(value)
        for name in _filter_names(tuple(scope), name_pattern)
        if isinstance(value := scope[name], int | float | np.number)
    }


def _has_q_table(value: Any) -> bool:
    return hasattr(value, "q_table")


@dataclass
class _AgentHistory:
    # Referenced so that its id is not reused.
    agent: Any
    global_epsilon_names: list[str]
    call_counts: Counter[str] = field(default_factory=Counter)
    # For each step, the values of the agent's epsilon attributes and of the global variables.
    epsilons: list[tuple[list[float], list[Any]]] = field(default_factory=list)


class Probe(probe.Probe):
    def prepare(self) -> None:
        self._is_evaluating = False
        self._histories: dict[int, _AgentHistory] = {}
        register_class_hook(self._instrument_class)

    def _instrument_class(self, cls: type) -> None:
        if issubclass(cls, gymnasium.Env) and {"reset", "step"} <= vars(cls).keys():
            record_episodes(self.recorder, cls, get_outcome=lambda _, r: (float(r[1]), False))
        if not hasattr(cls, "update"):
            return
        for method in {"update", "policy"} & vars(cls).keys():

            @patch_method(cls, method)
            def record_call(original: Any, agent: Any, /, *args: Any, **kwargs: Any) -> Any:
                if not self._is_evaluating and _has_q_table(agent):
                    self._record_call(agent, original.__name__)
                return original(agent, *args, **kwargs)

    def _get_history(self, agent: Any) -> _AgentHistory:
        if id(agent) not in self._histories:
            names = list(_find_numbers(self.namespace, _EPSILON))
            self._histories[id(agent)] = _AgentHistory(agent, names)
        return self._histories[id(agent)]

    def _record_call(self, agent: Any, method: str) -> None:
        history = self._get_history(agent)
        history.call_counts[method] += 1
        if method == "update":
            self.recorder.record_update(agent, batch_size=1)
        # A training loop may update the table inline, and then only its `policy` calls are seen.
        if method == "update" or not history.call_counts["update"]:
            agent_values = list(_find_numbers(vars(agent), _EPSILON).values())
            global_values = [self.namespace.get(name) for name in history.global_epsilon_names]
            history.epsilons.append((agent_values, global_values))

    def find_agent(self) -> DiscoveredAgent:
        self._is_evaluating = True
        named = match_variable(self.settings["agent_name"], _has_q_table)
        candidates = discover_agents(self.namespace, named, match_objects(_has_q_table))
        agents = [history.agent for history in self._histories.values()]
        # Another class may implement another algorithm, whose `update` is not the one to grade.
        agents = [a for a in agents if not candidates or type(a) is type(candidates[0].agent)]
        trained = name_trained_agents(self.namespace, agents)
        self._agent, description = select_best_agent(candidates, trained, self._compute_score)
        return description

    def _compute_score(self, agent: Any) -> tuple[float, bool]:
        """Score by the return of the table's greedy policy, then by whether epsilon decayed."""
        env, side = GridWorld(self.settings["size"]), self.settings["size"] + 1
        if not isinstance(agent.q_table, np.ndarray) or agent.q_table.size != side * side * 4:
            return -np.inf, False
        policy = agent.q_table.reshape(side, side, 4).argmax(axis=2)
        position, total_reward, terminated, truncated = env.reset()[0], 0, False, False
        while not (terminated or truncated):
            position, reward, terminated, truncated, _ = env.step(policy[*position])
            total_reward += reward
        epsilons = self._get_history(agent).epsilons
        return total_reward, bool(epsilons) and epsilons[0] != epsilons[-1]

    def describe_agent(self) -> AgentDescription:
        history, q_table = self._get_history(self._agent), self._get_q_table()
        series = history.epsilons
        if not history.call_counts["update"]:
            # The final test episode sets epsilon to 0, which is not decay.
            series = series[: -2 * len(q_table)]
        samples = [*series[:: len(series) // _MAX_EPSILON_SAMPLES + 1], *series[-1:]]
        scopes = (vars(self._agent), self.namespace)
        return AgentDescription(
            q_table=q_table.tolist(),
            learning_rates=[v for s in scopes for v in _find_numbers(s, _LEARNING_RATE).values()],
            discounts=[v for s in scopes for v in _find_numbers(s, _DISCOUNT).values()],
            update_call_count=history.call_counts["update"],
            policy_call_count=history.call_counts["policy"],
            agent_epsilons=[values[0] for values, _ in samples if values],
            global_epsilons=[values[0] for _, values in samples if values],
        )

    def apply_update(
        self, q_table: Any, state: Any, action: int, reward: int, next_state: Any
    ) -> Any:
        """Return the table after one update, whether `update` stores the value or returns it."""
        arguments = [np.array(state), action, reward, np.array(next_state)]
        parameters = inspect.signature(self._agent.update).parameters.values()
        if sum(p.default is p.empty for p in parameters) == len(arguments) + 1:
            arguments.append(False)  # The `done` flag.
        with self._substitute_q_table(q_table):
            returned = self._agent.update(*arguments)
            updated = self._get_q_table().copy()
        if np.array_equal(updated, q_table) and returned is not None:
            if np.size(returned) == 1:
                updated[*state, action] = np.asarray(returned).item()
            elif np.size(returned) == updated.size:
                updated = np.reshape(returned, updated.shape)
        return updated.tolist()

    def sample_actions(
        self, method: str, q_table: Any, state: Any, epsilons: list[float], count: int
    ) -> list[int | None]:
        actions = []
        with self._substitute_q_table(q_table):
            for _ in range(count):
                self._set_policy_inputs(state, *epsilons)
                actions.append(to_action_index(getattr(self._agent, method)(np.array(state))))
        return actions

    def _set_policy_inputs(self, state: Any, agent_epsilon: float, global_epsilon: float) -> None:
        """A policy may read these from the notebook's variables rather than from its arguments."""
        for scope, value in ((vars(self._agent), agent_epsilon), (self.namespace, global_epsilon)):
            scope.update(dict.fromkeys(_find_numbers(scope, _EPSILON), value))
        for name in ("obs", "observation", "state"):
            if isinstance(self.namespace.get(name), np.ndarray):
                self.namespace[name] = np.array(state)
        for env in (getattr(self._agent, "env", None), self.namespace.get("env")):
            if hasattr(env, "agent_pos"):
                env.agent_pos = np.array(state)  # type: ignore[union-attr]

    def _get_q_table(self) -> Any:
        side = self.settings["size"] + 1
        if not isinstance(self._agent.q_table, np.ndarray):
            raise TypeError("q_table is not a NumPy array")
        return self._agent.q_table.reshape(side, side, 4)

    @contextmanager
    def _substitute_q_table(self, q_table: Any) -> Iterator[None]:
        # In place, since the notebook may refer to the table by other names too.
        trained_table = self._get_q_table().copy()
        self._get_q_table()[...] = q_table
        try:
            yield
        finally:
            self._get_q_table()[...] = trained_table
