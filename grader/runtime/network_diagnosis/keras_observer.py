"""Observe a Keras update: on the fast path, in `fit`, under a tape or in a `tf.function`."""

from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.record import could_possibly_record
from tensorflow.python.framework import op_callbacks

from grader.runtime.acceleration.network import ARRAY_TYPES, DenseNetwork, UnsupportedCallError
from grader.runtime.acceleration.trainer import parse_loss
from grader.runtime.network_diagnosis.observation import (
    MIN_BROADCAST_SIZE,
    ForwardPass,
    Location,
    UpdateObserver,
    extract_action_targets,
)
from grader.runtime.student_code import get_calling_line

_REGRESSIONS = {"Square", "SquaredDifference", "Pow", "Abs"}
_SELECTIONS = {"Sum", "GatherNd", "GatherV2"}
_LIKELIHOODS = {
    "Log",
    "LogSoftmax",
    "SoftmaxCrossEntropyWithLogits",
    "SparseSoftmaxCrossEntropyWithLogits",
}
_DIFFERENCES = {"Sub", "SquaredDifference"}
_ACTIVATIONS = {"Softmax": "softmax", "Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh"}


class _Operation(NamedTuple):
    kind: str
    # Of the operands of a difference.
    shapes: list[tuple[int, ...]]
    location: Location


