"""Compute a dense network's outputs from its weights, so that no student code takes part."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.models.requests import NetworkInspection, RawLayer

type FloatArray = NDArray[np.float64]


def _compute_sigmoid(x: FloatArray) -> FloatArray:
    return np.asarray((1 + np.tanh(x / 2)) / 2)


def _compute_softmax(x: FloatArray) -> FloatArray:
    exponentials = np.exp(x - x.max(axis=1, keepdims=True))
    return np.asarray(exponentials / exponentials.sum(axis=1, keepdims=True))


_ACTIVATIONS: dict[str, Callable[[FloatArray, Any], Any]] = {
    "leaky_relu": lambda x, slope: np.where(x < 0, x * slope, x),
    "elu": lambda x, slope: np.where(x < 0, slope * np.expm1(x), x),
    "selu": lambda x, _: 1.0507009873554805 * np.where(x < 0, 1.6732632423543772 * np.expm1(x), x),
    "tanh": lambda x, _: np.tanh(x),
    "sigmoid": lambda x, _: _compute_sigmoid(x),
    "softplus": lambda x, _: np.logaddexp(0, x),
    "silu": lambda x, _: x * _compute_sigmoid(x),
    "gelu": lambda x, _: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "softmax": lambda x, _: _compute_softmax(x),
}


@np.errstate(all="ignore")
def _compute_outputs(layers: list[RawLayer], x: FloatArray) -> FloatArray:
    for layer in layers:
        if layer.name == "dense":
            x = x @ np.array(layer.weights) + np.array(layer.vector)
        else:
            x = _ACTIVATIONS[layer.name](x, np.array(layer.vector))
    return x


def verify_q_values(
    reported: FloatArray, inspection: NetworkInspection, inputs: FloatArray
) -> tuple[FloatArray, bool]:
    """Compare the Q-values that the sandbox reported with those that the weights give.

    Args:
        reported: The agent's Q-values, one row per state.
        inspection: The network's layers, if it is a plain stack of dense layers.
        inputs: The network's input, one row per state.

    Returns:
        The Q-values to evaluate, and whether the reported ones came from the weights.
    """
    if not inspection.layers:
        return reported, inspection.uses_weights
    try:
        computed = _compute_outputs(inspection.layers, inputs)
    except ValueError:
        return reported, False
    if computed.shape != reported.shape:
        return reported, False
    tolerance = 1e-3 * np.nan_to_num(np.abs(computed), posinf=0).max() + 1e-6
    # When both agree, the agent's own float32 values break any near tie.
    if np.allclose(reported, computed, atol=tolerance, rtol=0) or not np.isfinite(reported).all():
        return reported, True
    return computed, False
