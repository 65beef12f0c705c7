"""Recognise a Keras model as a stack that the kernels can run."""

import math
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import activations, layers
from keras.src.models import Functional

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.kernels import Float32Array
from grader.runtime.acceleration.mirror import VariableMirror

_EagerTensor = tf.__internal__.EagerTensor
ARRAY_TYPES = (np.ndarray, _EagerTensor)
_FLOAT32 = np.dtype(np.float32)
_MAX_CACHE_SIZE = 1024

_ACTIVATIONS = {
    activations.relu: (kernels.LEAKY_RELU, 0.0),
    activations.leaky_relu: (kernels.LEAKY_RELU, 0.2),
    activations.elu: (kernels.ELU, 1.0),
    activations.selu: (kernels.SELU, 0.0),
    activations.tanh: (kernels.TANH, 0.0),
    activations.sigmoid: (kernels.SIGMOID, 0.0),
    activations.softplus: (kernels.SOFTPLUS, 0.0),
    activations.silu: (kernels.SILU, 0.0),
    activations.gelu: (kernels.GELU, 0.0),
    activations.softmax: (kernels.SOFTMAX, 0.0),
    tf.nn.relu: (kernels.LEAKY_RELU, 0.0),
    tf.nn.tanh: (kernels.TANH, 0.0),
    tf.nn.sigmoid: (kernels.SIGMOID, 0.0),
}


class UnsupportedCallError(Exception):
    """The kernels do not reproduce this, so Keras must run it. The message is the reason."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedCallError(reason)


def to_tensor(values: Float32Array) -> Any:
    """Equivalent to `tf.constant`, without its dispatch overhead."""
    # Any device name, even an empty one, is parsed, which takes five times as long.
    return _EagerTensor(values, None)


def to_result_tensor(values: Float32Array) -> Any:
    """Like `to_tensor`, for a result that the notebook is likely to convert back to NumPy."""
    tensor = to_tensor(values)
    tensor._numpy_internal = partial(values.__getitem__, ())
    return tensor


def to_batch_matrix(value: object, row_shape: tuple[int, ...]) -> Float32Array:
    """Return a batch as the float32 matrix that the kernels take. It may be `value` itself."""
    array: Any = value
    if type(array) is not np.ndarray:
        require(type(array) in ARRAY_TYPES, "data that is not one array")
        array = array._numpy()
    if array.shape[1:] != row_shape or not len(array) or array.dtype.kind not in "fiub":
        raise UnsupportedCallError("data of another shape or type")
    if array.dtype is not _FLOAT32 or not array.flags.carray:
        array = array.astype(_FLOAT32, order="C")
    rows: Float32Array = array if len(row_shape) == 1 else array.reshape(len(array), -1)
    return rows


class DenseNetwork:
    """The kernels' view of `model`. Raises UnsupportedCallError if they cannot run it."""

    def __init__(self, model: Any) -> None:
        require(type(model) in (keras.Sequential, Functional), "a subclassed model")
        _require_standard_layer(model)
        graph = model._functional if type(model) is keras.Sequential else model
        require(graph is not None, "a model that is not built yet")
        layer_list = _list_layers(graph)
        self.input_shape = tuple(graph.inputs[0].shape[1:])
        require(graph.inputs[0].shape[0] is None, "a fixed batch size")
        require(graph.inputs[0].dtype == "float32", "input that is not float32")
        require(self.input_shape and None not in self.input_shape, "input of unknown shape")
        is_flat = len(self.input_shape) == 1 or type(layer_list[0]) is layers.Flatten
        require(is_flat, "input of several dimensions")

        self.variables: list[Any] = []
        # The kernels skip Dropout, which is right only for inference.
        self.has_dropout = any(type(layer) is layers.Dropout for layer in layer_list)
        self._width = math.prod(self.input_shape)
        self._operations: list[tuple[int, int, int, int, int]] = []
        self._slopes: list[float] = []
        for layer in layer_list:
            _require_standard_layer(layer)
            self._add_layer(layer)
        require(self.variables, "a model without weights")
        require(are_same_objects(self.variables, model.weights), "shared or extra weights")
        self.output_shape = (self._width,)
        self.layout = np.array(self._operations, np.int64)
        self.slopes = np.array(self._slopes, np.float32)
        self.mirror = VariableMirror(self.variables)
        self._single_input_shape = (1, *self.input_shape)
        self._cache: dict[object, Float32Array] = {}
        self._cache_version = self.mirror.version
        self.has_activity_loss = any(
            layer.activity_regularizer or layer._losses for layer in (model, *layer_list)
        )

    def predict(self, x: object) -> Float32Array:
        if type(x) is not np.ndarray or x.shape != self._single_input_shape:
            return self.compute_outputs(to_batch_matrix(x, self.input_shape))
        # Between two updates, an agent in a discrete environment often returns to a state.
        if self._cache_version is not self.mirror.version or len(self._cache) > _MAX_CACHE_SIZE:
            self._cache_version, self._cache = self.mirror.version, {}
        key = x.dtype, x.tobytes()
        if (outputs := self._cache.get(key)) is None:
            outputs = self._cache[key] = self.compute_outputs(to_batch_matrix(x, self.input_shape))
        return outputs.copy()

    def compute_outputs(self, rows: Float32Array) -> Float32Array:
        """Like `predict`, for a result of `to_batch_matrix`. Network diagnosis does not see it."""
        outputs = np.empty((len(rows), self._width), _FLOAT32)
        kernels.predict(self.mirror.read(), self.layout, self.slopes, rows, outputs)
        return outputs

    def prepare_batch(self, x: object, y: object) -> tuple[Float32Array, Float32Array]:
        inputs, targets = (
            to_batch_matrix(x, self.input_shape),
            to_batch_matrix(y, self.output_shape),
        )
        require(len(inputs) == len(targets), "inputs and targets of different lengths")
        return inputs, targets

    def require_unconstrained_weights(self) -> None:
        """Reject options that change the loss or the update, but not the predictions."""
        require(not self.has_dropout, "a Dropout layer")
        require(not self.has_activity_loss, "an activity regularizer")
        for variable in self.variables:
            require(variable.regularizer is None, "a weight regularizer")
            require(variable.constraint is None, "a weight constraint")
            require(variable.trainable, "frozen weights")

    def _add_layer(self, layer: Any) -> None:
        kind = type(layer)
        if kind is layers.Dense:
            require(not layer.lora_enabled, "LoRA")
            weights_offset = self._register_variable(layer.kernel)
            bias_offset = self._register_variable(layer.bias) if layer.use_bias else -1
            self._operations.append(
                (kernels.DENSE, self._width, layer.units, weights_offset, bias_offset)
            )
            self._slopes.append(0.0)
            self._width = layer.units
            self._add_activation(layer.activation)
        elif kind is layers.Activation:
            self._add_activation(layer.activation)
        elif kind is layers.PReLU and not layer.shared_axes:
            self._add_operation(kernels.PRELU, weights_offset=self._register_variable(layer.alpha))
        elif kind is layers.LeakyReLU or (
            kind is layers.ReLU and layer.max_value is None and not layer.threshold
        ):
            self._add_operation(kernels.LEAKY_RELU, layer.negative_slope)
        elif kind is layers.ELU:
            self._add_operation(kernels.ELU, layer.alpha)
        elif kind is layers.Softmax and layer.axis in (-1, 1):
            self._add_operation(kernels.SOFTMAX)
        elif kind is not layers.Dropout:
            is_flatten = kind is layers.Flatten and layer.data_format == "channels_last"
            require(is_flatten, f"a {kind.__name__} layer")

    def _add_activation(self, activation: Any) -> None:
        if activation is not activations.linear:
            require(activation in _ACTIVATIONS, "an unsupported activation")
            self._add_operation(*_ACTIVATIONS[activation])

    def _add_operation(self, kind: int, slope: float = 0.0, *, weights_offset: int = -1) -> None:
        self._operations.append((kind, self._width, self._width, weights_offset, -1))
        self._slopes.append(slope)

    def _register_variable(self, variable: Any) -> int:
        start = sum(math.prod(earlier.shape) for earlier in self.variables)
        self.variables.append(variable)
        return start


