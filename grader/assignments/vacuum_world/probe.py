"""The part of vacuum-world that runs in the sandbox."""

from functools import partial
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

from grader.assignments.vacuum_world.protocol import MOVES, DiscoveredModels, ModelDescription
from grader.models.requests import DqnComponentCounts, NetworkInspection
from grader.runtime import networks, probe
from grader.runtime.agent_discovery import (
    AgentCandidate,
    describe_candidates,
    discover_agents,
    select_best_agent,
)
from grader.runtime.agent_discovery import namespace as sources
from grader.runtime.episode_hooks import record_episodes
from grader.runtime.network_inspection import inspect_network
from grader.runtime.patching import patch_method
from grader.runtime.sampling_tracker import SamplingTracker

_CONTROL_EPISODE_STEPS = 20


class Probe(probe.Probe):
    def prepare(self) -> None:
        self._sampling = SamplingTracker(self.recorder, 4)
        self._registry = sources.TrainedNetworkRegistry()
        self.recorder.on_network_switch = self._registry.register_network
        self._differences: set[str] = set()
        states = np.arange(self.settings["size"] ** 2)[:, None]
        one_hot = np.eye(len(states))[:, None]
        # Each encoding holds a network's input for every state.
        indices = states[:, None]
        self._encodings = [one_hot, one_hot[:, None], indices.astype(float), states, indices]
        if self.settings.get("without_rewards"):

            @patch_method(FrozenLakeEnv, "step")
            def hide_reward(original: Any, env: Any, action: Any) -> Any:
                # The dirt cannot be found, so every episode is truncated.
                state = original(env, action)[0]
                truncated = env._episode_record.step_count >= _CONTROL_EPISODE_STEPS
                return state, 0.0, False, truncated, {}

        record_episodes(self.recorder, FrozenLakeEnv, get_outcome=self._record_outcome)

    def _record_outcome(self, env: Any, result: Any) -> tuple[float, bool]:
        if env._episode_record.is_training and env._episode_record.step_count == 1:
            if b"H" in env.desc:
                self._differences.add("holes")
            if len(env.P[0][0]) > 1:
                self._differences.add("slippery ice")
            if env.desc.shape != (self.settings["size"], self.settings["size"]):
                self._differences.add("another size")
        return float(result[1]), result[1] > 0

    def count_dqn_components(self) -> DqnComponentCounts:
        return DqnComponentCounts(random_actions=self._sampling.random_actions.count)

    def list_environment_differences(self) -> list[str]:
        return sorted(self._differences)

    def find_models(self, routes: list[Any]) -> DiscoveredModels:
        """Select a network for each experiment."""
        model_name, experiment_count = self.settings["model_name"], len(routes)

        def match_one_per_experiment(namespace: dict[str, Any]) -> list[AgentCandidate]:
            trained = sources.find_networks(namespace, self._is_trained_q_network)
            if model_name not in namespace and len(trained) == experiment_count > 1:
                return [AgentCandidate(" and ".join(trained), trained)]
            return []

        named = sources.match_variable(self.settings["models_name"], _is_nonempty_collection)
        if candidates := discover_agents(self.namespace, named, match_one_per_experiment):
            collection = candidates[0].agent
            models = list(collection.values() if isinstance(collection, dict) else collection)
        else:
            source = sources.match_networks(self.recorder, model_name, self._is_q_network)
            candidates = discover_agents(self.namespace, source)
            models = [candidates[0].agent if candidates else None]
        # A single model serves every experiment; in a longer list, missing ones are None.
        padding = models[0] if len(models) == 1 else None
        self._models = [*models, *[padding] * experiment_count][:experiment_count]
        has_discarded = len(self.recorder.get_trained_weights()) > len(set(map(id, self._models)))
        discovered = dict(describe_candidates(candidates))
        # A declared list assigns the networks to the experiments.
        if not named(self.namespace) and all(map(self._is_q_network, self._models)):
            trained = self._registry.list_candidates(self.namespace, self._is_q_network)
            if selection := self._select_best_models(trained, routes):
                discovered = selection
                has_discarded = len(self.recorder.get_trained_weights()) > len(trained)
        return DiscoveredModels(**discovered, has_discarded_networks=has_discarded)

    def _select_best_models(
        self, trained: list[AgentCandidate], routes: list[Any]
    ) -> dict[str, Any] | None:
        """Replace each experiment's network by the best trained one, and describe the result."""
        defaults, descriptions = list(self._models), []
        names = {id(candidate.agent): candidate.name for candidate in trained}
        for index, (starts, dirt) in enumerate(routes):
            name = names.get(id(defaults[index]), self.settings["model_name"])
            self._models[index], description = select_best_agent(
                [AgentCandidate(name, defaults[index])],
                trained,
                partial(self._compute_route_score, starts=starts, dirt=tuple(dirt)),
            )
            descriptions.append(description)
        compared_count = max(description.compared_count for description in descriptions)
        if not compared_count:
            return None
        name = " and ".join(dict.fromkeys(str(description.name) for description in descriptions))
        return {"name": name[:200], "is_network": True, "compared_count": compared_count}

    def _compute_route_score(self, model: Any, starts: list[Any], dirt: Any) -> tuple[float, bool]:
        """Score by the shortest greedy path to `dirt`, then by whether `model` was trained."""
        if not (networks.is_network(model) and self._has_trained_weights(model)):
            return -np.inf, False
        size, inputs, scores = self.settings["size"], self._find_encoding(model), [-np.inf]
        for start in starts:
            path = [tuple(start)]
            while path[-1] != dirt and path[-1] not in path[:-1]:
                row, column = path[-1]
                q_values = networks.compute_outputs(model, inputs[row * size + column].copy())
                path.append(tuple(np.clip(np.add(path[-1], MOVES[q_values.argmax()]), 0, size - 1)))
            if path[-1] == dirt:
                scores.append(-len(path))
        return max(scores), True

    def _find_encoding(self, model: Any) -> Any:
        return next((e for e in self._encodings if _accepts(model, e)), self._encodings[0])

    def describe_model(self, experiment_index: int) -> ModelDescription:
        model = self._models[experiment_index]
        if model is None:
            raise LookupError("there is no network for this experiment")
        inputs = self._find_encoding(model)

        def compute_q_values() -> list[Any]:
            return [networks.compute_outputs(model, x.copy()).ravel().tolist() for x in inputs]

        q_values, is_network = compute_q_values(), networks.is_network(model)
        inspection = inspect_network(model, lambda: np.argmax(compute_q_values(), axis=1).tolist())
        return ModelDescription(
            q_values=q_values,
            inspection=NetworkInspection.model_validate(inspection),
            is_network=is_network,
            was_trained=is_network and self._has_trained_weights(model),
        )

    def _is_q_network(self, model: Any) -> bool:
        return any(_accepts(model, encoding) for encoding in self._encodings)

    def _is_trained_q_network(self, model: Any) -> bool:
        return networks.was_trained(model, self.recorder) and self._is_q_network(model)

    def _has_trained_weights(self, model: Any) -> bool:
        """Return whether `model` was trained, or is a copy of a network that was."""
        if networks.was_trained(model, self.recorder):
            return True
        first = networks.to_array(networks.get_weights(model)[0])
        trained = map(networks.to_array, self.recorder.get_trained_weights())
        return any(np.array_equal(first, weights) for weights in trained)


def _accepts(model: Any, encoding: Any) -> bool:
    return sources.has_output_size(model, encoding[0].copy(), 4)


def _is_nonempty_collection(value: Any) -> bool:
    return isinstance(value, list | tuple | dict) and len(value) > 0
