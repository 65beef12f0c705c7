"""The forms that an agent for a Gymnasium environment can take, behind one interface."""

import ast
import itertools
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import gymnasium
import numpy as np
from greenlet import getcurrent

from grader.runtime import networks
from grader.runtime.agent_discovery.loop_policy import (
    LoopPolicy,
    is_inside_loop_policy,
    yield_action,
)
from grader.runtime.agent_discovery.reachable_state import collect_reachable, is_student_defined
from grader.runtime.patching import patch_method

_ACTION_METHODS = ("act", "policy", "choose_action", "select_action", "get_action", "predict")
_SAMPLED_TABLE_ROWS = 20
_STABLE_BASELINES_LOOP = """
observation = env.reset()
while True:
    observation = env.step(model.predict(observation, deterministic=True)[0])[0]
"""

type Environment = gymnasium.Env[Any, Any]
type Replace = Callable[[Any], Any]
# What `step` returns, and the result of `reset` in the same form. The flags are ignored: only the
# evaluator ends an episode.
type EnvResult = tuple[Any, float, bool, bool, dict[str, Any]]


class GymAgent(Protocol):
    # Everything that its decisions can depend on.
    objects: list[Any]

    def get_action(self, result: EnvResult, is_first: bool) -> Any: ...


class DirectAgent:
    """A network, a table, a function or an object with an action method, called directly."""

    def __init__(
        self, agent: Any, env: Environment, bind_variables: Callable[[], object], replace: Replace
    ) -> None:
        self._env, self._bind_variables = env, bind_variables
        bind_variables()
        self.objects = collect_reachable({"agent": agent}, ["agent"], replace)
        self._agent = agent

    def get_action(self, result: EnvResult, is_first: bool) -> Any:
        agent, observation = self._agent, result[0]
        if is_first:
            self._bind_variables()
            if callable(getattr(agent, "reset", None)):
                agent.reset()
        is_discrete = isinstance(self._env.action_space, gymnasium.spaces.Discrete)
        if networks.is_network(agent):
            features = gymnasium.spaces.flatten(self._env.observation_space, observation)
            outputs = networks.compute_outputs(agent, np.asarray(features, float)[None])[0]
            return outputs.argmax() if is_discrete else outputs
        if isinstance(agent, np.ndarray | list | dict):
            entry = agent[observation]
            if isinstance(entry, dict):
                return max(entry, key=entry.__getitem__)
            return np.argmax(entry) if np.size(entry) > 1 else entry
        method = next((name for name in _ACTION_METHODS if hasattr(agent, name)), None)
        action = (getattr(agent, method) if method else agent)(observation)
        # Stable-Baselines3 returns a hidden state beside the action.
        return action[0] if method == "predict" and isinstance(action, tuple) else action


class EnvInterceptor:
    """Makes the environment that a `LoopPolicy` resets return the evaluator's observations.

    The student's wrappers lie outside the patched class, so they still apply.
    """

    def __init__(self, env_class: type) -> None:
        self.result: EnvResult = None, 0, False, False, {}
        self._coroutine: object = None
        self._env: object = None

        @patch_method(env_class, "reset")
        def reset(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
            if is_inside_loop_policy() and getcurrent() is not self._coroutine:
                # The other members of a vector environment run as they are.
                self._coroutine, self._env = getcurrent(), env
            if not self._is_intercepted(env):
                return original(env, *args, **kwargs)
            observation, *_, info = self._deliver_result(env)
            return observation, info

        @patch_method(env_class, "step")
        def step(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
            if not self._is_intercepted(env):
                return original(env, *args, **kwargs)
            yield_action(*args, *kwargs.values())
            return self._deliver_result(env)

    def _is_intercepted(self, env: object) -> bool:
        return env is self._env and getcurrent() is self._coroutine

    def _deliver_result(self, env: Any) -> EnvResult:
        observation, reward, _, _, info = self.result
        # Code may read the state from the environment, or render it.
        for name in ("s", "state"):
            if name in vars(env) and np.shape(vars(env)[name]) == np.shape(observation):
                setattr(env, name, observation)
        if isinstance(observation, np.ndarray):
            observation = observation.copy()
        return observation, reward, False, False, dict(info)


@dataclass
class LoopAgent:
    """An episode loop, which receives its observations through the interceptor."""

    policy: LoopPolicy
    interceptor: EnvInterceptor

    def __post_init__(self) -> None:
        self.objects = self.policy.objects

    def get_action(self, result: EnvResult, is_first: bool) -> Any:
        self.interceptor.result = result
        return self.policy.get_action(is_first=is_first)


def create_stable_baselines_policy(model: Any, replace: Replace) -> LoopPolicy:
    """Play a Stable-Baselines3 model through the vector environment that it was trained in."""
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    scope = {"model": model, "env": model.get_env()}
    return LoopPolicy(ast.parse(_STABLE_BASELINES_LOOP).body, "<policy>", scope.copy, replace)


def has_action_method(value: Any) -> bool:
    is_student_object = is_student_defined(type(value)) and not networks.is_network(value)
    return is_student_object and any(callable(getattr(value, n, None)) for n in _ACTION_METHODS)


def is_policy_table(value: Any, env: Environment) -> bool:
    """Whether `value` has an action, or a value for each action, for the states of `env`."""
    states, actions = env.observation_space, env.action_space
    discrete = gymnasium.spaces.Discrete
    if isinstance(value, dict) and isinstance(actions, discrete) and len(value) > 1:
        items = itertools.islice(value.items(), _SAMPLED_TABLE_ROWS)
        return all(
            isinstance(state, int | np.integer | tuple)
            and state in states
            and _is_table_row(row, int(actions.n))
            for state, row in items
        )
    if not (isinstance(value, np.ndarray) and isinstance(states, discrete)):
        return False
    if value.shape == (states.n,):
        return bool(value.any()) and all(to_action_index(entry) in actions for entry in value)
    return isinstance(actions, discrete) and value.shape == (states.n, actions.n)


def _is_table_row(row: Any, action_count: int) -> bool:
    if isinstance(row, int | np.integer):
        return bool(0 <= row < action_count)
    values = list(row.values()) if isinstance(row, dict) else row
    is_sized = isinstance(values, list) or (isinstance(values, np.ndarray) and values.ndim == 1)
    return is_sized and len(values) == action_count and isinstance(values[0], numbers.Real)


def to_action_index(value: Any) -> int | None:
    """Convert a scalar or one-element array that holds a whole number; otherwise return None."""
    if type(value) is np.int64:
        return int(value)
    array = networks.to_array(value)
    is_whole = array.size == 1 and array.dtype.kind in "biuf" and array.item() % 1 == 0
    return int(array.item()) if is_whole else None


def is_same_action(space: gymnasium.Space[Any], first: Any, second: Any) -> bool:
    first, second = (np.ravel(networks.to_array(action)) for action in (first, second))
    if not isinstance(space, gymnasium.spaces.Box):
        return np.array_equal(first, second)
    low, high = space.low.ravel(), space.high.ravel()
    distance = np.abs(np.clip(first, low, high) - np.clip(second, low, high))
    return bool((distance <= 0.15 * np.minimum(high - low, 10)).all())
