"""Track the random draws of training: actions for exploration, and batches for experience replay.

Only the size of each draw is examined, so this works with any environment and replay buffer.
"""

import math
import random
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np

from grader.runtime import frameworks
from grader.runtime.frameworks.base import DrawSizeFunction, FrameworkAdapter, get_range_draw_size
from grader.runtime.gym_acceleration.random_draws import patch_generator_class
from grader.runtime.patching import patch_method, replace_function
from grader.runtime.recorder import TrainingRecorder, UpdateIntervalCounter

# A smaller population is the cells of a grid, not a replay buffer.
_MIN_REPLAY_BUFFER_SIZE = 17


def _get_population_size(population: Any) -> int:
    return int(population) if isinstance(population, (int, np.integer)) else len(population)


_PYTHON_DRAWS: dict[str, DrawSizeFunction] = {
    "randint": lambda a, b: (b - a + 1, 1),
    "randrange": lambda start, stop=None, step=1: get_range_draw_size(start, stop),
    "choice": lambda seq: (len(seq), 1),
    "choices": lambda population, *_, k=1, **__: (len(population), k),
    "sample": lambda population, k, **_: (len(population), k),
}
_NUMPY_DRAWS: dict[str, DrawSizeFunction] = {
    "choice": lambda a, size=None, *_, **__: (_get_population_size(a), size),
    "permutation": lambda x, *_, **__: (_get_population_size(x), _get_population_size(x)),
}


class SamplingTracker:
    """Patches the sampling functions of Python, NumPy, Gymnasium and the frameworks.

    Attributes:
        random_actions: Counts the update intervals with a draw among `action_count` actions.
        replay_samples: Counts the update intervals with a batch drawn from a replay buffer.
        on_random_action: Called after each draw among `action_count` actions.
    """

    def __init__(self, recorder: TrainingRecorder, action_count: int) -> None:
        self.random_actions = UpdateIntervalCounter(recorder)
        self.replay_samples = UpdateIntervalCounter(recorder)
        self.on_random_action: Callable[[], None] = lambda: None
        self._action_count = action_count
        # Subclasses, since NumPy's class is immutable, and Python's is also used by libraries.
        numpy_rng_class = type("Generator", (np.random.Generator,), {})
        patch_generator_class(numpy_rng_class)
        python_rng_class = type("Random", (random.Random,), {})
        for owner, draws, first_argument in (
            (random, _PYTHON_DRAWS, 0),
            (python_rng_class, _PYTHON_DRAWS, 1),
            (np.random, {**_NUMPY_DRAWS, "randint": get_range_draw_size}, 0),
            (numpy_rng_class, {**_NUMPY_DRAWS, "integers": get_range_draw_size}, 1),
        ):
            for name, get_size in draws.items():
                self._patch_draw(owner, name, get_size, first_argument)
        vars(random)["Random"] = python_rng_class
        sample_space = gymnasium.spaces.Discrete.sample

        @replace_function(gymnasium.spaces.Discrete, "sample")
        def sample(space: Any, mask: Any = None, probability: Any = None) -> Any:
            result = sample_space(space, mask, probability)
            self._record_draw(int(space.n), 1)
            return result

        @patch_method(np.random, "default_rng", per_step=True)
        def create_tracked_rng(original: Any, *args: Any, **kwargs: Any) -> Any:
            return numpy_rng_class(original(*args, **kwargs).bit_generator)

        frameworks.register_import_hook(self._patch_framework)

    def _patch_framework(self, adapter: FrameworkAdapter) -> None:
        for (owner, name), get_size in adapter.get_patch_targets().sampling_functions.items():
            self._patch_draw(owner, name, get_size, 0)

    def _patch_draw(self, owner: Any, name: str, get_size: Any, first_argument: int) -> None:
        """`get_size` receives the positional arguments from index `first_argument` on."""
        original = getattr(owner, name)

        @replace_function(owner, name)
        def draw(*args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            try:
                population_size, shape = get_size(*args[first_argument:], **kwargs)
                # `np.iterable` is slow for a scalar, because it catches an exception.
                is_scalar = shape is None or type(shape) is int or not np.iterable(shape)
                sample_size = (shape or 1) if is_scalar else math.prod(shape)
                self._record_draw(int(population_size), sample_size)
            except TypeError, ValueError:
                pass
            return result

    def _record_draw(self, population_size: int, sample_size: int) -> None:
        # An upper bound that excludes the last action is a common off-by-one error.
        off_by_one = population_size == self._action_count - 1 and sample_size == 1
        if population_size == self._action_count or off_by_one:
            self.random_actions.record_event()
            self.on_random_action()
        elif population_size >= _MIN_REPLAY_BUFFER_SIZE and sample_size > 1:
            self.replay_samples.record_event()