def are_same_objects(first: Any, second: Any) -> bool:
    return [id(item) for item in first] == [id(item) for item in second]


def _require_standard_layer(layer: Any) -> None:
    require(layer.dtype_policy.name == "float32", "a precision other than float32")
    # Keras itself sets `build` and `loss` on each instance.
    replaced = [
        name
        for name, value in vars(layer).items()
        if name not in ("build", "loss")
        and callable(value)
        and callable(getattr(type(layer), name, None))
    ]
    require(not replaced, "a replaced method")


def _list_layers(graph: Any) -> list[Any]:
    """List the layers from input to output, if each feeds only the next."""
    is_single_path = len(graph.inputs) == 1 and isinstance(graph._outputs_struct, keras.KerasTensor)
    require(
        is_single_path and not isinstance(graph._inputs_struct, dict), "several inputs or outputs"
    )
    layer_list = []
    tensor = graph.outputs[0]
    while tensor is not graph.inputs[0]:
        operation, node_index, _ = tensor._keras_history
        node = operation._inbound_nodes[node_index]
        require(isinstance(operation, keras.Layer), "an operation outside a layer")
        require(len(node.input_tensors) == 1, "a model that branches")
        is_forced = node.arguments.kwargs.get("training") or len(node.arguments.args) > 1
        require(not is_forced, "a layer with a fixed training flag")
        layer_list.append(operation)
        tensor = node.input_tensors[0]
    require(layer_list, "a model without layers")
    return layer_list[::-1]
