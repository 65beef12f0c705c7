"""The part of treasure-maze that runs in the sandbox."""

from functools import partial
from typing import Any

import numpy as np

from grader.assignments.treasure_maze import fast_replay, helper_check, protocol
from grader.assignments.treasure_maze.provenance import ProvenanceTracker, withhold_rewards
from grader.assignments.treasure_maze.training_statistics import StatisticsByNetwork
from grader.models.requests import DiscoveredAgent
from grader.runtime import gym_acceleration, networks, probe
from grader.runtime.agent_discovery import discover_agents, select_best_agent
from grader.runtime.agent_discovery.namespace import (
    TrainedNetworkRegistry,
    has_output_size,
    match_networks,
)
from grader.runtime.episode_hooks import record_episodes
from grader.runtime.network_inspection import inspect_network
from grader.runtime.patching import patch_method, replace_function
from grader.runtime.student_code import get_calling_line


class Probe(probe.Probe):
    def prepare(self) -> None:
        self._maze = np.array(self.settings["maze"], float)
        self._trained_on_other_maze = False
        maze_class = self.provided["TreasureMaze"].TreasureMaze
        replay_class = self.provided["GameExperience"].GameExperience
        gym_acceleration.install()
        fast_replay.install(self.provided["GameExperience"])

        self._provenance = provenance = ProvenanceTracker(maze_class, self._maze)
        self._statistics = statistics = StatisticsByNetwork(self.recorder, self._maze)

        def record_update(model: Any, targets: Any) -> None:
            provenance.record_update(model, targets)
            statistics.record_update(model)

        def switch_network(weight: Any, model: Any) -> None:
            self._registry.register_network(weight, model)
            statistics.switch_network(weight)

        self._registry = TrainedNetworkRegistry()
        self.recorder.on_update, self.recorder.on_network_switch = record_update, switch_network
        if self.settings.get("without_rewards"):
            withhold_rewards(maze_class)
        record_episodes(
            self.recorder,
            maze_class,
            step_method="act",
            get_outcome=self._record_outcome,
            get_start_state=lambda env: env.state[:2],
        )

        @patch_method(maze_class, "reset")
        def record_reset(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
            env._reset_site = (
                None if "reset" in statistics.current.call_sites else get_calling_line()
            )
            return original(env, *args, **kwargs)

        act, remember, get_data = maze_class.act, replay_class.remember, replay_class.get_data

        @replace_function(maze_class, "act")
        def record_action(env: Any, action: Any) -> Any:
            if (episode := getattr(env, "_episode_record", None)) and episode.is_training:
                statistics.current.record_action(env, action)
            return act(env, action)

        @replace_function(replay_class, "remember")
        def record_transition(*args: Any, **kwargs: Any) -> Any:
            statistics.current.record_transition(args[0], args[-1])
            self.recorder.record_stored_transition()
            provenance.record_transition(args[-1])
            return remember(*args, **kwargs)

        @replace_function(replay_class, "get_data")
        def record_replay(*args: Any, **kwargs: Any) -> Any:
            self.recorder.replay_count += 1
            batch = get_data(*args, **kwargs)
            statistics.current.record_replay(args[0])
            provenance.record_replay(batch[1])
            return batch

    def find_agent(self) -> DiscoveredAgent:
        fits_maze = partial(has_output_size, inputs=self._maze.reshape(1, -1), size=4)
        source = match_networks(self.recorder, self.settings["model_name"], fits_maze)
        candidates = discover_agents(self.namespace, source)
        trained = self._registry.list_candidates(self.namespace, fits_maze)
        # A declared `model` that cannot be called may be the student's work in another interface.
        if candidates and not networks.was_trained(candidates[0].agent, self.recorder):
            trained = trained if fits_maze(candidates[0].agent) else []
        compute_score = self._provenance.count_winning_starts
        self._model, description = select_best_agent(candidates, trained, compute_score)
        return description

    def compute_q_values(self, observation: list[list[float]]) -> list[float]:
        return networks.compute_outputs(self._model, np.array(observation)).ravel().tolist()

    def compute_policy(self) -> list[int]:
        return self._provenance.compute_policy(self._model)

    def inspect_network(self) -> dict[str, Any]:
        return inspect_network(self._model, self.compute_policy)

    def get_provenance(self) -> protocol.Provenance:
        is_control_run = bool(self.settings.get("without_rewards"))
        return self._provenance.summarize(self._model, all_networks=is_control_run)

    def get_training_statistics(self) -> protocol.TrainingStatistics:
        return self._statistics.summarize(self._model)

    def find_edited_checks(self) -> protocol.EditedChecks:
        env = self.provided["TreasureMaze"].TreasureMaze(self._maze)
        return helper_check.find_edited_checks(self.namespace, env)

    def has_trained_on_other_maze(self) -> bool:
        return self._trained_on_other_maze

    def compare_provided_module(self, name: str, source: str) -> list[str]:
        self.recorder.step_budget = 10**12
        reference_class = getattr(self.provided[name], name)
        return helper_check.find_differences(name, source, reference_class, self._maze)

    def _record_outcome(self, env: Any, result: Any) -> tuple[float, bool]:
        reward, status = result[1], result[2]
        if env._episode_record.is_training and env._episode_record.step_count == 1:
            self._trained_on_other_maze = not np.array_equal(env._maze, self._maze)
        self._provenance.last_reward = reward
        self._statistics.current.record_outcome(env, status)
        return float(reward), status == "win"
