"""Draw one number from NumPy's generators without their array handling, from the same bits."""

import sys
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium.utils import seeding

from grader.runtime.patching import replace_function

INTEGER_TYPES = (int, np.int64)
_UINT32_MASK = 2**32 - 1
_MAX_BOUND = 2**31 - 1
_MAX_WEIGHT_COUNT = 64
# Below NumPy's own tolerance, by more than the rounding error of either sum.
_SUM_TOLERANCE = 1e-8
_ZERO = np.int64(0)

# The methods of the global RandomState, before any patch.
_global_state = np.random.mtrand._rand
_random_sample = _global_state.random_sample
_get_bit_generator = vars(np.random)["get_bit_generator"]


def draw_index(rng: np.random.Generator, count: int) -> int:
    """Return `rng.integers(count)` by Lemire's method, for `count` from 1 to 2**32 - 1."""
    interface: Any = rng.bit_generator.ctypes
    while count > 1:
        product: int = interface.next_uint32(interface.state) * count
        remainder = product & _UINT32_MASK
        if remainder >= count or remainder >= 2**32 % count:
            return product >> 32
    return 0


def _draw_global_index(_state: object, count: int) -> int:
    """Return `np.random.randint(count)` by masked rejection, for `count` from 1 to 2**32 - 1."""
    bit_generator = _get_bit_generator()
    if count == 1 or type(bit_generator) is not np.random.MT19937:
        return _global_state.randint(count)
    mask = (1 << (count - 1).bit_length()) - 1
    while (index := bit_generator.random_raw() & mask) >= count:
        pass
    return index


def _parse_bounds(args: tuple[Any, ...]) -> tuple[int, int] | None:
    """Return (low, count) for the arguments `(high,)` or `(low, high)`, if they are supported."""
    if len(args) not in (1, 2):
        return None
    low, high = args if len(args) == 2 else (0, args[0])
    if type(low) in INTEGER_TYPES and type(high) in INTEGER_TYPES:
        low, high = int(low), int(high)
        if -_MAX_BOUND <= low < high <= _MAX_BOUND:
            return low, high - low
    return None


def _is_unit_interval(args: tuple[Any, ...]) -> bool:
    """Other bounds need a multiply-add, which NumPy's compiler may or may not have fused."""
    if len(args) != 2:
        return not args
    return type(args[0]) in (int, float) and type(args[1]) in (int, float) and args == (0, 1)


def _to_vector(values: Any) -> Any:
    """Return `values` as a one-dimensional array of numbers or strings, or else None."""
    if type(values) in (list, tuple, range):
        if not values or not isinstance(values[0], (int, float, str, np.number)):
            return None
        try:
            values = np.array(values)
        except Exception:
            return None
    is_vector = type(values) is np.ndarray and values.ndim == 1 and values.dtype.kind in "biufU"
    return values if is_vector else None


def _compute_cdf(probabilities: Any, count: int) -> list[float] | None:
    """Return the normalized cumulative sum of `count` valid probabilities, or else None."""
    vector = _to_vector(probabilities) if count <= _MAX_WEIGHT_COUNT else None
    if vector is None or len(vector) != count or vector.dtype.char not in "df":
        return None
    weights = vector.tolist()
    sums = list(accumulate(weights))
    total = sums[-1]
    is_valid = abs(total - 1) < _SUM_TOLERANCE and min(weights) >= 0
    return [value / total for value in sums] if is_valid else None


def _draw_choice(
    rng: Any,
    draw_integer: Callable[[Any, int], int],
    draw_uniform: Callable[[Any], float],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    """Return `choice(a)` or `choice(a, p=...)`. For other calls, draw nothing and return None."""
    probabilities = kwargs.get("p")
    if len(args) != 1 or len(kwargs) > ("p" in kwargs):
        return None
    if type(args[0]) in INTEGER_TYPES:
        population, count = None, int(args[0])
    else:
        population = _to_vector(args[0])
        count = 0 if population is None else len(population)
    if not 0 < count <= _MAX_BOUND:
        return None
    if probabilities is None:
        index = draw_integer(rng, count)
    elif cdf := _compute_cdf(probabilities, count):
        index = bisect_right(cdf, draw_uniform(rng))
    else:
        return None
    return index if population is None else population[index]


class _GlobalDraws:
    """Bound methods, as NumPy's are: a function that is stored in a class would receive `self`."""

    def uniform(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and _is_unit_interval(args):
            return _random_sample()
        return _global_state.uniform(*args, **kwargs)

    def randint(self, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and (bounds := _parse_bounds(args)):
            return bounds[0] + _draw_global_index(_global_state, bounds[1])
        return _global_state.randint(*args, **kwargs)

    def choice(self, *args: Any, **kwargs: Any) -> Any:
        draw_uniform = np.random.RandomState.random_sample
        value = _draw_choice(_global_state, _draw_global_index, draw_uniform, args, kwargs)
        return _global_state.choice(*args, **kwargs) if value is None else value


def patch_generator_class(subclass: type) -> None:
    """Give fast draws to a direct subclass of NumPy's `Generator`, which is itself immutable."""
    base: Any = np.random.Generator

    @replace_function(subclass, "uniform")
    def uniform(rng: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and _is_unit_interval(args):
            return base.random(rng)
        return base.uniform(rng, *args, **kwargs)

    @replace_function(subclass, "integers")
    def integers(rng: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and (bounds := _parse_bounds(args)):
            return _ZERO + (bounds[0] + draw_index(rng, bounds[1]))
        return base.integers(rng, *args, **kwargs)

    @replace_function(subclass, "choice")
    def choice(rng: Any, /, *args: Any, **kwargs: Any) -> Any:
        value = _draw_choice(rng, draw_index, base.random, args, kwargs)
        return base.choice(rng, *args, **kwargs) if value is None else value


def install() -> None:
    # `compat` makes this a subclass. Environments and spaces create their generators from it.
    if seeding.RandomNumberGenerator is not np.random.Generator:
        patch_generator_class(seeding.RandomNumberGenerator)
    # Numba compiles the functions that `np.random` held when this module of it was imported.
    if "numba.cpython.randomimpl" in sys.modules:
        return
    draws = _GlobalDraws()
    for name in ("uniform", "randint", "choice"):
        # An earlier patch must stay in effect.
        if getattr(np.random, name) == getattr(_global_state, name):
            setattr(np.random, name, getattr(draws, name))
