"""The part of zombie-maze that runs in the sandbox."""

import random
from statistics import mode
from typing import Any

import numpy as np

from grader.assignments.zombie_maze.protocol import PolicySample
from grader.runtime.gym_probe import GymAgentProbe

_SAMPLE_COUNT, _MIN_AGREEING_SAMPLES = 7, 6


class Probe(GymAgentProbe):
    def prepare(self) -> None:
        env = self.provided["zombie_arena"].ZombieMaze()
        self.instrument_environment(env, lambda _reward: 1, lambda result: bool(result[3]))

    def sample_policy(self, observations: list[Any]) -> PolicySample:
        return [self._find_usual_action(observation) for observation in observations]

    def _find_usual_action(self, observation: Any) -> int | None:
        actions: list[int] = []
        for seed in range(_SAMPLE_COUNT):
            random.seed(seed)
            np.random.seed(seed)
            actions += self.choose_action(observation, is_first_step=True)
        return mode(actions) if actions.count(mode(actions)) >= _MIN_AGREEING_SAMPLES else None
