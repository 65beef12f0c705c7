"""Track where a network's policy comes from. Runs in the sandbox."""

from collections import Counter, defaultdict
from contextlib import suppress
from typing import Any

import keras
import numpy as np
from numpy.typing import NDArray

from grader.assignments.treasure_maze.protocol import MAX_POLICY_SNAPSHOTS, Provenance
from grader.runtime import networks
from grader.runtime.patching import patch_method

_SNAPSHOT_INTERVAL = 100
# Left, up, right, down, as (rows, columns).
_MOVES = ((0, -1), (-1, 0), (0, 1), (1, 0))


class ProvenanceTracker:
    def __init__(self, maze_class: type, maze: NDArray[Any]) -> None:
        self.last_reward: Any = None
        env, observations = maze_class(maze), []
        for cell in env.free_cells:
            env.reset(cell)
            observations.append(env.observe())
        self._observations = np.concatenate(observations)
        self._free_cells = list(env.free_cells)
        self._treasure = (len(maze) - 1, len(maze[0]) - 1)
        # Both by the id of the model, which the probe's registry keeps alive.
        self._snapshots: defaultdict[int, list[list[int]]] = defaultdict(list)
        self._update_counts: Counter[int] = Counter()
        self._replayed_targets = b""
        self._has_external_data = False
        self._assigned_layer_ids: set[int] = set()

        def record_assignment(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._assigned_layer_ids.add(id(layer))
            return original(layer, *args, **kwargs)

        patch_method(keras.Layer, "set_weights")(record_assignment)
        patch_method(keras.Model, "set_weights")(record_assignment)
        patch_method(keras.Model, "load_weights")(record_assignment)

    def record_transition(self, transition: Any) -> None:
        # Not `suppress`, which is slow for a hook that runs at every step.
        try:
            if transition[2] != self.last_reward:
                self._has_external_data = True
        except Exception:
            pass

    def record_replay(self, targets: Any) -> None:
        self._replayed_targets = np.asarray(targets, np.float32).tobytes()

    def record_update(self, model: Any, targets: Any) -> None:
        if not self._has_external_data:
            try:
                target_bytes = np.asarray(targets, np.float32).tobytes()
                self._has_external_data = target_bytes != self._replayed_targets
            except Exception:
                self._has_external_data = True
        count = self._update_counts[id(model)]
        self._update_counts[id(model)] = count + 1
        # Also at powers of two, since training soon degrades a solution that was pasted in.
        if model is not None and (count % _SNAPSHOT_INTERVAL == 0 or count.bit_count() == 1):
            with suppress(Exception):
                policy = self.compute_policy(model)
                self._snapshots[id(model)][MAX_POLICY_SNAPSHOTS - 1 :] = [policy]

    def compute_policy(self, model: Any) -> list[int]:
        observations = self._observations
        # Only a network is known to accept more than one observation per call.
        batches = [observations] if networks.is_network(model) else list(observations[:, None])
        q_values = np.concatenate([networks.compute_outputs(model, batch) for batch in batches])
        actions: list[int] = q_values.reshape(len(observations), 4).argmax(axis=1).tolist()
        return actions

    def count_winning_starts(self, model: Any) -> int:
        """Count the starts from which `model` reaches the treasure, or -1 if it has no policy."""
        try:
            policy = dict(zip(self._free_cells, self.compute_policy(model), strict=True))
        except Exception:
            return -1
        win_count = 0
        for cell in self._free_cells:
            visited = set()
            while cell in policy and cell not in visited:
                visited.add(cell)
                row_step, column_step = _MOVES[policy[cell]]
                cell = (cell[0] + row_step, cell[1] + column_step)
            win_count += cell == self._treasure
        return win_count

    def summarize(self, model: Any, *, all_networks: bool) -> Provenance:
        """Describe `model`, with the snapshots of the other networks too if `all_networks`."""
        snapshots = self._snapshots.get(id(model))
        # An untrained `model` may be a copy of any network that was trained.
        if all_networks or not snapshots:
            snapshots = [policy for series in self._snapshots.values() for policy in series]
        layers = [model, *getattr(model, "layers", [])]
        was_assigned = any(id(layer) in self._assigned_layer_ids for layer in layers)
        is_external = self._has_external_data or was_assigned
        snapshots = snapshots[:MAX_POLICY_SNAPSHOTS]
        return Provenance(policy_snapshots=snapshots, has_external_inputs=is_external)


def withhold_rewards(maze_class: type) -> None:
    """Pay no reward, and report every ending as a loss. Episodes end when they otherwise would."""

    @patch_method(maze_class, "game_status")
    def hide_win(original: Any, env: Any) -> str:
        return "not_over" if original(env) == "not_over" else "lose"

    @patch_method(maze_class, "act")
    def hide_reward(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
        observation, _, status = original(env, *args, **kwargs)
        return observation, 0.0, status
