"""The evaluator's grid environment. Notebooks define their own."""

from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

# Down, up, right, left, as (rows, columns).
MOVES = ((1, 0), (-1, 0), (0, 1), (0, -1))


class GridWorld(gymnasium.Env[NDArray[np.int64], int]):
    """From (0, 0) to (size, size): +1 for each move that comes closer, and -1 for any other."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Box(0, size, (2,), np.int64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.int64], dict[str, Any]]:
        super().reset(seed=seed)
        self._position, self._step_count = np.zeros(2, np.int64), 0
        return self._position.copy(), {}

    def step(self, action: int) -> tuple[NDArray[np.int64], int, bool, bool, dict[str, Any]]:
        previous = self._position
        self._position = np.clip(previous + MOVES[action], 0, self.size)
        self._step_count += 1
        reward = 1 if self._position.sum() > previous.sum() else -1
        terminated = bool((self._position == self.size).all())
        return self._position.copy(), reward, terminated, self._step_count > 2 * self.size, {}
