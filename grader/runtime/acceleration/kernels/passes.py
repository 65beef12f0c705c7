"""Predict, evaluate and train. Equal rows of a batch share one forward and backward pass.

Results go to the caller's arrays, because Numba is slow to return one.
"""

from collections.abc import Sequence

import numpy as np

from grader.runtime.acceleration.kernels.distinct_rows import (
    find_first_occurrences,
    gather_distinct_rows,
)
from grader.runtime.acceleration.kernels.layers import (
    allocate_buffer,
    fill_zeros,
    get_row,
    run_backward,
    run_forward,
)
from grader.runtime.acceleration.kernels.losses import add_loss_gradient, add_metrics
from grader.runtime.acceleration.kernels.update_rules import apply_gradients, clip_gradients
from grader.runtime.numba_support.jit import (
    ONE,
    Float32Array,
    Float64Array,
    Int64Array,
    compile_entry_point,
    compile_routine,
    f32,
)

_PREDICT_BATCH_SIZE = 256


@compile_entry_point("void(f4[::1], i8[:,::1], f4[::1], f4[:,::1], f4[:,::1])")
def predict(
    params: Float32Array,
    layout: Int64Array,
    slopes: Float32Array,
    x: Float32Array,
    out: Float32Array,
) -> None:
    outputs = layout[-1, 2]
    buffer = allocate_buffer(layout, min(len(x), _PREDICT_BATCH_SIZE))
    first_indices, positions = find_first_occurrences(x), np.empty(len(x), np.int64)
    for start in range(0, len(x), _PREDICT_BATCH_SIZE):
        indices = np.arange(start, min(len(x), start + _PREDICT_BATCH_SIZE))
        rows = gather_distinct_rows(x, indices, first_indices, positions, buffer)
        predicted = buffer[run_forward(params, layout, slopes, buffer, rows) :]
        for index in indices:
            row = positions[first_indices[index]]
            for j in range(outputs):
                out[index, j] = predicted[row * outputs + j]


@compile_entry_point("UniTuple(f8, 4)(f4[:,::1], f4[:,::1], f4)")
def compute_metrics(
    predicted: Float32Array, targets: Float32Array, delta: float
) -> Sequence[float]:
    totals = np.zeros(4)
    for row in range(len(targets)):
        add_metrics(predicted[row], targets[row], f32(delta), totals)
    count = len(targets)
    return totals[0] / count, totals[1] / count, totals[2] / count, totals[3] / count


@compile_routine()
def _add_output_gradient(
    predicted: Float32Array,
    y: Float32Array,
    indices: Int64Array,
    first_indices: Int64Array,
    positions: Int64Array,
    loss: int,
    delta: np.float32,
    grad_out: Float32Array,
    totals: Float64Array,
) -> None:
    """Add the loss's gradient to `grad_out`, and the metrics to `totals`."""
    outputs = y.shape[1]
    scale = ONE / f32(len(indices) * outputs)
    for index in indices:
        row = positions[first_indices[index]]
        values = get_row(predicted, row, outputs)
        add_metrics(values, y[index], delta, totals)
        add_loss_gradient(loss, delta, values, y[index], scale, get_row(grad_out, row, outputs))


@compile_entry_point(
    "void(f4[::1], i8[:,::1], f4[::1], i8[::1], f4[:,::1], f4[:,::1], i8[:,::1], i8,"
    " i8, f4, f4[::1], f8[::1], f8[::1], f8[:,::1])"
)
def train(
    params: Float32Array,
    layout: Int64Array,
    slopes: Float32Array,
    bounds: Int64Array,
    x: Float32Array,
    y: Float32Array,
    row_orders: Int64Array,
    batch_size: int,
    loss: int,
    delta: float,
    slots: Float32Array,
    settings: Float64Array,
    schedule: Float64Array,
    totals: Float64Array,
) -> None:
    """Run one epoch for each row of `row_orders`, and add its four metrics to that of `totals`."""
    buffer, grad_buffer = allocate_buffer(layout, batch_size), allocate_buffer(layout, batch_size)
    grads = np.empty_like(params)
    first_indices, positions = find_first_occurrences(x), np.empty(len(x), np.int64)
    for epoch in range(len(row_orders)):
        for start in range(0, len(x), batch_size):
            indices = row_orders[epoch][start : start + batch_size]
            rows = gather_distinct_rows(x, indices, first_indices, positions, buffer)
            predicted = buffer[run_forward(params, layout, slopes, buffer, rows) :]
            fill_zeros(grad_buffer[: rows * y.shape[1]])
            _add_output_gradient(
                predicted,
                y,
                indices,
                first_indices,
                positions,
                loss,
                f32(delta),
                grad_buffer,
                totals[epoch],
            )
            run_backward(params, layout, slopes, buffer, grad_buffer, grads, rows)
            clip_gradients(grads, bounds, settings)
            apply_gradients(params, grads, slots, settings, schedule)
        for column in range(4):
            totals[epoch, column] /= len(x)
