"""Decide which faults the sampled updates of one network show."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grader.models.run_record import Symptom
from grader.runtime.network_diagnosis.observation import Location, Observation
from grader.runtime.network_diagnosis.target_sync import TargetNetworkTracker
from grader.runtime.networks import to_array
from grader.runtime.recorder import TrainingRecorder

_MIN_OBSERVATIONS = 2
# Wide margins, because a notebook may scale or shape its rewards.
_MIN_Q_LIMIT, _Q_LIMIT_PER_RETURN, _Q_LIMIT_WITHOUT_RETURNS = 30_000, 1000, 1e7
_RANGES = {
    "softmax": "positive and sum to 1",
    "relu": "never negative, and one that reaches 0 stops learning",
    "sigmoid": "between 0 and 1",
    "tanh": "between -1 and 1",
}
_LOWER_BOUNDS = {"sigmoid": 0, "tanh": -1}


@dataclass
class NetworkHistory:
    # The network's first weight.
    weight: Any
    update_count: int = 0
    next_sampled_update: float = 3
    observations: list[Observation] = field(default_factory=list)
    target_networks: TargetNetworkTracker | None = None

    @property
    def q_observations(self) -> list[Observation]:
        """Empty unless the network was repeatedly seen to be a Q-network."""
        found = [item for item in self.observations if item.q_values is not None]
        return found if len(found) >= _MIN_OBSERVATIONS else []


def diagnose_network(history: NetworkHistory, recorder: TrainingRecorder) -> Iterator[Symptom]:
    if history.observations:
        yield from _diagnose_divergence(history, recorder)
        yield from _diagnose_stale_gradients(history.observations)
        yield from _diagnose_broadcast(history.observations)
    if observations := history.q_observations:
        yield from _diagnose_output_activation(observations)
        yield from _diagnose_terminal_targets(observations)
        yield from _diagnose_target_network(history)


def _build_symptom(code: str, evidence: str, location: Location) -> Symptom:
    cell, line = location or (None, None)
    return Symptom(code=code, evidence=evidence, cell=cell, line=line)


def _diagnose_divergence(history: NetworkHistory, recorder: TrainingRecorder) -> Iterator[Symptom]:
    location = history.observations[-1].location
    if not np.isfinite(to_array(history.weight)).all():
        evidence = (
            f"After {history.update_count:,} updates, some of the network's weights were infinite "
            "or not numbers (NaN)."
        )
        yield _build_symptom("diverged", evidence, location)
        return
    largest_return = max((abs(e.total_reward) for e in recorder.training_episodes), default=None)
    limit, comparison = _Q_LIMIT_WITHOUT_RETURNS, ""
    if largest_return is not None:
        limit = max(_MIN_Q_LIMIT, _Q_LIMIT_PER_RETURN * largest_return)
        comparison = f", although no episode's return exceeded {largest_return:,.4g} in magnitude"
    for observation in history.q_observations:
        # The maximum of each row, because invalid actions may be masked with huge negative values.
        magnitude = np.median(np.abs(np.max(observation.q_values, axis=1)))  # type: ignore[arg-type]
        if magnitude > limit:
            evidence = (
                f"By update {observation.update_number:,}, Q-values had reached a magnitude of "
                f"{magnitude:.3g}{comparison}."
            )
            yield _build_symptom("diverged", evidence, location)
            return


def _diagnose_stale_gradients(observations: list[Observation]) -> Iterator[Symptom]:
    stale = [item for item in observations if item.stale_gradient_norm > 0]
    if len(stale) > max(_MIN_OBSERVATIONS, len(observations) / 2):
        last = stale[-1]
        evidence = (
            f"In {len(stale)} of {len(observations)} sampled updates, `backward()` added to the "
            f"gradient of the update before. At update {last.update_number:,}, that leftover had "
            f"norm {last.stale_gradient_norm:.3g} in the first layer."
        )
        yield _build_symptom("gradients-not-zeroed", evidence, last.loss_location)


def _diagnose_broadcast(observations: list[Observation]) -> Iterator[Symptom]:
    broadcasts = [item for item in observations if item.broadcast_size]
    if len(broadcasts) >= max(_MIN_OBSERVATIONS, len(observations) / 2):
        size = broadcasts[-1].broadcast_size
        evidence = (
            f"The loss of a batch of {size} was computed on a ({size}, {size}) tensor, which pairs "
            f"each row with every other. Shapes ({size},) and ({size}, 1) broadcast to that."
        )
        yield _build_symptom("loss-broadcasts", evidence, broadcasts[-1].loss_location)


def _diagnose_output_activation(observations: list[Observation]) -> Iterator[Symptom]:
    last = observations[-1]
    activation = last.output_activation
    if not activation or any(item.output_activation != activation for item in observations):
        return
    values = np.concatenate([np.ravel(item.q_values) for item in observations])  # type: ignore[arg-type]
    evidence = (
        f"The Q-network ends in a {activation}, so its values are {_RANGES[activation]}. "
        f"They ranged from {values.min():.3g} to {values.max():.3g}"
    )
    known = [item.targets for item in observations if item.targets is not None]
    targets = np.concatenate([np.empty(0), *known])
    if (targets := targets[np.isfinite(targets)]).size:
        evidence += f", and their targets from {targets.min():.3g} to {targets.max():.3g}"
    if (lower := _LOWER_BOUNDS.get(activation)) is not None:
        # These suit a task whose returns lie in their range.
        is_exceeded = np.any((targets < lower - 0.05) | (targets > 1.05))
        is_saturated = not targets.size and np.median(np.abs(last.q_values)) > 0.99  # type: ignore[arg-type]
        if not (is_exceeded or is_saturated):
            return
    yield _build_symptom("bounded-q-values", f"{evidence}.", last.output_location or last.location)


def _diagnose_terminal_targets(observations: list[Observation]) -> Iterator[Symptom]:
    examples = [item.bootstrapped_terminal for item in observations if item.bootstrapped_terminal]
    if len(examples) >= _MIN_OBSERVATIONS:
        reward, target = examples[-1]
        evidence = (
            f"A step that terminated its episode with reward {reward:.4g} had the target "
            f"{target:.4g}, which adds the discounted value of the terminal state. This was seen "
            f"in {len(examples)} of {len(observations)} sampled batches."
        )
        last = observations[-1]
        yield _build_symptom(
            "bootstraps-past-terminal", evidence, last.loss_location or last.location
        )


def _diagnose_target_network(history: NetworkHistory) -> Iterator[Symptom]:
    tracker, count = history.target_networks, history.update_count
    if tracker and (network := tracker.find_unsynced_network(count)):
        evidence = (
            f"Training queried a target network whose weights stayed the same through {count:,} "
            "updates of the trained network."
        )
        yield _build_symptom("target-never-synced", evidence, network.location)
