"""Experience replay: remember moves, and turn a sample of them into training data."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

Batch = tuple[NDArray[Any], NDArray[Any]]


class GameExperience:
    """Both of the course's versions, told apart by their arguments.

    GameExperience(model, max_memory=100, discount=0.95), with get_data(data_size=10)
    GameExperience(model, target_model, max_memory=100, discount=0.95), with get_data(batch_size=32)
    """

    def __init__(self, model: Any, *args: Any, **kwargs: Any) -> None:
        self._has_target = "target_model" in kwargs or bool(args and not isinstance(args[0], Real))
        if self._has_target:
            self.target_model = kwargs.pop("target_model") if "target_model" in kwargs else args[0]
            args = args[1:]
        self.model = model
        self.num_actions = model.output_shape[-1]
        self.memory: list[Any] = []
        self._configure(*args, **kwargs)

    def _configure(self, max_memory: int = 100, discount: float = 0.95) -> None:
        self.max_memory = max_memory
        self.discount = discount

    def remember(self, episode: Any) -> None:
        """Store [state, action, reward, next_state, done], forgetting the oldest when full."""
        self.memory.append(episode)
        if len(self.memory) > self.max_memory:
            del self.memory[0]

    def predict(self, envstate: Any) -> Any:
        """The model's Q-value for each action in one state."""
        if not self._has_target:
            return self.model.predict(envstate)[0]
        return _called(self.model, np.atleast_2d(np.asarray(envstate, np.float32)))[0]

    def sample(self, batch_size: int = 32) -> list[Any]:
        """Draw exactly this many moves, with repeats only while the memory is short."""
        size = len(self.memory)
        # The draws of np.random.choice, without its checks.
        chosen = (
            np.random.permutation(size)[:batch_size]
            if size >= batch_size
            else np.random.randint(size, size=batch_size)
        )
        return [self.memory[index] for index in chosen.tolist()]

    def get_data(self, *args: Any, **kwargs: Any) -> Batch:
        """Return (inputs, targets) for a random sample of remembered moves."""
        return (self._from_target if self._has_target else self._from_model)(*args, **kwargs)

    def _from_model(self, data_size: int = 10) -> Batch:
        if not self.memory:
            raise IndexError("There is nothing to replay yet: call remember() first.")
        return self._build_batch(self.sample(min(data_size, len(self.memory))))

    def _from_target(self, batch_size: int = 32) -> Batch:
        return self._build_batch(self.sample(batch_size))

    def _build_batch(self, moves: list[Any]) -> Batch:
        rows = len(moves)
        states = _states(moves, np.float32 if self._has_target else np.float64)
        if self._has_target:
            values = _called(self.model, states[:rows])
            later = _called(self.target_model, states[rows:])
        else:
            values, later = np.split(np.array(self.model.predict(states), np.float64), [rows])
        return states[:rows], self._targets(moves, values, later)

    def _targets(self, moves: list[Any], values: NDArray[Any], later: NDArray[Any]) -> NDArray[Any]:
        best = later.max(axis=1).tolist()
        discount = self.discount
        for row, (_, action, reward, _, done) in enumerate(moves):
            values[row, action] = reward if done else reward + discount * best[row]
        return values


def _states(moves: list[Any], dtype: type) -> NDArray[Any]:
    """Each move's state, then each move's next state."""
    states: NDArray[Any] = np.concatenate([move[0] for move in moves] + [move[3] for move in moves])
    return states.astype(dtype, copy=False)


def _called(model: Any, states: NDArray[Any]) -> NDArray[Any]:
    values: NDArray[Any] = model(states, training=False).numpy()
    return values
