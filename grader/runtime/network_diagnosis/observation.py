"""What is observed between two consecutive updates of a network, in any framework."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from grader.runtime.patching import patch_method
from grader.runtime.student_code import get_calling_line

# In a smaller batch, a square shape may be a coincidence.
MIN_BROADCAST_SIZE = 8
_MAX_FORWARD_PASSES = 300
# With this many events and no update, training has ended.
_MAX_EVENTS = 5000

# A cell and a line.
type Location = tuple[int, int] | None


class ForwardPass(NamedTuple):
    inputs: Any
    outputs: Any
    location: Location = None


@dataclass
class Observation:
    """The evidence about one update. Whatever could not be observed keeps its default."""

    update_number: int = 0
    location: Location = None
    # Set only for a network that is regressed on the value of one action in each row.
    q_values: NDArray[Any] | None = None
    # The target of that action, for each row.
    targets: NDArray[Any] | None = None
    output_activation: str = ""
    output_location: Location = None
    # The n of a loss that is computed on an (n, n) broadcast.
    broadcast_size: int = 0
    loss_location: Location = None
    # The norm of an earlier update's gradient that this update's gradient was added to.
    stale_gradient_norm: float = 0.0
    # The reward and the target of a terminal transition whose target includes a next state's value.
    bootstrapped_terminal: tuple[float, float] | None = None
    # The first weights of the networks shaped like the trained one that were queried, by their ids.
    queried_weights: dict[int, tuple[Any, Location]] = field(default_factory=dict)


class UpdateObserver(ABC):
    """Hooks a framework from one update of `weight` to the next. No hook outlives `close`."""

    def __init__(self, weight: Any) -> None:
        self.weight = weight
        self.observation = Observation()
        self.forward_passes: deque[ForwardPass] = deque(maxlen=_MAX_FORWARD_PASSES)
        self.is_open = True
        self._event_count = 0
        self._cleanup = ExitStack()

    @abstractmethod
    def install_hooks(self, model: Any) -> None:
        """Start observing. `model` is the network of the previous update, if known."""

    @abstractmethod
    def inspect_update(self, model: Any, targets: Any) -> None:
        """Complete `observation`, just before the update. Either argument is None if unknown."""

    def close(self) -> None:
        self.is_open = False
        self._cleanup.close()

    def _run_hook(self, hook: Callable[..., None], *args: Any) -> None:
        self._event_count += 1
        # A failed observation must not reach the notebook.
        with suppress(Exception):
            if self._event_count > _MAX_EVENTS:
                self.close()
            elif self.is_open:
                hook(*args)

    def _patch_temporarily(self, owner: type, name: str, wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)
        patch_method(owner, name)(wrapper)
        patched = getattr(owner, name)

        @self._cleanup.callback
        def restore() -> None:
            # A later patch must survive. The wrapper beneath it does nothing once closed.
            if getattr(owner, name) is patched:
                setattr(owner, name, original)

    def _record_weight(self, weight: Any) -> None:
        queried = self.observation.queried_weights
        is_new = weight is not self.weight and id(weight) not in queried
        if is_new and tuple(weight.shape) == tuple(self.weight.shape):
            queried[id(weight)] = weight, get_calling_line()


def extract_action_targets(predictions: NDArray[Any], targets: NDArray[Any]) -> NDArray[Any] | None:
    """Return each row's changed entry, if `targets` is `predictions` with one entry replaced."""
    if predictions.shape != targets.shape or targets.ndim != 2 or targets.shape[1] < 2:
        return None
    is_changed = np.abs(predictions - targets) > 1e-6 * np.abs(predictions)
    change_counts = is_changed.sum(axis=1)
    if change_counts.max() != 1:
        return None
    return np.where(change_counts, (targets * is_changed).sum(axis=1), np.nan)
