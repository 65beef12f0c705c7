"""Show that the target of a terminal transition includes the value of the state after it."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

from grader.runtime.network_diagnosis.observation import ForwardPass
from grader.runtime.networks import to_array
from grader.runtime.patching import patch_method

_MAX_STATES = 20_000
_MIN_BATCH_SIZE = 8
_MAX_PASSES = 4
_TOLERANCE = 1e-5


class TerminalStates:
    """Records the real-valued observations that terminate episodes of `gymnasium.make`."""

    def __init__(self) -> None:
        # By the bytes of the observation, as float32.
        self._rewards: dict[bytes, float] = {}

        @patch_method(gymnasium.wrappers.OrderEnforcing, "step")
        def record_step(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            is_terminal = result[2] is True or result[2] is np.True_
            if is_terminal and len(self._rewards) < _MAX_STATES:
                state = result[0]
                if isinstance(state, np.ndarray) and state.dtype.kind == "f" and state.ndim == 1:
                    self._rewards[state.astype(np.float32).tobytes()] = result[1]
            return result

    def find_bootstrapped_target(
        self, forward_passes: Iterable[ForwardPass], targets: NDArray[Any]
    ) -> tuple[float, float] | None:
        """Return the reward and target of a terminal row that follows the other rows' formula."""
        if not self._rewards or len(targets) < _MIN_BATCH_SIZE:
            return None
        width = len(next(iter(self._rewards))) // 4
        batches = [
            (to_array(inputs).astype(np.float32), to_array(outputs).astype(float))
            for inputs, outputs, _ in forward_passes
            if tuple(getattr(inputs, "shape", ())) == (len(targets), width)
            # A hidden layer is wider than this, and usually has the same inputs.
            and outputs.shape[-1] <= 20
        ][-_MAX_PASSES:]
        # In Double DQN, one network selects the action and another values it.
        for (states, values), (other_states, other_values) in product(batches, repeat=2):
            if values.shape == other_values.shape and np.array_equal(states, other_states):
                next_values = values[np.arange(len(values)), other_values.argmax(axis=1)]
                for state, value, target in zip(states, next_values, targets, strict=True):
                    reward = self._rewards.get(state.tobytes())
                    if reward is not None and _fits_batch(
                        (target - reward) / value, next_values, targets
                    ):
                        return float(reward), float(target)
        return None


def _fits_batch(discount: float, next_values: NDArray[Any], targets: NDArray[Any]) -> bool:
    """Whether most rows are one same reward plus `discount` times their next state's value."""
    tolerance = _TOLERANCE * (1 + np.abs(next_values).max())
    # Values that hardly differ would fit any discount.
    lower, upper = np.percentile(next_values, [30, 70])
    if not 0.5 < discount < 1 + 1e-4 or upper - lower < 100 * tolerance:
        return False
    rewards = targets - discount * next_values
    return bool(np.mean(np.abs(rewards - np.nanmedian(rewards)) < tolerance) > 0.75)
