"""Run a `tf.function` on the kernels when it is one plain gradient step.

While TensorFlow traces, the model call, loss, gradient and optimizer step are recorded.
The trace qualifies if each feeds the next unchanged and no other operation has a side effect.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.methods import is_eager_inference
from grader.runtime.acceleration.network import (
    ARRAY_TYPES,
    UnsupportedCallError,
    are_same_objects,
    require,
    to_result_tensor,
)
from grader.runtime.acceleration.plan import get_network
from grader.runtime.acceleration.trainer import Loss, Trainer, parse_loss
from grader.runtime.patching import patch_method, replace_function
from grader.runtime.recorder import TrainingRecorder

# TensorFlow retraces for each distinct argument of these types.
_RETRACING_TYPES = (keras.Model, keras.optimizers.Optimizer, keras.losses.Loss)
_NOT_A_STEP = "a tf.function that is not one plain gradient step"


@dataclass(frozen=True)
class _TracedCall:
    """A call made during a trace, and the graph operations that it added."""

    name: str
    owner: Any
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    result: Any
    operations: range


class _GradientStep:
    def __init__(self, graph: Any, calls: list[_TracedCall]) -> None:
        names = [call.name for call in calls if call.name != "loss"]
        require(names == ["model", "gradient", "apply"] and len(calls) <= 4, _NOT_A_STEP)
        forward, *loss_calls, gradient, apply = calls
        self._model = forward.owner
        self._network = network = get_network(self._model)
        network.require_unconstrained_weights()
        require(len(forward.args) == 1 and set(forward.kwargs) <= {"training"}, _NOT_A_STEP)
        for call in (*loss_calls, gradient, apply):
            require(len(call.args) == 2 and not call.kwargs, _NOT_A_STEP)

        loss_value = gradient.args[0]
        if loss_calls:
            (loss,) = loss_calls
            require(loss.name == "loss" and loss.result is loss_value, _NOT_A_STEP)
            self._loss, operands = parse_loss(loss.owner), loss.args
        else:
            self._loss, operands = Loss(kernels.MSE), _get_mse_operands(loss_value)
        # All three losses are symmetric, so the order of their arguments does not matter.
        targets = [tensor for tensor in operands if tensor is not forward.result]
        require(len(targets) == 1, _NOT_A_STEP)
        self._input_indices = (
            _get_input_index(forward.args[0], graph),
            _get_input_index(targets[0], graph),
        )

        require(isinstance(gradient.args[1], list | tuple), _NOT_A_STEP)
        require(are_same_objects(gradient.args[1], network.variables), _NOT_A_STEP)
        require(are_same_objects(apply.args[0], gradient.result), _NOT_A_STEP)
        require(are_same_objects(apply.args[1], network.variables), _NOT_A_STEP)
        require(all(grads is not None for grads in gradient.result), _NOT_A_STEP)
        require(all(_get_source(output) is loss_value for output in graph.outputs), _NOT_A_STEP)
        self._output_count = len(graph.outputs)
        for index, operation in enumerate(graph.get_operations()):
            is_recorded = any(index in call.operations for call in calls)
            require(is_recorded or not operation._is_stateful, _NOT_A_STEP)
            require(operation.type not in ("StopGradient", "IdentityN") or is_recorded, _NOT_A_STEP)
        self._trainer = Trainer(network, apply.owner)

    def run(self, tensor_inputs: list[Any], recorder: TrainingRecorder) -> list[Any]:
        x_index, y_index = self._input_indices
        x, y = self._network.prepare_batch(tensor_inputs[x_index], tensor_inputs[y_index])
        # The model's plan may have been rebuilt since. Sharing its mirror saves a flush per step.
        current = get_network(self._model)
        if current.mirror is not self._network.mirror and are_same_objects(
            current.variables, self._network.variables
        ):
            self._network.mirror = current.mirror
        weight, model = self._network.variables[0], self._model
        recorder.record_update(weight, batch_size=len(x), keras_path="fast", model=model, targets=y)
        loss_value = self._trainer.step(x, y, self._loss)[self._loss.kind]
        return [to_result_tensor(np.array(loss_value, np.float32))] * self._output_count


def _get_source(tensor: Any) -> Any:
    """Look through the operations that leave a tensor's values as the kernels would read them."""
    require(tf.is_symbolic_tensor(tensor), _NOT_A_STEP)
    while tensor.op.type == "Identity" or (tensor.op.type == "Cast" and tensor.dtype == tf.float32):
        tensor = tensor.op.inputs[0]
    return tensor


