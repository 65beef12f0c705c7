"""Measure, scale, clamp and copy a list of tensors."""

import math

import numpy as np

from grader.runtime.numba_support.jit import (
    Float32Array,
    Int64Array,
    compile_entry_point,
    compile_routine,
)
from grader.runtime.numba_support.memory import view_floats


@compile_routine()
def _sum_squares(values: Float32Array) -> float:
    total = 0.0
    for i in range(len(values)):
        total += np.float64(values[i]) * np.float64(values[i])
    return total


@compile_entry_point("f8(i8[::1], i8[::1])")
def compute_norm(addresses: Int64Array, sizes: Int64Array) -> float:
    total = 0.0
    for index, size in enumerate(sizes):
        total += _sum_squares(view_floats(addresses[index], size))
    return math.sqrt(total)


@compile_entry_point("void(i8[::1], i8[::1], f4)")
def scale_tensors(addresses: Int64Array, sizes: Int64Array, factor: float) -> None:
    for index, size in enumerate(sizes):
        values = view_floats(addresses[index], size)
        for i in range(size):
            values[i] *= factor


@compile_entry_point("void(i8[::1], i8[::1], f4)")
def clamp_tensors(addresses: Int64Array, sizes: Int64Array, limit: float) -> None:
    for index, size in enumerate(sizes):
        values = view_floats(addresses[index], size)
        for i in range(size):
            value = -limit if values[i] < -limit else values[i]
            values[i] = limit if value > limit else value


@compile_entry_point("void(i8[::1], i8[::1])")
def copy_tensors(addresses: Int64Array, sizes: Int64Array) -> None:
    """`addresses` lists the destinations, then the sources."""
    for index, size in enumerate(sizes):
        source = view_floats(addresses[len(sizes) + index], size)
        destination = view_floats(addresses[index], size)
        for i in range(size):
            destination[i] = source[i]
