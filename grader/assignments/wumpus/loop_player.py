"""Play a notebook's own episode loop in surrogate worlds. Runs in the sandbox."""

import copy
import random
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from grader.assignments.wumpus import step_results
from grader.assignments.wumpus.action_names import to_action_key
from grader.assignments.wumpus.calibration import StudentEnvironment
from grader.assignments.wumpus.default_arguments import DefaultValues
from grader.assignments.wumpus.environment_hooks import EpisodeStart, WorldFactories
from grader.assignments.wumpus.provided import cave
from grader.assignments.wumpus.surrogate_worlds import SurrogateSampler
from grader.runtime.agent_discovery.greedy_sampling import GreedySampling
from grader.runtime.agent_discovery.loop_policy import LoopPolicy, yield_action

_CHECK_EPISODE_COUNT, _CHECK_STEP_COUNT = 15, 6


class _UnpatchedRandom(random.Random):
    """Keeps real draws after `GreedySampling` has patched the base class."""

    random = random.Random.random


class LoopPlayer:
    """An agent that takes percepts, made from a loop over the student's own environment.

    The loop plays in a surrogate world. When a percept contradicts that world, the episode is
    replayed from its start in a new one, so that all derived state is recomputed.

    Attributes:
        has_diverged: Whether a decision changed in such a replay, so that it depends on more than
            the percepts.
    """

    def __init__(
        self,
        policy: LoopPolicy,
        environment: StudentEnvironment,
        sampling: GreedySampling,
        pit_probability: float,
    ) -> None:
        self.policy, self.has_diverged = policy, False
        self._environment, self._sampling = environment, sampling
        # Independent of the hidden worlds, and of every generator that the student can seed.
        self._rng = _UnpatchedRandom(0)
        self._create_sampler = partial(
            SurrogateSampler, environment.layout.size, pit_probability, self._rng
        )
        self._has_stepped = False
        self._next_step: tuple[Any, cave.Percept | None] = None, None
        self.reset()

    def reset(self) -> None:
        self._sampler = self._create_sampler()
        self._seed = self._rng.getrandbits(32)
        # The student's actions, each with the percept that followed it.
        self._history: list[tuple[Any, cave.Percept]] = []
        self._last_action: Any = None

    def act(self, percept: cave.Percept, *, always_resample: bool = False) -> str:
        environment, previous_world, taken = self._environment, self._sampler.world, None
        if previous_world is not None:
            self._history.append((self._last_action, percept))
            taken = cave.Action[environment.get_action_name(self._last_action).upper()]
        if always_resample:
            self._sampler.world = None
        world = self._sampler.update(percept, taken)
        if world is previous_world:
            action = self._resume(self._last_action, percept)
        else:
            action = self._restart(environment.layout.encode_world(world))
            for past_action, past_percept in self._history:
                self.has_diverged |= to_action_key(action) != to_action_key(past_action)
                action = self._resume(past_action, past_percept)
        self._last_action = action
        return environment.get_action_name(action)

    def check_divergence(self) -> None:
        """Set `has_diverged` from a few short episodes that change the surrogate at every step."""
        game = cave.Environment(self._environment.layout.size)
        for _ in range(_CHECK_EPISODE_COUNT):
            self.reset()
            percept = game.init(chance=self._rng)
            while not percept.done and percept.time_step < _CHECK_STEP_COUNT:
                percept = game.step(cave.Action[self.act(percept, always_resample=True).upper()])

    def replay_decision(self, recorded: Any, is_first: bool) -> Any:
        """Return the decision that follows a recorded `EpisodeStart`, or else a recorded action."""
        if not is_first:
            return self._resume(recorded, None)
        assert isinstance(recorded, EpisodeStart)
        self.reset()
        names = self._environment.layout.codecs
        world: WorldFactories = {n: partial(copy.deepcopy, recorded.world.get(n)) for n in names}
        return self._restart(world, recorded.defaults)

    def handle_reset(self, reset: Callable[[], Any]) -> Any:
        if self._has_stepped:
            raise RuntimeError("the episode loop began a new episode before this one had ended")
        # A generator that samples until a condition holds needs real draws.
        uniform_value, self._sampling.uniform_value = self._sampling.uniform_value, None
        try:
            return reset()
        finally:
            self._sampling.uniform_value = uniform_value
            # The number of draws depends on the world, and must not affect later decisions.
            self._seed_generators()

    def handle_step(self, env: Any, action: Any, step: Callable[[Any], Any]) -> Any:
        self._has_stepped = True
        yield_action(action)
        action, percept = self._next_step
        # A recorded episode can end early in its replay, if the caller of the step also moves.
        return step_results.apply_percept(env, step(action), percept)

    def _seed_generators(self) -> None:
        random.seed(self._seed)
        np.random.seed(self._seed)

    def _restart(self, world: WorldFactories, defaults: DefaultValues | None = None) -> Any:
        hooks = self._environment.hooks
        hooks.driver, self._has_stepped = self, False
        hooks.pin_world(self._environment.record.env_class, world, defaults)
        return self.policy.get_action(is_first=True)

    def _resume(self, action: Any, percept: cave.Percept | None) -> Any:
        self._next_step = action, percept
        return self.policy.get_action(is_first=False)
