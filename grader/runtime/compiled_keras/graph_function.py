"""Execute a traced function without the dispatch overhead of `tf.function`."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.execute import quick_execute

from grader.runtime.acceleration.mirror import VariableMirror, flush_handles
from grader.runtime.acceleration.network import UnsupportedCallError, require
from grader.runtime.frameworks.keras import graph_call_hooks

# TensorFlow never frees an inline call's 2 MB, and some notebooks compile a model in a loop.
CALLS_BEFORE_INLINE = 200
_CALL_OPERATIONS = {"PartitionedCall", "StatefulPartitionedCall"}
_VARIABLE_OPERATIONS = {
    "ReadVariableOp",
    "AssignVariableOp",
    "AssignAddVariableOp",
    "AssignSubVariableOp",
    "ResourceApplyAdam",
    "ResourceGather",
    "VariableShape",
}


def trace_function(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the concrete function for `arguments`, which are tensors or their specs."""
    return tf.function(function, autograph=False).get_concrete_function(*arguments)


def has_only_variable_state(graph: Any) -> bool:
    """Whether `graph` has no stateful random stream, no I/O and no call back into Python."""
    return all(
        operation.type in _VARIABLE_OPERATIONS or operation.type in _CALL_OPERATIONS
        for operation in graph.get_operations()
        if operation._is_stateful
    ) and all(has_only_variable_state(function.graph) for function in graph._functions.values())


class GraphFunction:
    """A concrete function of dense tensors. Raises UnsupportedCallError for any other.

    Args:
        concrete_function: The result of a trace.
        model: The model whose method runs this function, and reports its own forward pass.

    Attributes:
        graph: The traced graph.
    """

    def __init__(self, concrete_function: Any, model: Any = None) -> None:
        self.graph = graph = concrete_function.graph
        self._structure = graph.structured_outputs
        leaves = tf.nest.flatten(self._structure)
        require(all(map(tf.is_symbolic_tensor, leaves)), "an output that is not a dense tensor")
        require(not graph.deferred_external_captures, "a value captured by reference")
        self._is_single_output = tf.is_tensor(self._structure)
        self._output_count = len(graph.outputs)
        # TensorFlow unregisters the function once this is collected.
        self._concrete_function = concrete_function
        self._captures = list(concrete_function.captured_inputs)
        self._context = context.context()
        self._config = ("config_proto", self._context.function_call_options.config_proto_serialized)
        # The name of the function or operation to execute, and its attributes.
        self._target: tuple[bytes, tuple[Any, ...]] = (
            concrete_function.name,
            (*self._config, "executor_type", ""),
        )
        self._call_count = 0
        self._calls_other_models = any(m is not model for m in getattr(graph, "_called_models", ()))

    def _enable_inline_execution(self) -> None:
        """TensorFlow hands a function to a worker thread, but not the operation that calls one."""
        graph = self.graph
        # The new instance would restart a random stream, and its executor cannot run Python.
        if has_only_variable_state(graph):
            name = self._concrete_function.name
            attributes = (
                *self._config,
                *("executor_type", "SINGLE_THREADED_EXECUTOR", "f", name, "config", ""),
                *("Tin", [tensor.dtype.as_datatype_enum for tensor in graph.inputs]),
                *("Tout", [tensor.dtype.as_datatype_enum for tensor in graph.outputs]),
            )
            self._target = b"StatefulPartitionedCall", attributes

    def run(self, tensors: Sequence[Any], kept_mirror: VariableMirror | None = None) -> list[Any]:
        """Return the flat list of output tensors. No gradient tape records the call.

        `kept_mirror` stays loaded, so the caller must reload or flush it.
        """
        self._call_count += 1
        if self._call_count == CALLS_BEFORE_INLINE:
            self._enable_inline_execution()
        flush_handles(self._captures, kept_mirror)
        inputs = [*tensors, *self._captures]
        name, attributes = self._target
        outputs: list[Any] = quick_execute(
            name, self._output_count, inputs, attributes, self._context
        )
        if self._calls_other_models:
            for hook in graph_call_hooks:
                hook(self.graph, outputs)
        return outputs

    def run_under_tape(self, tensors: list[Any]) -> Any:
        """Return the output, and let the tape record the call as one operation."""
        # With several outputs, an unused one would give its weights zero gradients instead of None.
        require(self._is_single_output and self._has_dense_gradients, "a call under a tape")
        try:
            return self._concrete_function._call_flat(tensors, self._captures)
        except LookupError as error:
            # An eager call fails only once that gradient is needed.
            self._has_dense_gradients = False
            raise UnsupportedCallError("an operation without a gradient") from error

    @cached_property
    def _has_dense_gradients(self) -> bool:
        operations = self.graph.get_operations()
        return not any("Gather" in op.type for op in operations) and not self.graph._functions

    def pack_outputs(self, outputs: list[Any]) -> Any:
        """Arrange one value for each output in the structure that the function returned."""
        if self._is_single_output:
            return outputs[0]
        return tf.nest.pack_sequence_as(self._structure, outputs)
