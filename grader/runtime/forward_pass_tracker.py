"""Track which networks run a forward pass, during training and during evaluation."""

from typing import Any

from grader.runtime import frameworks
from grader.runtime.recorder import TrainingRecorder, UpdateIntervalCounter


class ForwardPassTracker:
    """Identifies a network by a weight: see `FrameworkAdapter.install_forward_hook`.

    Attributes:
        recent_weights: The weights used since `clear_recent`, by their ids.
        latest_output: The output of the last forward pass since `clear_recent`.
    """

    def __init__(self, recorder: TrainingRecorder) -> None:
        self.recent_weights: dict[int, Any] = {}
        self.latest_output: Any = None
        self._recorder = recorder
        self._usage: dict[int, tuple[Any, UpdateIntervalCounter]] = {}
        frameworks.register_import_hook(lambda adapter: adapter.install_forward_hook(self._record))

    def clear_recent(self) -> None:
        self.recent_weights = {}
        self.latest_output = None

    def count_target_network_uses(self) -> int:
        """Count the update intervals that used an untrained network shaped like a trained one."""
        trained_weights = self._recorder.get_trained_weights()
        shapes = {tuple(getattr(weight, "shape", ())) for weight in trained_weights}
        # A sum, because a notebook may create a new target network at each synchronisation.
        return sum(
            uses.count
            for weight, uses in self._usage.values()
            if uses.count > 1
            and tuple(weight.shape) in shapes
            and not self._recorder.was_trained(weight)
        )

    def _record(self, output: Any, weights: list[Any]) -> None:
        self.latest_output = output
        for weight in weights:
            self.recent_weights[id(weight)] = weight
            if id(weight) not in self._usage:
                self._usage[id(weight)] = weight, UpdateIntervalCounter(self._recorder)
            self._usage[id(weight)][1].record_event()
