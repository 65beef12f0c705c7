"""Run seeded episodes of any Gymnasium environment."""

import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from operator import attrgetter
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from grader.evaluation.remote_agent import NoActionError, RemoteAgent
from grader.execution.rpc_client import RpcClient

type Environment = gymnasium.Env[Any, Any]
type Policy = Callable[[TimeStep], Any]
PUBLIC_SEEDS = range(5)
_MAX_INFO_ARRAY_SIZE = 10_000
_NUMERIC_TYPES = (int, float, np.generic, np.ndarray)
# NumPy computes a name at each access, which takes as long as the rest of the encoding.
_get_dtype_name = cache(attrgetter("name"))


class TimeStep(NamedTuple):
    observation: Any
    is_first: bool
    reward: float
    info: dict[str, Any]


@dataclass(frozen=True)
class EpisodeResult:
    score: float
    steps: int
    observations: list[Any]
    # Why the agent returned no action; empty if it finished the episode.
    forfeit_reason: str = ""
    actions: list[Any] = field(default_factory=list)


def derive_episode_seeds(hidden_seed: int, count: int) -> list[int]:
    rng = random.Random(hidden_seed)
    return [rng.getrandbits(62) for _ in range(count)]


def run_episode(
    env: Environment, policy: Policy, seed: int, *, max_steps: int, record: bool = False
) -> EpisodeResult:
    """Run one episode.

    Args:
        env: The evaluator's environment.
        policy: Chooses each action. It forfeits the episode by raising `NoActionError`.
        seed: The seed for `env.reset`.
        max_steps: The step limit.
        record: Whether to keep every action and observation, not only the first observation.

    Returns:
        The total reward and the number of steps taken.
    """
    observation, info = env.reset(seed=seed)
    time_step = TimeStep(observation, True, 0.0, info)
    score, observations, actions = 0.0, [observation], []
    for step in range(max_steps):
        try:
            action = policy(time_step)
        except NoActionError as error:
            return EpisodeResult(score, step, observations, str(error))
        observation, reward, terminated, truncated, info = env.step(action)
        time_step = TimeStep(observation, False, float(reward), info)
        score += float(reward)
        if record:
            observations.append(observation)
            actions.append(action)
        if terminated or truncated:
            break
    return EpisodeResult(score, step + 1, observations, actions=actions)


def create_random_policy(env: Environment) -> Policy:
    env.action_space.seed(0)
    return lambda _time_step: env.action_space.sample()


def create_remote_policy(client: RpcClient, env: Environment, timeout_seconds: float) -> Policy:
    """Wrap the student's agent, as served by `grader.runtime.gym_probe`, as a policy for `env`."""
    agent, space = RemoteAgent(client, timeout_seconds), env.action_space

    def choose_action(time_step: TimeStep) -> Any:
        response = agent.choose_action(encode_time_step(env, time_step), time_step.is_first)
        with suppress(TypeError, ValueError, LookupError, OverflowError):
            (action,) = space.from_jsonable(response)
            if isinstance(space, gymnasium.spaces.Box):
                action = np.clip(np.reshape(action, space.shape), space.low, space.high)
            if space.contains(action):
                return action
        raise NoActionError(f"its action was not in {space}")

    return choose_action


def encode_time_step(env: Environment, time_step: TimeStep) -> dict[str, Any]:
    """Convert to JSON. Of `info`, only numbers and arrays such as an action mask are kept."""
    arrays = {k: np.asarray(v) for k, v in time_step.info.items() if isinstance(v, _NUMERIC_TYPES)}
    return {
        "observation": env.observation_space.to_jsonable([time_step.observation]),
        "reward": time_step.reward,
        "info": {
            str(key): (array.tolist(), _get_dtype_name(array.dtype))
            for key, array in arrays.items()
            if array.dtype.kind in "biuf" and array.size <= _MAX_INFO_ARRAY_SIZE
        },
    }
