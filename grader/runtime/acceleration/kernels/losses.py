"""The regression losses and metrics of one row of a batch."""

import numpy as np

from grader.runtime.numba_support.jit import (
    HALF,
    Float32Array,
    Float64Array,
    compile_routine,
)

MSE, MAE, HUBER, ACCURACY = range(4)


@compile_routine()
def add_metrics(
    predicted: Float32Array, target: Float32Array, delta: np.float32, totals: Float64Array
) -> None:
    """Add the row's MSE, MAE, Huber loss and categorical accuracy to `totals`."""
    squared = absolute = huber = 0.0
    best_predicted = best_target = 0
    for j in range(len(target)):
        error = abs(predicted[j] - target[j])
        squared += error * error
        absolute += error
        huber += HALF * error * error if error <= delta else delta * (error - HALF * delta)
        if predicted[j] > predicted[best_predicted]:
            best_predicted = j
        if target[j] > target[best_target]:
            best_target = j
    weight = 1 / len(target)
    totals[MSE] += squared * weight
    totals[MAE] += absolute * weight
    totals[HUBER] += huber * weight
    totals[ACCURACY] += best_predicted == best_target


@compile_routine()
def add_loss_gradient(
    loss: int,
    delta: np.float32,
    predicted: Float32Array,
    target: Float32Array,
    scale: np.float32,
    grad_out: Float32Array,
) -> None:
    for j in range(len(target)):
        error = predicted[j] - target[j]
        if loss == MSE:
            error += error
        elif loss == MAE:
            error = np.sign(error)
        elif abs(error) > delta:
            error = delta * np.sign(error)
        grad_out[j] += error * scale
