"""`random.sample` from a large population, with the same results and the same random stream."""

import functools
import math
import random
from collections import deque
from itertools import repeat
from typing import Any

_MIN_SAMPLE_SIZE = 6


def install() -> None:
    original, draw_bits = random.sample, random.getrandbits

    @functools.wraps(original)
    def sample(population: Any, k: Any, **kwargs: Any) -> Any:
        is_supported = type(population) in (deque, list, range) and type(k) is int and not kwargs
        if not is_supported or k < _MIN_SAMPLE_SIZE or len(population) <= _get_pool_limit(k):
            return original(population, k, **kwargs)
        # As the original does, reject an index that is out of range or was drawn before.
        indices: dict[int, None] = {}
        size = len(population)
        bit_count = size.bit_length()
        while missing_count := k - len(indices):
            for index in map(draw_bits, repeat(bit_count, missing_count)):
                if index < size:
                    indices[index] = None
        return [population[index] for index in indices]

    vars(random)["sample"] = sample


@functools.cache
def _get_pool_limit(sample_size: int) -> float:
    """Return the largest population that `random.sample` shuffles instead of drawing indices."""
    return 21 + math.pow(4, math.ceil(math.log(sample_size * 3, 4)))
