"""The part of wumpus that runs in the sandbox."""

import sys
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from grader.assignments.wumpus import action_names, agent_interfaces
from grader.assignments.wumpus.action_names import ACTION_NAMES
from grader.assignments.wumpus.agent_interfaces import Player, identify_agent
from grader.assignments.wumpus.loop_discovery import LoopDiscovery
from grader.assignments.wumpus.loop_player import LoopPlayer
from grader.assignments.wumpus.protocol import DiscoveredPlayer, EnvironmentReport, NetworkUsage
from grader.models.requests import AgentDescription, DqnComponentCounts
from grader.runtime import networks, probe
from grader.runtime.agent_discovery import AgentCandidate, describe_candidates, discover_agents
from grader.runtime.agent_discovery.namespace import find_networks, has_output_size, match_networks
from grader.runtime.episode_hooks import record_episodes
from grader.runtime.forward_pass_tracker import ForwardPassTracker
from grader.runtime.patching import patch_method
from grader.runtime.sampling_tracker import SamplingTracker
from grader.runtime.saved_weights import SavedWeightsTracker
from grader.runtime.student_code import is_student_file


class Probe(probe.Probe):
    def prepare(self) -> None:
        self._cave = cave = self.provided["wumpus_cave"]
        self._saved = SavedWeightsTracker(self.recorder, self.settings.get("weight_files", []))
        self._forward_passes = ForwardPassTracker(self.recorder)
        self._sampling = SamplingTracker(self.recorder, len(ACTION_NAMES))
        self._snapshots = agent_interfaces.InitialAgentSnapshots()
        self._used_provided_features = self._stepped_with_numbers = False
        self._loops = LoopDiscovery(cave.Environment, self.recorder)
        self._loop_player: LoopPlayer | None = None
        self._has_opened_without_network = False
        self._reset_usage()
        # Students' own percept classes have these attributes.
        cave.Percept.is_terminated = cave.Percept.isTerminated = property(lambda p: p.done)
        cave.Percept.show = cave.Percept.__repr__
        record_episodes(
            self.recorder,
            cave.Environment,
            reset_method="init",
            get_outcome=lambda env, percept: (percept.reward, env.ending == "gold"),
        )

        @patch_method(cave.Environment, "step")
        def record_action_type(original: Any, env: Any, action: Any) -> Any:
            self._stepped_with_numbers |= not isinstance(action, cave.Action)
            return original(env, action)

        @patch_method(cave.Belief, "__init__")
        def record_belief(original: Any, *args: Any, **kwargs: Any) -> None:
            self._used_provided_features = True
            original(*args, **kwargs)

    def count_dqn_components(self) -> DqnComponentCounts:
        return DqnComponentCounts(
            replay_samples=self._sampling.replay_samples.count,
            target_network_uses=self._forward_passes.count_target_network_uses(),
            random_actions=self._sampling.random_actions.count,
        )

    def run_adapter(self, source: str) -> None:
        exec(compile(source, "wumpus_adapter.py", "exec"), self.namespace)

    def find_player(self) -> DiscoveredPlayer:
        if self._saved.files_read and self.recorder.update_count:
            self._loops.snapshot_trained_weights()
        self._saved.restore_weights()
        self._action_order = self._infer_action_order()
        player, candidates = self._find_percept_player()
        if player is None:
            player, candidates = self._find_network_player()
        if player is not None:
            self._player = player
        return DiscoveredPlayer(
            **dict(describe_candidates(candidates if player else [])),
            interface=player.interface if player else None,
            network_names=list(find_networks(self.namespace))[:5],
            weight_files_read=sorted(self._saved.files_read)[:5],
        )

    def inspect_environment(self) -> EnvironmentReport:
        return self._loops.inspect_environment()

    def count_agents(self) -> int:
        self.recorder.step_budget = sys.maxsize
        has_network = bool(self.recorder.update_count or find_networks(self.namespace))
        bindings = self.namespace.copy()
        count = self._loops.count_loops(requires_network=has_network)
        self.namespace.update(bindings)
        return count

    def prepare_agent(self, index: int) -> AgentDescription:
        return self._loops.prepare_loop(index)

    def select_agent(self, index: int) -> None:
        self._loop_player = player = self._loops.select_loop(index)
        self._player = Player("loop", player.reset, player.act)
        self._reset_usage()

    def choose_action(self, observation: dict[str, Any], is_first_step: bool) -> str:
        """Return the action's name, or "" for a number whose meaning is not known."""
        percept = self._cave.Percept(*observation.values())
        self._forward_passes.clear_recent()
        if is_first_step:
            self._player.reset()
        elif self._has_opened_without_network:
            # Some loops open with a fixed or random action, which is half of a two-step episode.
            self._action_count -= 1
        self._has_opened_without_network = False
        name = action_names.parse_action(self._player.act(percept), self._action_order)
        if name is None:
            return ""
        self._action_count += 1
        self._has_opened_without_network = is_first_step and not self._forward_passes.recent_weights
        if self._forward_passes.recent_weights:
            self._network_action_count += 1
            self._queried_weights |= self._forward_passes.recent_weights
            output = self._forward_passes.latest_output
            if hasattr(output, "shape") and np.prod(tuple(output.shape)) == len(ACTION_NAMES):
                self._decision_counts[int(networks.to_array(output).argmax()), name] += 1
        return name

    def get_network_usage(self) -> NetworkUsage:
        # An output index stands for the action that most often followed it.
        agreeing: Counter[int] = Counter()
        for (index, _), count in self._decision_counts.items():
            agreeing[index] = max(agreeing[index], count)
        return NetworkUsage(
            query_rate=self._network_action_count / max(1, self._action_count),
            agreement_rate=agreeing.total() / self._decision_counts.total() if agreeing else 1.0,
            uses_saved_weights=self._saved.has_loaded_any(list(self._queried_weights.values())),
            uses_trained_weights=any(map(self._is_trained, self._queried_weights.values())),
            reads_unseen_cells=bool(self._loop_player and self._loop_player.has_diverged),
        )

    def _is_trained(self, weight: Any) -> bool:
        """A copy counts too, such as a model that the notebook saved and loaded again."""
        return self.recorder.was_trained(weight) or any(
            np.array_equal(networks.to_array(weight), networks.to_array(trained))
            for trained in self.recorder.get_trained_weights()
        )

    def _reset_usage(self) -> None:
        self._action_count = self._network_action_count = 0
        self._has_opened_without_network = False
        self._queried_weights: dict[int, Any] = {}
        # By the index of the network's highest output, and the action that was taken.
        self._decision_counts: Counter[tuple[int, str]] = Counter()

    def _infer_action_order(self) -> tuple[str, ...] | None:
        scopes = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
        scopes = [scope for scope in scopes if is_student_file(scope.get("__file__"))]
        objects = [value for scope in (self.namespace, *scopes) for value in scope.values()]
        provided = self._cave.Action
        orders = action_names.find_action_orders(v for v in objects if v is not provided)
        uses_provided = self.recorder.started_episode_count or any(v is provided for v in objects)
        if self._stepped_with_numbers or (uses_provided and not orders):
            orders |= action_names.find_action_orders([provided])
        return orders.pop() if len(orders) == 1 else None

    def _find_percept_player(self) -> tuple[Player | None, list[AgentCandidate]]:
        name = self.settings["agent_name"]
        sources = agent_interfaces.list_agent_sources(name, self._snapshots)
        if not (candidates := discover_agents(self.namespace, *sources)):
            return None, []
        best, *others = candidates
        if best.agent is self.namespace.get(name) and agent_interfaces.follows_contract(best.agent):
            return agent_interfaces.create_contract_player(best.agent), candidates
        others = [c for c in others if identify_agent(c.agent) != identify_agent(best.agent)]
        return agent_interfaces.create_percept_player(best.agent, self._snapshots), [best, *others]

    def _find_network_player(self) -> tuple[Player | None, list[AgentCandidate]]:
        imports_provided = any(value is self._cave.WumpusEnv for value in self.namespace.values())
        if not (self._used_provided_features or imports_provided):
            return None, []
        features = self._cave.Belief().features()[None]
        fits = partial(has_output_size, inputs=features, size=len(ACTION_NAMES))
        candidates = discover_agents(self.namespace, match_networks(self.recorder, "model", fits))
        network = candidates[0].agent if candidates else None
        if not networks.is_network(network) or not fits(network):
            return None, []
        return agent_interfaces.create_network_player(network, self._cave), candidates
