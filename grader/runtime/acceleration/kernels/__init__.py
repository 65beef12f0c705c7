"""Numba kernels that predict with a stack of dense layers, train it, and build its batches."""

from grader.runtime.acceleration.kernels.activations import (
    ELU,
    GELU,
    LEAKY_RELU,
    SELU,
    SIGMOID,
    SILU,
    SOFTPLUS,
    TANH,
)
from grader.runtime.acceleration.kernels.layers import DENSE, PRELU, SOFTMAX
from grader.runtime.acceleration.kernels.losses import ACCURACY, HUBER, MAE, MSE
from grader.runtime.acceleration.kernels.passes import compute_metrics, predict, train
from grader.runtime.acceleration.kernels.permutations import draw_distinct_indices
from grader.runtime.acceleration.kernels.replay import (
    TRANSITION_COLUMN_COUNT,
    build_q_batch,
    store_transition,
)
from grader.runtime.acceleration.kernels.update_rules import ADAM, DECAY, RMSPROP, SGD
from grader.runtime.numba_support.jit import Float32Array, Float64Array, Int64Array

__all__ = [
    "ACCURACY",
    "ADAM",
    "DECAY",
    "DENSE",
    "ELU",
    "GELU",
    "HUBER",
    "LEAKY_RELU",
    "MAE",
    "MSE",
    "PRELU",
    "RMSPROP",
    "SELU",
    "SGD",
    "SIGMOID",
    "SILU",
    "SOFTMAX",
    "SOFTPLUS",
    "TANH",
    "TRANSITION_COLUMN_COUNT",
    "Float32Array",
    "Float64Array",
    "Int64Array",
    "build_q_batch",
    "compute_metrics",
    "draw_distinct_indices",
    "predict",
    "store_transition",
    "train",
]
