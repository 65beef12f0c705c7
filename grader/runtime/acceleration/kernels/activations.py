"""Element-wise activation functions, and their derivatives."""

import math

import numpy as np

from grader.runtime.numba_support.exponentials import compute_expm1, compute_sigmoid, compute_tanh
from grader.runtime.numba_support.jit import (
    HALF,
    ONE,
    ZERO,
    Float32Array,
    compile_routine,
    f32,
)

LEAKY_RELU, ELU, SELU, TANH, SIGMOID, SOFTPLUS, SILU, GELU = range(8)

SELU_SCALE, SELU_ALPHA = f32(1.0507009873554805), f32(1.6732632423543772)
SQRT_HALF, NORMAL_PEAK = f32(math.sqrt(0.5)), f32(1 / math.sqrt(2 * math.pi))


@compile_routine()
def apply_activation(kind: int, slope: np.float32, x: Float32Array, y: Float32Array) -> None:
    if kind == LEAKY_RELU:
        for i in range(len(x)):
            y[i] = x[i] * slope if x[i] <= ZERO else x[i]
    elif kind in (ELU, SELU):
        scale, alpha = (SELU_SCALE, SELU_ALPHA) if kind == SELU else (ONE, slope)
        for i in range(len(x)):
            y[i] = scale * (alpha * compute_expm1(x[i]) if x[i] <= ZERO else x[i])
    elif kind == TANH:
        for i in range(len(x)):
            y[i] = compute_tanh(x[i])
    elif kind == SIGMOID:
        for i in range(len(x)):
            y[i] = compute_sigmoid(x[i])
    elif kind == SOFTPLUS:
        for i in range(len(x)):
            y[i] = max(x[i], ZERO) + np.log1p(np.exp(-abs(x[i])))
    elif kind == SILU:
        for i in range(len(x)):
            y[i] = x[i] * compute_sigmoid(x[i])
    else:
        for i in range(len(x)):
            y[i] = HALF * x[i] * (ONE + math.erf(x[i] * SQRT_HALF))


@compile_routine()
def backprop_activation(
    kind: int, slope: np.float32, x: Float32Array, y: Float32Array, grad_out: Float32Array
) -> None:
    """Multiply `grad_out` by the activation's derivative."""
    if kind == LEAKY_RELU:
        for i in range(len(x)):
            grad_out[i] *= ONE if x[i] > ZERO else slope
    elif kind in (ELU, SELU):
        scale, alpha = (SELU_SCALE, SELU_ALPHA) if kind == SELU else (ONE, slope)
        for i in range(len(x)):
            # TensorFlow takes the right-hand slope at zero for SELU, and Keras the left for ELU.
            is_positive = x[i] > ZERO or (x[i] == ZERO and kind == SELU)
            grad_out[i] *= scale if is_positive else y[i] + scale * alpha
    elif kind == TANH:
        for i in range(len(x)):
            grad_out[i] *= ONE - y[i] * y[i]
    elif kind == SIGMOID:
        for i in range(len(x)):
            grad_out[i] *= y[i] * (ONE - y[i])
    elif kind == SOFTPLUS:
        for i in range(len(x)):
            grad_out[i] *= compute_sigmoid(x[i])
    elif kind == SILU:
        for i in range(len(x)):
            grad_out[i] *= y[i] + compute_sigmoid(x[i]) * (ONE - y[i])
    else:
        for i in range(len(x)):
            density = NORMAL_PEAK * np.exp(-HALF * x[i] * x[i])
            grad_out[i] *= HALF * (ONE + math.erf(x[i] * SQRT_HALF)) + x[i] * density
