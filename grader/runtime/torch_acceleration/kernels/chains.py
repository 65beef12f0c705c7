"""The forward and backward passes of linear layers, each followed by a leaky ReLU."""

import numpy as np

from grader.runtime.numba_support.jit import (
    ZERO,
    Float32Array,
    Int64Array,
    compile_entry_point,
    f32,
)
from grader.runtime.numba_support.memory import view_floats
from grader.runtime.torch_acceleration.kernels.products import LEFT, NEITHER, RIGHT, multiply


@compile_entry_point("void(i8[::1], i8[::1], f4[::1], i8, i8)")
def run_forward(
    addresses: Int64Array, widths: Int64Array, slopes: Float32Array, rows: int, hidden_address: int
) -> None:
    """Write the output, and the hidden layers' outputs if there is a buffer for them.

    Args:
        addresses: The output, the input, and then each layer's weight and bias.
        widths: The width of the input and of each layer.
        slopes: Each layer's negative slope: 0 for a ReLU, and 1 for no activation.
        rows: The batch size.
        hidden_address: The address of that buffer, or 0.
    """
    size = rows * widths[1:-1].sum()
    hidden = view_floats(hidden_address, size) if hidden_address else np.empty(size, f32)
    x, offset = addresses[1], 0
    for layer, slope in enumerate(slopes):
        width, is_last = widths[layer + 1], layer == len(slopes) - 1
        y = addresses[0] if is_last else np.int64(hidden.ctypes.data) + offset
        multiply(x, addresses[2 + 2 * layer], y, (rows, widths[layer], width), RIGHT)
        outputs, bias = view_floats(y, (rows, width)), view_floats(addresses[3 + 2 * layer], width)
        for row in range(rows):
            for j in range(width):
                value = outputs[row, j] + bias[j]
                outputs[row, j] = (value * slope if slope else ZERO) if value <= ZERO else value
        x, offset = y, offset + outputs.nbytes


@compile_entry_point("void(i8[::1], i8[::1], f4[::1], i8, b1)")
def run_backward(
    addresses: Int64Array, widths: Int64Array, slopes: Float32Array, rows: int, has_input_grad: bool
) -> None:
    """Differentiate `run_forward`.

    `addresses` lists the output's gradient, the output, the hidden buffer, the input, each weight,
    each layer's weight and bias gradients, and the input's gradient if `has_input_grad`.
    """
    layer_count, half = len(slopes), rows * widths[1:].max()
    # A layer's gradient before its activation, and that of its input.
    scratch = np.empty(2 * half, f32)
    source, y = addresses[0], addresses[1]
    hidden_address = addresses[2] + 4 * rows * widths[1:-1].sum()
    for layer in range(layer_count - 1, -1, -1):
        inputs, width, slope = widths[layer], widths[layer + 1], slopes[layer]
        grad_index = 4 + layer_count + 2 * layer
        bias_grad = view_floats(addresses[grad_index + 1], width)
        bias_grad[:] = ZERO
        outputs, output_grad = view_floats(y, (rows, width)), view_floats(source, (rows, width))
        for row in range(rows):
            grad = scratch[row * width :]
            for j in range(width):
                g, value = output_grad[row, j], outputs[row, j]
                # At NaN, PyTorch's ReLU takes the positive branch and its leaky ReLU the negative.
                g = (g if value > ZERO else g * slope) if slope else (ZERO if value <= ZERO else g)
                grad[j] = g
                bias_grad[j] += g
        hidden_address -= 4 * rows * inputs
        y, grad_address = hidden_address if layer else addresses[3], np.int64(scratch.ctypes.data)
        multiply(grad_address, y, addresses[grad_index], (width, rows, inputs), LEFT)
        if layer or has_input_grad:
            source = grad_address + 4 * half if layer else addresses[-1]
            multiply(grad_address, addresses[4 + layer], source, (rows, width, inputs), NEITHER)
