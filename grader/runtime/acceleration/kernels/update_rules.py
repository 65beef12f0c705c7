"""Gradient clipping, and the update rules of Adam, RMSprop and SGD."""

import math

import numpy as np

from grader.runtime.numba_support.jit import (
    ONE,
    ZERO,
    Float32Array,
    Float64Array,
    Int64Array,
    compile_routine,
    f32,
)

ADAM, RMSPROP, SGD = range(3)
# Indices in an optimizer's settings. FIRST is beta_1 or momentum, SECOND beta_2 or rho.
KIND, FIRST, SECOND, EPSILON, NESTEROV, DECAY, CLIP_VALUE, CLIP_NORM, CLIP_GLOBAL = range(9)
# Moments that decay into denormal numbers make every later step many times slower.
MIN_MOMENT = f32(1e-30)


@compile_routine()
def _clip_norm(grads: Float32Array, limit: float) -> None:
    square_sum = ZERO
    for i in range(len(grads)):
        square_sum += grads[i] * grads[i]
    norm = math.sqrt(square_sum)
    if norm > limit:
        scale = f32(limit / norm)
        for i in range(len(grads)):
            grads[i] *= scale


@compile_routine()
def clip_gradients(grads: Float32Array, bounds: Int64Array, settings: Float64Array) -> None:
    if settings[CLIP_NORM] > 0:
        for variable in range(len(bounds) - 1):
            _clip_norm(grads[bounds[variable] : bounds[variable + 1]], settings[CLIP_NORM])
    elif settings[CLIP_GLOBAL] > 0:
        _clip_norm(grads, settings[CLIP_GLOBAL])
    elif settings[CLIP_VALUE] > 0:
        limit = f32(settings[CLIP_VALUE])
        for i in range(len(grads)):
            if abs(grads[i]) > limit:
                grads[i] = limit * np.sign(grads[i])


@compile_routine()
def _flush_denormal(value: np.float32) -> np.float32:
    return ZERO if abs(value) < MIN_MOMENT else value


# Reordering would move the division of the bias correction into the loop.
@compile_routine(reorders_arithmetic=False)
def apply_gradients(
    params: Float32Array,
    grads: Float32Array,
    slots: Float32Array,
    settings: Float64Array,
    schedule: Float64Array,
) -> None:
    """Take one optimizer step. `schedule` holds the step count and the learning rate."""
    size = len(params)
    rate = f32(schedule[1] / (1 + settings[DECAY] * schedule[0]))
    schedule[0] += 1
    first, second, epsilon = f32(settings[FIRST]), f32(settings[SECOND]), f32(settings[EPSILON])
    first_complement, second_complement = f32(1 - settings[FIRST]), f32(1 - settings[SECOND])
    momenta, velocities = slots[:size], slots[len(slots) - size :]
    if settings[KIND] == ADAM:
        step = f32(schedule[0])
        rate *= np.sqrt(ONE - second**step) / (ONE - first**step)
        for i in range(size):
            grad = grads[i]
            momentum = _flush_denormal(momenta[i] + (grad - momenta[i]) * first_complement)
            velocity = _flush_denormal(
                velocities[i] + (grad * grad - velocities[i]) * second_complement
            )
            momenta[i], velocities[i] = momentum, velocity
            params[i] -= momentum * rate / (np.sqrt(velocity) + epsilon)
    elif settings[KIND] == RMSPROP:
        for i in range(size):
            velocities[i] = _flush_denormal(
                second * velocities[i] + second_complement * grads[i] * grads[i]
            )
            grads[i] = rate * grads[i] / np.sqrt(velocities[i] + epsilon)
        if first > 0:
            for i in range(size):
                grads[i] = momenta[i] = _flush_denormal(first * momenta[i] + grads[i])
        for i in range(size):
            params[i] -= grads[i]
    elif first > 0:
        nesterov = settings[NESTEROV] > 0
        for i in range(size):
            momentum = momenta[i] = _flush_denormal(momenta[i] * first - grads[i] * rate)
            params[i] += momentum * first - grads[i] * rate if nesterov else momentum
    else:
        for i in range(size):
            params[i] -= grads[i] * rate
