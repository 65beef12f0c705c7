"""Replace an eager `model(x)` or optimizer update with a graph, once it has repeated.

Keras runs these eagerly, so each graph is guarded by the Python state that it depends on.
"""

import weakref
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from keras.src.backend.common.global_state import get_global_attribute
from keras.src.backend.common.masking import get_keras_mask
from keras.src.backend.common.stateless_scope import in_stateless_scope
from tensorflow.python.eager import context
from tensorflow.python.eager.record import could_possibly_record

from grader.runtime.acceleration.methods import is_eager_inference
from grader.runtime.acceleration.network import ARRAY_TYPES, UnsupportedCallError, require
from grader.runtime.acceleration.plan import cache_per_model
from grader.runtime.compiled_keras.batches import Batch, build_batch, pack_values
from grader.runtime.compiled_keras.graph_function import (
    GraphFunction,
    has_only_variable_state,
    trace_function,
)
from grader.runtime.compiled_keras.purity import Guard, PurityCheck
from grader.runtime.patching import patch_method

# A trace costs about as much as this many eager calls.
CALLS_BEFORE_TRACE = 16
_MAX_TRACES = 32
_EagerTensor = tf.__internal__.EagerTensor
# By model or optimizer. It outlives the graphs, so that frequent changes slow the retracing.
_trace_counts: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


class _RepeatedCalls:
    """The graphs for the signatures that have repeated.

    Attributes:
        guards: If one fails, every graph is discarded.
    """

    def __init__(self) -> None:
        self.guards: list[Guard] = []
        self._counts: Counter[object] = Counter()
        self._functions: dict[object, GraphFunction | None] = {}

    def get_function(
        self, owner: Any, signature: object, trace: Callable[[], Any]
    ) -> GraphFunction:
        """Raises UnsupportedCallError if the call must run eagerly."""
        require(not tf.config.functions_run_eagerly(), "run_eagerly")
        for read, expected in self.guards:
            if read() is not expected:
                self.guards, self._counts, self._functions = [], Counter(), {}
                break
        if signature not in self._functions and len(self._functions) < _MAX_TRACES:
            self._counts[signature] += 1
            trace_count = _trace_counts.get(owner, 0)
            if self._counts[signature] > CALLS_BEFORE_TRACE * (1 + trace_count // 8) ** 2:
                _trace_counts[owner] = trace_count + 1
                self._functions[signature] = None
                # The eager call raises the error again, if it is the notebook's.
                with suppress(Exception):
                    concrete_function = trace()
                    if has_only_variable_state(concrete_function.graph):
                        self._functions[signature] = GraphFunction(concrete_function)
        function = self._functions.get(signature)
        if function is None:
            raise UnsupportedCallError("an eager call that has no graph")
        return function


_get_model_calls = cache_per_model(lambda _model: _RepeatedCalls())
_optimizer_calls: weakref.WeakKeyDictionary[Any, _RepeatedCalls] = weakref.WeakKeyDictionary()


def call_model(model: Any, inputs: Any = None, /, *args: Any, **kwargs: Any) -> Any:
    require(tf.executing_eagerly() and not in_stateless_scope(), "a call in a trace")
    require(not context.context().op_callbacks, "a call whose operations are observed")
    # An enclosing layer passes `training` and its precision implicitly.
    require(get_global_attribute("current_call_ctx") is None, "a call from another layer")
    training = kwargs.get("training")
    require(not args and kwargs.keys() <= {"training"}, "further arguments")
    require(training is None or type(training) is bool, "a training flag that is not a bool")
    batch = build_batch(inputs)
    leaves = inputs if type(inputs) in (list, tuple) else [inputs]
    if type(inputs) is dict:
        leaves = list(inputs.values())
    require(all(type(leaf) in ARRAY_TYPES for leaf in leaves), "nested inputs")
    require(all(get_keras_mask(leaf) is None for leaf in leaves), "a masked input")
    calls = _get_model_calls(model)

    def trace() -> Any:
        calls.guards = PurityCheck(model).guards
        return _trace_model_call(model, batch, kwargs)

    function = calls.get_function(model, (batch.get_signature(), *kwargs.values()), trace)
    if could_possibly_record():
        # The tape may be watching an input tensor itself.
        pairs = zip(leaves, batch.to_tensors(), strict=True)
        return function.run_under_tape([a if type(a) is _EagerTensor else b for a, b in pairs])
    return function.pack_outputs(function.run(batch.to_tensors()))


def _trace_model_call(model: Any, batch: Batch, kwargs: dict[str, Any]) -> Any:
    def call(*tensors: Any) -> Any:
        # Not `model(...)`: a subclass's own `__call__` has already run.
        outputs = keras.Model.__call__(model, pack_values(batch.layout, iter(tensors)), **kwargs)
        require(not any(layer._losses for layer in model._flatten_layers()), "an added loss")
        require(all(get_keras_mask(out) is None for out in keras.tree.flatten(outputs)), "a mask")
        return outputs

    return trace_function(call, *batch.to_tensors())


def _guard_optimizer(optimizer: Any) -> list[Guard]:
    """Raises UnsupportedCallError if the update may run a notebook's code."""
    rate = optimizer._learning_rate
    owners = [optimizer] if isinstance(rate, keras.Variable) else [optimizer, rate]
    require(all(type(o).__module__.startswith("keras.") for o in owners), "a custom optimizer")
    guards: list[Guard] = []
    for attributes in map(vars, owners):
        guards.append((attributes.__len__, len(attributes)))
        for name, value in attributes.items():
            require(value is rate or not callable(value), "an optimizer setting that can vary")
            guards.append((partial(attributes.get, name), value))
    return guards


def install() -> None:
    @patch_method(keras.optimizers.Optimizer, "_backend_apply_gradients")
    def apply_gradients(original: Any, optimizer: Any, grads: Any, variables: Any) -> None:
        if is_eager_inference() and all(type(grad) is _EagerTensor for grad in grads):
            calls = _optimizer_calls.setdefault(optimizer, _RepeatedCalls())

            def trace() -> Any:
                calls.guards = _guard_optimizer(optimizer)
                return trace_function(
                    lambda *tensors: original(optimizer, list(tensors), variables) or (), *grads
                )

            signature = tuple(
                (optimizer._var_key(variable), grad._shape_tuple(), grad._datatype_enum())
                for grad, variable in zip(grads, variables, strict=False)
            )
            with suppress(UnsupportedCallError):
                calls.get_function(optimizer, signature, trace).run(grads)
                return
        original(optimizer, grads, variables)
