"""Find and serve the agents that a notebook has for a Gymnasium environment."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from grader.models.requests import AgentDescription
from grader.runtime import gym_acceleration, probe
from grader.runtime.agent_discovery import AgentCandidate, gym_agents
from grader.runtime.agent_discovery.descriptions import list_state_ids, locate_statements
from grader.runtime.agent_discovery.episode_loops import EpisodeLoop, EpisodeLoopTracker
from grader.runtime.agent_discovery.greedy_sampling import HIGH_DRAW, GreedySampling
from grader.runtime.agent_discovery.gym_agents import GymAgent, LoopAgent
from grader.runtime.agent_discovery.loop_policy import LoopPolicy
from grader.runtime.agent_discovery.namespace import match_networks, match_objects
from grader.runtime.agent_discovery.slicing import list_inputs
from grader.runtime.agent_discovery.validation import extract_validated_policy
from grader.runtime.compat.stable_baselines import record_trained_models
from grader.runtime.deferred_steps import StepQueue
from grader.runtime.diagnosis.learner_monitor import LearnerMonitor
from grader.runtime.frameworks import register_import_hook
from grader.runtime.gym_hooks import GymHooks

_MAX_GUESSES = 4

# An agent, the value of uniform draws that makes it greedy, and its description.
type _Prepared = tuple[GymAgent, float, AgentDescription]


class GymAgentProbe(probe.Probe):
    """A subclass's `prepare` calls `instrument_environment`."""

    def __init__(self, *args: Any) -> None:
        # Before `prepare`, whose patches wrap the accelerated methods.
        gym_acceleration.install()
        super().__init__(*args)

    def instrument_environment(
        self,
        env: gym_agents.Environment,
        convert_reward: Callable[[Any], float] = float,
        is_won: Callable[[Any], bool] = lambda _result: False,
    ) -> None:
        """Record the episodes and loops that use the class of `env`. Only its spaces are used."""
        self.env = env
        self._env_class = type(env.unwrapped)
        self._tracker = EpisodeLoopTracker(self.recorder.restart_budget)
        self._library_models = record_trained_models()
        monitor = LearnerMonitor(self.recorder, env.action_space)
        queue = StepQueue(self.recorder, self._tracker, monitor, convert_reward, is_won)
        self.hooks = GymHooks(self._env_class, queue)

    def count_agents(self) -> int:
        self.recorder.flush_deferred_steps()
        self.recorder.step_budget = sys.maxsize
        self._tracker.is_enabled = False
        self._interceptor = gym_agents.EnvInterceptor(self._env_class)
        self._sampling = GreedySampling()
        register_import_hook(lambda adapter: adapter.disable_learning())
        self._final_bindings = self.namespace.copy()
        self._prepared: dict[int, _Prepared] = {}
        self._declared = self.namespace.get(name := self.settings["agent_name"])
        declared = [] if self._declared is None else [AgentCandidate(name, self._declared)]
        is_table = partial(gym_agents.is_policy_table, env=self.env)
        guesses = [
            *match_objects(is_table)(self.namespace)[:_MAX_GUESSES],
            *match_objects(gym_agents.has_action_method)(self.namespace)[:_MAX_GUESSES],
            *match_networks(self.recorder, "")(self.namespace)[:_MAX_GUESSES],
        ]
        self._preparers: list[Callable[[], _Prepared]] = [
            *(partial(self._prepare_object, candidate) for candidate in declared),
            *(partial(self._prepare_library_model, model) for model in self._library_models),
            *(partial(self._prepare_loop, loop) for loop in self._tracker.list_loops()),
            *(partial(self._prepare_object, c) for c in guesses if c.agent is not self._declared),
        ]
        return len(self._preparers)

    def prepare_agent(self, index: int) -> AgentDescription:
        self._prepared[index] = self._preparers[index]()
        return self._prepared[index][2]

    def select_agent(self, index: int) -> None:
        self._agent, self._sampling.uniform_value, _ = self._prepared[index]

    def choose_action(self, observation: Any, is_first_step: bool) -> Any:
        (decoded,) = self.env.observation_space.from_jsonable(observation["observation"])
        info = {key: _decode_info(*value) for key, value in observation["info"].items()}
        result = _to_builtin(decoded), observation["reward"], False, False, info
        action = self._agent.get_action(result, is_first_step)
        space = self.env.action_space
        if isinstance(space, gymnasium.spaces.Discrete):
            if (index := gym_agents.to_action_index(action)) is None:
                raise ValueError(f"{action!r:.80} is not an action")
            action = index
        elif isinstance(space, gymnasium.spaces.Box):
            action = np.asarray(action, float)
        return space.to_jsonable([action])

    def _prepare_object(self, candidate: AgentCandidate) -> _Prepared:
        bind_variables = partial(self.namespace.update, self._final_bindings)
        replace = self._sampling.replace
        agent = gym_agents.DirectAgent(candidate.agent, self.env, bind_variables, replace)
        self._final_bindings = self.namespace.copy()
        is_declared = candidate.agent is self._declared
        description = AgentDescription(
            name=f"`{candidate.name[:100]}`",
            kind="declared" if is_declared else "guess",
            is_validated=is_declared,
            state_ids=list_state_ids(agent.objects),
        )
        return agent, HIGH_DRAW, description

    def _prepare_library_model(self, model: Any) -> _Prepared:
        policy = gym_agents.create_stable_baselines_policy(model, self._sampling.replace)
        description = AgentDescription(
            name=f"the {type(model).__name__[:50]} model of Stable-Baselines3",
            kind="loop",
            is_validated=True,
            uses_declared_agent=model is self._declared,
            state_ids=[id(model)],
        )
        return LoopAgent(policy, self._interceptor), HIGH_DRAW, description

    def _prepare_loop(self, loop: EpisodeLoop) -> _Prepared:
        def wrap_policy(policy: LoopPolicy) -> Callable[[Any, bool], Any]:
            return LoopAgent(policy, self._interceptor).get_action

        is_same_action = partial(gym_agents.is_same_action, self.env.action_space)
        policy, validation = extract_validated_policy(
            loop, wrap_policy, self._sampling, is_same_action
        )
        location = locate_statements(loop, policy.statements)
        run = f", run {loop.run_number}" if loop.run_number > 1 else ""
        models = [id(m) for m in self._library_models if any(m is o for o in policy.objects)]
        description = AgentDescription(
            name=f"the episode loop at {location.format_position()}{run}",
            kind="loop",
            is_validated=validation.is_valid,
            problem=validation.describe_problem(),
            uses_declared_agent=self.settings["agent_name"] in list_inputs(policy.statements)
            or any(value is self._declared for value in policy.objects),
            state_ids=[*models, *list_state_ids(policy.objects)],
            location=location,
        )
        return LoopAgent(policy, self._interceptor), validation.uniform_value, description


def _decode_info(value: Any, dtype: str) -> Any:
    return np.array(value, dtype) if isinstance(value, list) else value


def _to_builtin(observation: Any) -> Any:
    """Environments return Python integers, which print differently from NumPy's."""
    if isinstance(observation, tuple):
        return tuple(map(_to_builtin, observation))
    return observation.item() if isinstance(observation, np.integer) else observation
