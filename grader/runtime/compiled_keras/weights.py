"""Read and write a model's weights with few TensorFlow operations."""

from typing import Any

import tensorflow as tf
from tensorflow.python.ops.gen_resource_variable_ops import assign_variable_op, read_variable_op

from grader.runtime.acceleration.methods import is_eager_inference, require_matching_arrays
from grader.runtime.acceleration.network import (
    DenseNetwork,
    UnsupportedCallError,
    are_same_objects,
    require,
    to_tensor,
)
from grader.runtime.acceleration.plan import cache_per_model, get_network
from grader.runtime.compiled_keras.graph_function import GraphFunction


@cache_per_model
def _list_built_weights(model: Any) -> list[Any] | None:
    """Keras adds no weight to a built layer, unless an attribute changes too."""
    is_built = all(layer.built for layer in model._flatten_layers())
    return list(model.weights) if is_built else None


def list_weights(model: Any) -> list[Any]:
    """Return `model.weights`, which takes longer to list than a step takes to run."""
    return _list_built_weights(model) or list(model.weights)


@cache_per_model
def _list_variables(model: Any) -> list[tuple[Any, Any, tuple[int, ...]]]:
    """Return the TensorFlow variable of each weight, with its dtype and shape."""
    weights = _list_built_weights(model) or []
    require(weights and model._distribute_strategy is None, "a model that is not built yet")
    variables = [weight.value for weight in weights]
    require(all(v.dtype.is_floating or v.dtype.is_integer for v in variables), "other weight types")
    return [(variable, variable.dtype, tuple(variable.shape)) for variable in variables]


def get_weights(model: Any) -> list[Any]:
    require(is_eager_inference(), "a call under a tape or a trace")
    return [
        read_variable_op(variable.handle, dtype).numpy()
        for variable, dtype, _ in _list_variables(model)
    ]


def set_weights(model: Any, weights: Any) -> None:
    require(is_eager_inference(), "a call under a tape or a trace")
    variables = _list_variables(model)
    require_matching_arrays(weights, [shape for _, _, shape in variables])
    for (variable, dtype, _), values in zip(variables, weights, strict=True):
        assign_variable_op(variable.handle, to_tensor(values.astype(dtype.as_numpy_dtype, "C")))


class MirrorRefresher:
    """Hands a train step's new weights to the kernels, if those run the model's predictions.

    Reading the variables one by one would take as long as the step.
    """

    def __init__(self, model: Any, *, is_training: bool) -> None:
        self._model = model
        self._network = self._find_network() if is_training else None

    def _find_network(self) -> DenseNetwork | None:
        try:
            return get_network(self._model)
        except UnsupportedCallError:
            return None

    def trace_weights(self) -> list[Any]:
        """Return the last outputs of the step: the flat weights, or none."""
        if self._network is None:
            return []
        return [tf.concat([tf.reshape(v.value, [-1]) for v in self._network.variables], 0)]

    def run_step(self, function: GraphFunction, tensors: list[Any]) -> list[Any]:
        """Return the outputs of `function`, without those of `trace_weights`."""
        if self._network is None:
            return function.run(tensors)
        # Any change to a layer rebuilds the network.
        if (network := self._find_network()) is not self._network:
            if not (network and are_same_objects(network.variables, self._network.variables)):
                return function.run(tensors)[:-1]
            self._network = network
        mirror = self._network.mirror
        try:
            *outputs, flat_weights = function.run(tensors, mirror)
            mirror.load(flat_weights._numpy())
        except BaseException:
            mirror.flush()
            raise
        return outputs
