"""Confirm the turns that a loop performs outside the step method. Runs in the sandbox."""

import itertools
from collections.abc import Callable
from contextlib import closing
from typing import Any

from grader.assignments.wumpus import step_results
from grader.assignments.wumpus.calibration import StudentEnvironment, build_world
from grader.runtime.agent_discovery.greedy_sampling import HIGH_DRAW, GreedySampling
from grader.runtime.agent_discovery.loop_policy import LoopPolicy, yield_action

_MAX_EPISODES, _MAX_STEPS = 900, 4
# None leaves the notebook's own exploration rate. One of the other two makes it always explore.
_UNIFORM_VALUES = (None, 0.0, HIGH_DRAW)
# Left turns from the initial heading, modulo 4.
_NORTH, _SOUTH = 1, 3


def confirm_turns(
    policy: LoopPolicy, environment: StudentEnvironment, sampling: GreedySampling
) -> bool:
    """Whether the loop's `left` and `right` were both seen to turn as the rules say.

    The loop explores a world whose only pits are north of the start. Its first `forward` must be
    fatal exactly if the names of the preceding actions imply that it faces north.
    """
    driver, headings = _TurnDriver(policy, environment, sampling), set[int]()
    with closing(policy):
        for uniform_value in itertools.islice(itertools.cycle(_UNIFORM_VALUES), _MAX_EPISODES):
            if not driver.run_until_forward(uniform_value):
                continue
            if driver.is_done != (driver.heading == _NORTH):
                return False
            headings.add(driver.heading)
            if {_NORTH, _SOUTH} <= headings:
                return True
    return False


class _TurnDriver:
    """A `LoopDriver` that observes the student's environment, and corrects no percept."""

    def __init__(
        self, policy: LoopPolicy, environment: StudentEnvironment, sampling: GreedySampling
    ) -> None:
        self._policy, self._environment, self._sampling = policy, environment, sampling
        size = environment.layout.size
        world = build_world(size, [(0, y) for y in range(1, size)])
        self._world = environment.layout.encode_world(world)
        self.heading, self.is_done = 0, False

    def run_until_forward(self, uniform_value: float | None) -> bool:
        """Play one episode, and return whether it reached a `forward`."""
        environment = self._environment
        self.heading, self._sampling.uniform_value = 0, uniform_value
        environment.hooks.driver = self
        environment.hooks.pin_world(environment.record.env_class, self._world)
        for index in range(_MAX_STEPS):
            name = environment.get_action_name(self._policy.get_action(is_first=index == 0))
            if name == "forward" or self.is_done:
                return name == "forward"
            self.heading = (self.heading + (name == "left") - (name == "right")) % 4
        return False

    def handle_reset(self, reset: Callable[[], Any]) -> Any:
        # A generator that samples until a condition holds needs real draws.
        uniform_value, self._sampling.uniform_value = self._sampling.uniform_value, None
        try:
            return reset()
        finally:
            self._sampling.uniform_value = uniform_value

    def handle_step(self, env: Any, action: Any, step: Callable[[Any], Any]) -> Any:
        result = step(action)
        next_env = step_results.get_next_environment(env, result)
        self.is_done = bool(step_results.read_outcome(next_env, result, None).done)
        yield_action(action)
        return result
