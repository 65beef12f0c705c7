"""Functions of the float32 exponential that vectorize, unlike a call of libm."""

import math
from typing import Any

import numpy as np

from grader.runtime.numba_support.jit import HALF, ONE, compile_routine, f32

# The first part has so few bits that its multiples are exact.
_LOG_2_HIGH, _LOG_2_LOW = f32(355 / 512), f32(math.log(2) - 355 / 512)
_INVERSE_LOG_2 = f32(1 / math.log(2))
_TAYLOR_COEFFICIENTS = tuple(f32(1 / math.factorial(order)) for order in range(7, 0, -1))
# Beyond it, the exponential or its inverse is not a normal float32.
_MAX_EXPONENT = f32(87)


@compile_routine(reorders_arithmetic=False)
def _split_exponential(value: np.float32) -> tuple[Any, Any]:
    """Return `s` and `f` of `exp(value) = s * (1 + f)`."""
    value = _MAX_EXPONENT if value > _MAX_EXPONENT else value
    bounded = value if value > -_MAX_EXPONENT else -_MAX_EXPONENT
    power = np.floor(bounded * _INVERSE_LOG_2 + HALF)
    # From `value`, so that NaN propagates.
    value = -_MAX_EXPONENT if value < -_MAX_EXPONENT else value
    remainder = value - power * _LOG_2_HIGH - power * _LOG_2_LOW
    c7, c6, c5, c4, c3, c2, c1 = _TAYLOR_COEFFICIENTS
    tail = c4 + remainder * (c5 + remainder * (c6 + remainder * c7))
    fraction = remainder * (c1 + remainder * (c2 + remainder * (c3 + remainder * tail)))
    return np.int32((np.int32(power) + 127) << 23).view(np.float32), fraction


@compile_routine(reorders_arithmetic=False)
def compute_expm1(value: np.float32) -> Any:
    scale, fraction = _split_exponential(value)
    return scale * fraction + (scale - ONE)


@compile_routine(reorders_arithmetic=False)
def compute_sigmoid(value: np.float32) -> Any:
    return ONE / (ONE + ONE + compute_expm1(-value))


@compile_routine(reorders_arithmetic=False)
def compute_tanh(value: np.float32) -> Any:
    growth = compute_expm1(abs(value + value))
    return np.copysign(growth / (growth + ONE + ONE), value)
