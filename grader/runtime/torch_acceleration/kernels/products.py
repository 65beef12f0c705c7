"""The matrix product of tensors at given addresses."""

from typing import Any

import numpy as np

from grader.runtime.numba_support import matrices
from grader.runtime.numba_support.jit import ZERO, Float32Array, compile_routine
from grader.runtime.numba_support.memory import Address, view_floats

# Which operand of a product is stored transposed.
NEITHER, LEFT, RIGHT = range(3)
# With fewer rows or columns, dot products are faster than transposing the right operand.
_MIN_TILED_SIZE = 4


@compile_routine()
def _compute_dot_products(a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any) -> None:
    rows, depth, columns = sizes
    for row in range(rows):
        left = a[row * depth :]
        for column in range(columns):
            right, total = b[column * depth :], ZERO
            for i in range(depth):
                total += left[i] * right[i]
            c[row * columns + column] = total


@compile_routine()
def multiply(
    left: Address, right: Address, result: Address, sizes: Any, transposed_operand: int
) -> None:
    """`sizes` holds the rows of the result, the summed dimension, and the result's columns."""
    rows, depth, columns = sizes
    a, b = view_floats(left, rows * depth), view_floats(right, depth * columns)
    c = view_floats(result, rows * columns)
    if transposed_operand == NEITHER:
        matrices.multiply(a, b, c, sizes)
    elif transposed_operand == LEFT:
        matrices.multiply_left_transposed(a, b, c, sizes)
    elif min(rows, columns) < _MIN_TILED_SIZE:
        _compute_dot_products(a, b, c, sizes)
    else:
        matrices.multiply_right_transposed(a, b, c, sizes, np.empty_like(b))
