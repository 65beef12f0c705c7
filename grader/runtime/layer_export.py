"""Export the weights of a small stack of dense Keras layers as plain data."""

from contextlib import suppress
from typing import Any

import keras
import numpy as np

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.network import DenseNetwork, UnsupportedCallError

_MAX_EXPORTED_WEIGHTS = 500_000
_ACTIVATION_NAMES = {
    getattr(kernels, name.upper()): name
    for name in (
        "leaky_relu",
        "elu",
        "selu",
        "tanh",
        "sigmoid",
        "softplus",
        "silu",
        "gelu",
        "softmax",
    )
}


def export_layers(model: Any) -> list[dict[str, Any]] | None:
    """Return the layers of `model`, or None if it is any other kind of network."""
    with suppress(UnsupportedCallError, ValueError):
        if isinstance(model, keras.Model) and model.count_params() <= _MAX_EXPORTED_WEIGHTS:
            return _list_layers(DenseNetwork(model))
    return None


def _list_layers(network: DenseNetwork) -> list[dict[str, Any]]:
    params = np.concatenate([variable.numpy().ravel() for variable in network.variables])
    layers: list[dict[str, Any]] = []
    for (kind, inputs, outputs, offset, bias_offset), slope in zip(
        network.layout, network.slopes, strict=True
    ):
        if kind == kernels.DENSE:
            weights = params[offset : offset + inputs * outputs].reshape(inputs, outputs)
            bias = params[bias_offset : bias_offset + outputs].tolist() if bias_offset >= 0 else [0]
            layers.append({"name": "dense", "weights": weights.tolist(), "vector": bias})
        elif kind == kernels.PRELU:
            layers.append(
                {"name": "leaky_relu", "vector": params[offset : offset + outputs].tolist()}
            )
        else:
            layers.append({"name": _ACTIVATION_NAMES[kind], "vector": [float(slope)]})
    return layers