class KerasObserver(UpdateObserver):
    def install_hooks(self, model: Any) -> None:
        self._outputs: NDArray[Any] | None = None
        # What has run under a tape since the last gradient.
        self._operations: list[_Operation] = []
        self._trains_q_values = False
        self._fast_pass_count = 0

        def predict_fast(original: Any, network: DenseNetwork, inputs: Any) -> Any:
            outputs = original(network, inputs)
            self._fast_pass_count += 1
            self._run_hook(self._record_pass, network.variables, inputs, outputs)
            return outputs

        def call_model(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
            fast_pass_count = self._fast_pass_count
            outputs = original(model, *args, **kwargs)
            if args and self._fast_pass_count == fast_pass_count:
                self._run_hook(lambda: self._record_pass(model.weights, args[0], outputs))
            return outputs

        def call_graph(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._run_hook(self._inspect_graph, function.graph)
            return original(function, *args, **kwargs)

        def compute_gradient(original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._run_hook(self._inspect_tape, args[1] if len(args) > 1 else kwargs.get("sources"))
            return original(tape, *args, **kwargs)

        def record_operation(kind: Any, inputs: Any, *_: Any, **__: Any) -> None:
            if tf.executing_eagerly() and could_possibly_record():
                self._run_hook(lambda: self._operations.append(_describe_operation(kind, inputs)))

        self._patch_temporarily(DenseNetwork, "predict", predict_fast)
        for name in ("__call__", "predict", "predict_on_batch"):
            self._patch_temporarily(keras.Model, name, call_model)
        if model is None:
            self._patch_temporarily(ConcreteFunction, "_call_flat", call_graph)
            self._patch_temporarily(tf.GradientTape, "gradient", compute_gradient)
            op_callbacks.add_op_callback(record_operation)
            self._cleanup.callback(op_callbacks.remove_op_callback, record_operation)

    def inspect_update(self, model: Any, targets: Any) -> None:
        observation = self.observation
        if model is None:
            if self._trains_q_values:
                observation.q_values = self._outputs
        elif self.forward_passes and _has_regression_loss(model):
            self._match_targets(np.asarray(targets, np.float32))
            observation.output_activation = _get_output_activation(model)
        if observation.q_values is not None and _is_distribution(observation.q_values):
            observation.output_activation = "softmax"

    def _match_targets(self, targets: NDArray[Any]) -> None:
        """Q-learning's targets are earlier predictions, with one entry of each row replaced."""
        observation = self.observation
        outputs = [p.outputs for p in self.forward_passes if p.outputs.shape[1] == targets.shape[1]]
        for predictions in outputs:
            if (action_targets := extract_action_targets(predictions, targets)) is not None:
                observation.q_values, observation.targets = predictions, action_targets
                return
        # The batch may have been predicted row by row, or together with the next states.
        rows = np.concatenate(outputs)
        match_counts = (targets[:4, None] == rows).sum(axis=2)
        if targets.shape[1] > 1 and (match_counts == targets.shape[1] - 1).any(axis=1).all():
            observation.q_values = rows

    def _record_pass(self, weights: list[Any], inputs: Any, outputs: Any) -> None:
        if not isinstance(outputs, ARRAY_TYPES) or len(outputs.shape) != 2:
            return
        self._record_weight(weights[0])
        # Copied, because notebooks write their targets into the predictions.
        outputs = np.array(outputs)
        self.forward_passes.append(ForwardPass(inputs, outputs))
        if weights[0] is self.weight:
            self._outputs = outputs if outputs.shape[1] > 1 else None

    def _inspect_tape(self, sources: Any) -> None:
        operations, self._operations = self._operations, []
        if operations and any(source is self.weight for source in tf.nest.flatten(sources)):
            self._inspect_loss(operations)

    def _inspect_graph(self, graph: Any) -> None:
        for variable in graph.variables:
            if variable.trainable and variable is not self.weight.value:
                self._record_weight(variable)
        if getattr(graph, "_trained_weight", None) is self.weight:
            operations = []
            for operation in graph.get_operations():
                if operation.name.startswith("gradient_tape"):
                    break
                operations.append(_describe_operation(operation.type, operation.inputs))
            self._inspect_loss(operations)

    def _inspect_loss(self, operations: list[_Operation]) -> None:
        """Inspect the operations of a forward pass and its loss, in order."""
        observation, kinds = self.observation, [operation.kind for operation in operations]
        start = max(index for index, kind in enumerate(kinds) if kind in ("MatMul", "BiasAdd")) + 1
        loss_kinds = set(kinds[start:])
        self._trains_q_values = bool(
            loss_kinds & _REGRESSIONS and loss_kinds & _SELECTIONS and not _LIKELIHOODS & set(kinds)
        )
        observation.output_activation = _ACTIVATIONS.get(kinds[start], "")
        widths = {p.outputs.shape[1] for p in self.forward_passes}
        for operation in operations[start:]:
            if (size := _get_broadcast_size(operation.shapes)) and size not in widths:
                observation.broadcast_size, observation.loss_location = size, operation.location
                return


def _describe_operation(kind: str | bytes, inputs: Any) -> _Operation:
    kind = kind.decode() if isinstance(kind, bytes) else kind
    if kind not in _DIFFERENCES:
        return _Operation(kind, [], None)
    shapes = [tuple(getattr(operand, "shape", None) or ()) for operand in inputs]
    return _Operation(kind, shapes, get_calling_line())


def _get_broadcast_size(shapes: list[tuple[int, ...]]) -> int:
    """Return n if the operands are any two of (n,), (n, 1) and (n, n)."""
    size = (shapes[0][0] or 0) if shapes and shapes[0] else 0
    is_broadcast = len(set(shapes) & {(size,), (size, 1), (size, size)}) == 2
    return size if is_broadcast and size >= MIN_BROADCAST_SIZE else 0


def _has_regression_loss(model: Any) -> bool:
    try:
        # A model that is not compiled is on the fast path, which has only regression losses.
        parse_loss(getattr(model, "loss", None) or "mse")
    except UnsupportedCallError:
        return False
    return True


def _get_output_activation(model: Any) -> str:
    """The order of a subclassed model's layers does not show which is last."""
    if type(model) not in (keras.Sequential, keras.src.models.Functional):
        return ""
    layer = model.layers[-1]
    if isinstance(layer, keras.layers.ReLU):
        return "" if layer.negative_slope else "relu"
    name = getattr(getattr(layer, "activation", None), "__name__", "")
    return name if name in _ACTIVATIONS.values() else ""


def _is_distribution(values: NDArray[Any]) -> bool:
    return bool(values.min() >= 0 and np.abs(values.sum(axis=1) - 1).max() < 1e-5)
