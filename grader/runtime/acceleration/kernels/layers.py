"""The forward and backward pass through a stack of dense layers.

A layout has one row per operation: kind, inputs, outputs, then where its weights and its bias
start in the flat parameter array (-1 for no bias). `slopes` holds one constant per operation.
A buffer holds the batch, followed by the output of each operation.
"""

import numpy as np

from grader.runtime.acceleration.kernels.activations import apply_activation, backprop_activation
from grader.runtime.numba_support import matrices
from grader.runtime.numba_support.jit import (
    ONE,
    ZERO,
    Float32Array,
    Int64Array,
    compile_routine,
    f32,
)

# The other kinds are those of `activations`.
DENSE, PRELU, SOFTMAX = range(-3, 0)


@compile_routine()
def get_row(matrix: Float32Array, index: int, width: int) -> Float32Array:
    return matrix[index * width : (index + 1) * width]


@compile_routine()
def copy_values(source: Float32Array, target: Float32Array) -> None:
    # Numba's slice assignment is several times slower than this loop.
    for i in range(len(source)):
        target[i] = source[i]


@compile_routine()
def fill_zeros(values: Float32Array) -> None:
    for i in range(len(values)):
        values[i] = ZERO


@compile_routine()
def allocate_buffer(layout: Int64Array, rows: int) -> Float32Array:
    width = layout[0, 1]
    for step in range(len(layout)):
        width += layout[step, 2]
    return np.empty(rows * width, f32)


@compile_routine()
def _apply_softmax(x: Float32Array, y: Float32Array) -> None:
    largest, total = x[0], ZERO
    for j in range(len(x)):
        largest = max(largest, x[j])
    for j in range(len(x)):
        y[j] = np.exp(x[j] - largest)
        total += y[j]
    for j in range(len(x)):
        y[j] /= total


@compile_routine()
def _backprop_softmax(y: Float32Array, grad_out: Float32Array) -> None:
    weighted_sum = ZERO
    for j in range(len(y)):
        weighted_sum += grad_out[j] * y[j]
    for j in range(len(y)):
        grad_out[j] = (grad_out[j] - weighted_sum) * y[j]


@compile_routine()
def run_forward(
    params: Float32Array, layout: Int64Array, slopes: Float32Array, buffer: Float32Array, rows: int
) -> int:
    """Fill `buffer` from the batch at its start, and return the index of the network's output."""
    cursor = 0
    for step in range(len(layout)):
        kind, inputs, outputs, offset, bias_offset = layout[step]
        x = buffer[cursor : cursor + rows * inputs]
        cursor += rows * inputs
        y = buffer[cursor : cursor + rows * outputs]
        if kind == DENSE:
            matrices.multiply(x, params[offset:], y, (rows, inputs, outputs))
            if bias_offset >= 0:
                bias = params[bias_offset : bias_offset + outputs]
                for row in range(rows):
                    y_row = get_row(y, row, outputs)
                    for j in range(len(bias)):
                        y_row[j] += bias[j]
        elif kind == PRELU:
            alpha = params[offset : offset + outputs]
            for row in range(rows):
                x_row, y_row = get_row(x, row, outputs), get_row(y, row, outputs)
                for j in range(len(alpha)):
                    value, slope = x_row[j], alpha[j]
                    y_row[j] = value * (slope if value < ZERO else ONE)
        elif kind == SOFTMAX:
            for row in range(rows):
                _apply_softmax(get_row(x, row, outputs), get_row(y, row, outputs))
        else:
            apply_activation(kind, slopes[step], x, y)
    return cursor


@compile_routine()
def run_backward(
    params: Float32Array,
    layout: Int64Array,
    slopes: Float32Array,
    buffer: Float32Array,
    grad_buffer: Float32Array,
    grads: Float32Array,
    rows: int,
) -> None:
    """Write the gradient of each parameter to `grads`.

    `buffer` is as `run_forward` left it. `grad_buffer` is as large, and starts with the gradient of
    the output.
    """
    cursor = grad_cursor = 0
    for step in range(len(layout)):
        cursor += rows * layout[step, 1]
    for step in range(len(layout) - 1, -1, -1):
        kind, inputs, outputs, offset, bias_offset = layout[step]
        y = buffer[cursor : cursor + rows * outputs]
        cursor -= rows * inputs
        x = buffer[cursor : cursor + rows * inputs]
        grad_out = grad_buffer[grad_cursor : grad_cursor + rows * outputs]
        if kind == DENSE:
            grad_cursor += rows * outputs
            weight_grads = grads[offset:]
            if step > 0:
                # The weights' gradient is not computed yet, so its memory is free.
                grad_in, sizes = grad_buffer[grad_cursor:], (rows, outputs, inputs)
                matrices.multiply_right_transposed(
                    grad_out, params[offset:], grad_in, sizes, weight_grads
                )
            matrices.multiply_left_transposed(x, grad_out, weight_grads, (inputs, rows, outputs))
            if bias_offset >= 0:
                bias_grads = grads[bias_offset : bias_offset + outputs]
                fill_zeros(bias_grads)
                for row in range(rows):
                    grad_row = get_row(grad_out, row, outputs)
                    for j in range(len(bias_grads)):
                        bias_grads[j] += grad_row[j]
        elif kind == PRELU:
            alpha, alpha_grads = params[offset : offset + outputs], grads[offset : offset + outputs]
            fill_zeros(alpha_grads)
            for row in range(rows):
                x_row, grad_row = get_row(x, row, outputs), get_row(grad_out, row, outputs)
                for j in range(len(alpha)):
                    value, incoming, slope = x_row[j], grad_row[j], alpha[j]
                    alpha_grads[j] += incoming * (value if value < ZERO else ZERO)
                    left = slope if value < ZERO else ZERO
                    grad_row[j] = incoming * (ONE if value > ZERO else left)
        elif kind == SOFTMAX:
            for row in range(rows):
                _backprop_softmax(get_row(y, row, outputs), get_row(grad_out, row, outputs))
        else:
            backprop_activation(kind, slopes[step], x, y, grad_out)
