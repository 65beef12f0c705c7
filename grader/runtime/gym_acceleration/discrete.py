"""`sample` and `contains` of a `Discrete` space with the default dtype."""

from functools import lru_cache
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding

from grader.runtime.gym_acceleration.random_draws import INTEGER_TYPES, draw_index
from grader.runtime.patching import replace_function

_INT64 = np.dtype(np.int64)
_MAX_LISTED_SIZE = 4096
_MAX_VALUE = 2**63 - 1


@lru_cache(maxsize=64, typed=True)
def _list_values(size: Any, start: Any, dtype: Any) -> tuple[Any, ...]:
    """Return the values of a small space with the default types, and none for any other."""
    is_default = dtype == _INT64 and type(size) is type(start) is np.int64
    return tuple(start + np.arange(size)) if is_default and size <= _MAX_LISTED_SIZE else ()


def install() -> None:
    library_sample, library_contains = Discrete.sample, Discrete.contains
    generator_class = seeding.RandomNumberGenerator

    @replace_function(Discrete, "sample")
    def sample(space: Any, mask: Any = None, probability: Any = None) -> Any:
        if mask is None and probability is None and type(space._np_random) is generator_class:
            values = _list_values(space.n, space.start, space.dtype)
            if values and type(space) is Discrete:
                return values[draw_index(space._np_random, len(values))]
        return library_sample(space, mask, probability)

    @replace_function(Discrete, "contains")
    def contains(space: Any, x: Any) -> bool:
        if type(x) in INTEGER_TYPES and space.dtype is _INT64:
            value, start = int(x), int(space.start)
            if start <= value < start + int(space.n) and value <= _MAX_VALUE:
                return True
        return library_contains(space, x)