def _get_input_index(tensor: Any, graph: Any) -> int:
    arguments = graph.inputs[: len(graph.inputs) - len(graph.internal_captures)]
    source = _get_source(tensor)
    for index, argument in enumerate(arguments):
        if argument is source:
            return index
    raise UnsupportedCallError(_NOT_A_STEP)


def _get_mse_operands(loss_value: Any) -> tuple[Any, ...]:
    """Return `a` and `b` of `reduce_mean(square(a - b))`."""
    require(tf.is_symbolic_tensor(loss_value) and loss_value.shape.rank == 0, _NOT_A_STEP)
    for expected in ("Mean", "Square"):
        require(loss_value.op.type == expected, _NOT_A_STEP)
        loss_value = loss_value.op.inputs[0]
    require(loss_value.op.type == "Sub", _NOT_A_STEP)
    return tuple(loss_value.op.inputs)


def _record_calls(owner: type, method: str, name: str) -> None:
    @patch_method(owner, method)
    def record_call(original: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():
            return original(self, *args, **kwargs)
        graph = tf.compat.v1.get_default_graph()
        start = graph.num_operations()
        # Lists are copied, because the notebook may go on to change them in place.
        saved_args = tuple(tuple(arg) if isinstance(arg, list) else arg for arg in args)
        result = original(self, *args, **kwargs)
        saved_result = tuple(result) if isinstance(result, list) else result
        call = _TracedCall(
            name, self, saved_args, kwargs, saved_result, range(start, graph.num_operations())
        )
        graph._recorded_calls = [*getattr(graph, "_recorded_calls", []), call]
        return result


def _get_fast_step(graph: Any) -> _GradientStep | None:
    if not hasattr(graph, "_fast_step"):
        graph._fast_step = None
        calls = getattr(graph, "_recorded_calls", [])
        if any(call.name == "apply" for call in calls):
            graph._fast_step = _GradientStep(graph, calls)
    step: _GradientStep | None = graph._fast_step
    return step


def _describe_arguments(args: tuple[Any, ...]) -> tuple[list[Any], tuple[Any, ...]]:
    """Return the arrays and a key for the trace, or neither if an argument is of another type."""
    arrays, signature = [], []
    for arg in args:
        if type(arg) in ARRAY_TYPES:
            arrays.append(arg)
            signature.append((type(arg), tuple(arg.shape), arg.dtype))
        elif isinstance(arg, _RETRACING_TYPES):
            signature.append(arg)
        else:
            return [], ()
    return arrays, tuple(signature)


def install(recorder: TrainingRecorder) -> None:
    _record_calls(keras.Model, "__call__", "model")
    _record_calls(keras.losses.Loss, "__call__", "loss")
    _record_calls(tf.GradientTape, "gradient", "gradient")
    _record_calls(keras.optimizers.Optimizer, "apply", "apply")

    # The fast step that ran last, with its function type.
    last_step: tuple[_GradientStep, Any] | None = None

    @patch_method(ConcreteFunction, "_call_flat")
    def call_graph(original: Any, function: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
        nonlocal last_step
        try:
            if is_eager_inference() and (step := _get_fast_step(function.graph)):
                outputs = step.run(tensor_inputs, recorder)
                last_step = step, function.function_type
                return function.function_type.pack_output(outputs)
        except UnsupportedCallError:
            # Not reported: the notebook's own graph is about as fast as a compiled step.
            pass
        return original(function, tensor_inputs, captured_inputs)

    dispatch = Function.__call__

    @replace_function(Function, "__call__")
    def skip_dispatch(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Finding the trace takes longer than the step, and equal arguments find the same one."""
        nonlocal last_step
        arrays, signature = _describe_arguments(args)
        is_simple = len(arrays) == 2 and not kwargs
        if not is_simple or not is_eager_inference() or tf.config.functions_run_eagerly():
            return dispatch(function, *args, **kwargs)
        cached_steps = vars(function).setdefault("_fast_steps", {})
        if cached := cached_steps.get(signature):
            step, pack_output = cached
            try:
                return pack_output(step.run(arrays, recorder))
            except UnsupportedCallError:
                pass
        last_step = None
        result = dispatch(function, *args)
        if last_step is not None:
            step, function_type = last_step
            is_tensor = type(result) in ARRAY_TYPES
            cached_steps[signature] = (
                step,
                itemgetter(0) if is_tensor else function_type.pack_output,
            )
        return result
