"""The part of gym-task that runs in the sandbox."""

from pathlib import Path
from typing import Any

import gymnasium

from grader.assignments.gym_task.exploration_counter import ExplorationCounter
from grader.assignments.gym_task.protocol import ADAPTER_FILE, LearningEvidence
from grader.models.requests import DqnComponentCounts
from grader.runtime.forward_pass_tracker import ForwardPassTracker
from grader.runtime.gym_probe import GymAgentProbe
from grader.runtime.patching import patch_method
from grader.runtime.sampling_tracker import SamplingTracker


class Probe(GymAgentProbe):
    def prepare(self) -> None:
        name, options = self.settings["environment"], self.settings["options"]
        file_name, _, class_name = name.rpartition(":")
        if file_name.endswith(".py"):
            env = getattr(self.provided[Path(file_name).stem], class_name)(**options)
        else:
            env = gymnasium.make(name, **options)
        if self.settings.get("without_rewards"):
            _withhold_rewards(type(env.unwrapped))
        self.instrument_environment(env)
        self._adapter_path = str(Path.cwd() / ADAPTER_FILE)
        self._has_adapter = False
        self._forward_passes = ForwardPassTracker(self.recorder)
        self._draws = SamplingTracker(self.recorder, int(getattr(env.action_space, "n", 0)))
        self._exploration = ExplorationCounter(self.hooks.call_before_next_step)
        self._draws.on_random_action = self._exploration.record_draw

    def run_adapter(self, source: str) -> None:
        exec(compile(source, self._adapter_path, "exec", dont_inherit=True), self.namespace)
        if self.namespace.get(name := self.settings["agent_name"]) is None:
            raise NameError(f"it must define `{name}`")
        self._has_adapter = True

    def count_agents(self) -> int:
        # Counted now, because evaluation draws actions and queries networks too.
        self._random_step_count = self._exploration.count
        self._dqn_counts = DqnComponentCounts(
            replay_samples=self._draws.replay_samples.count,
            target_network_uses=self._forward_passes.count_target_network_uses(),
            random_actions=self._draws.random_actions.count,
        )
        count = super().count_agents()
        return 1 if self._has_adapter else count

    def select_agent(self, index: int) -> None:
        super().select_agent(index)
        self._forward_passes.clear_recent()

    def get_learning_evidence(self) -> LearningEvidence:
        counts, uses_network = self._dqn_counts, bool(self._forward_passes.recent_weights)
        # A network's warm-up, or its episodes between updates, may hold all of its random actions.
        random_actions = max(counts.random_actions, self._random_step_count)
        counts = counts.model_copy(update={"random_actions": random_actions})
        return LearningEvidence(counts=counts, uses_network=uses_network)


def _withhold_rewards(env_class: type) -> None:
    """Pay nothing, neither in `step` nor in the transition model that planning reads."""

    @patch_method(env_class, "step")
    def step(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        observation, reward, *rest = original(*args, **kwargs)
        return observation, 0 * reward, *rest

    @patch_method(env_class, "__init__")
    def initialize(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> None:
        original(env, *args, **kwargs)
        model = vars(env).get("P")
        for by_action in model.values() if isinstance(model, dict) else ():
            for action, outcomes in by_action.items():
                by_action[action] = [(p, state, 0, *rest) for p, state, _, *rest in outcomes]
