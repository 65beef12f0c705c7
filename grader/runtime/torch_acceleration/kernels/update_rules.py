"""The steps of Adam, RMSprop and SGD, as PyTorch defines them."""

import math
from typing import Any

import numpy as np

from grader.runtime.numba_support.jit import (
    ONE,
    ZERO,
    Int64Array,
    compile_entry_point,
    compile_routine,
    f32,
)
from grader.runtime.numba_support.memory import view_floats

# Moments that decay into denormal numbers make every later step many times slower.
MIN_MOMENT, MIN_SQUARED_MOMENT = f32(1e-30), f32(1e-36)
# With a smaller epsilon, flushing those moments to zero could change an update.
MIN_EPSILON = 1e-10


@compile_routine(reorders_arithmetic=False)
def _flush(value: Any, minimum: Any) -> Any:
    return ZERO if abs(value) < minimum else value


@compile_entry_point("void(i8[::1], i8[::1], f8, f8, f8, f8, f8, b1, b1)")
def step_adam(
    addresses: Int64Array,
    sizes: Int64Array,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay: float,
    is_decay_decoupled: bool,
    amsgrad: bool,
) -> None:
    """`addresses` lists the gradients, parameters, steps, both moments and AMSGrad's maxima."""
    table = addresses.reshape(-1, len(sizes))
    shrinkage = f32(1 - rate * decay if is_decay_decoupled else 1)
    penalty = f32(0 if is_decay_decoupled else decay)
    weight1, weight2 = f32(1 - beta1), f32(1 - beta2)
    for index, size in enumerate(sizes):
        grad, param = view_floats(table[0, index], size), view_floats(table[1, index], size)
        mean, square = view_floats(table[3, index], size), view_floats(table[4, index], size)
        step = view_floats(table[2, index], 1)
        step[0] += ONE
        step_size = f32(rate / (1 - beta1 ** float(step[0])))
        correction = f32(1 / math.sqrt(1 - beta2 ** float(step[0])))
        for i in range(size):
            g = grad[i] + penalty * param[i] if penalty else grad[i]
            mean[i] = _flush(mean[i] + weight1 * (g - mean[i]), MIN_MOMENT)
            square[i] = _flush(square[i] * f32(beta2) + weight2 * g * g, MIN_SQUARED_MOMENT)
        if amsgrad:
            latest, square = square, view_floats(table[5, index], size)
            for i in range(size):
                is_smaller = latest[i] < square[i] or np.isnan(square[i])
                square[i] = square[i] if is_smaller else latest[i]
        for i in range(size):
            denominator = np.sqrt(square[i]) * correction + f32(epsilon)
            param[i] = param[i] * shrinkage - step_size * mean[i] / denominator


@compile_entry_point("void(i8[::1], i8[::1], f8, f8, f8, f8, f8)")
def step_rmsprop(
    addresses: Int64Array,
    sizes: Int64Array,
    rate: float,
    alpha: float,
    epsilon: float,
    decay: float,
    momentum: float,
) -> None:
    """`addresses` lists the gradients, parameters, steps, mean squares and any momentum buffers."""
    table = addresses.reshape(-1, len(sizes))
    for index, size in enumerate(sizes):
        grad, param = view_floats(table[0, index], size), view_floats(table[1, index], size)
        square, velocity = view_floats(table[3, index], size), view_floats(table[-1, index], size)
        view_floats(table[2, index], 1)[0] += ONE
        for i in range(size):
            g = grad[i] + f32(decay) * param[i] if decay else grad[i]
            squared = _flush(square[i] * f32(alpha) + f32(1 - alpha) * g * g, MIN_SQUARED_MOMENT)
            square[i] = squared
            update = g / (np.sqrt(squared) + f32(epsilon))
            if momentum > 0:
                update = velocity[i] = _flush(velocity[i] * f32(momentum) + update, MIN_MOMENT)
            param[i] -= f32(rate) * update


@compile_entry_point("void(i8[::1], i8[::1], f8, f8, f8, f8, b1)")
def step_sgd(
    addresses: Int64Array,
    sizes: Int64Array,
    rate: float,
    decay: float,
    momentum: float,
    dampening: float,
    nesterov: bool,
) -> None:
    """`addresses` lists the gradients, parameters and any momentum buffers."""
    table = addresses.reshape(-1, len(sizes))
    for index, size in enumerate(sizes):
        grad, param = view_floats(table[0, index], size), view_floats(table[1, index], size)
        velocity = view_floats(table[-1, index], size)
        for i in range(size):
            g = grad[i] + f32(decay) * param[i] if decay else grad[i]
            if momentum:
                v = _flush(velocity[i] * f32(momentum) + f32(1 - dampening) * g, MIN_MOMENT)
                velocity[i] = v
                g = g + f32(momentum) * v if nesterov else v
            param[i] -= f32(rate) * g
