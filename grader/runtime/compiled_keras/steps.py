"""Trace a model's train, test and predict steps when Keras would, and cache them.

A cache is stored on the function that Keras made for the same step, so `compile()` and
`make_train_function(force=True)` discard both. A step that cannot be traced runs on that function,
which raises whatever Keras raises.
"""

import operator
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.tensorflow.trainer import Trainer
from keras.src.trainers.compile_utils import CompileMetrics
from keras.src.utils.python_utils import pythonify_logs
from keras.src.utils.traceback_utils import filter_traceback
from tensorflow.python.eager import context

from grader.runtime.acceleration.network import UnsupportedCallError, require, to_tensor
from grader.runtime.compiled_keras import fused_adam
from grader.runtime.compiled_keras.batches import Batch, Layout, pack_values
from grader.runtime.compiled_keras.graph_function import GraphFunction, trace_function
from grader.runtime.compiled_keras.weights import MirrorRefresher
from grader.runtime.recorder import TrainingRecorder

type Logs = dict[str, Any]

# Gives an error the traceback that it has in Keras's own methods, which decides its attribution.
call_with_filtered_traceback = filter_traceback(operator.call)


def has_default_methods(model: Any, *names: str) -> bool:
    """Whether neither the class of `model` nor the instance overrides any of these methods."""
    return all(
        getattr(type(model), name) is getattr(keras.Model, name) and name not in vars(model)
        for name in names
    )


def _list_metrics(model: Any) -> list[Any]:
    groups = [m.metrics if isinstance(m, CompileMetrics) else [m] for m in model.metrics]
    return [metric for group in groups for metric in group]


def _are_keras_methods(metrics: list[Any], name: str) -> bool:
    """A notebook's own method may use Python state, so it must run eagerly, as it does in Keras."""
    return all(getattr(metric, name).__module__.startswith("keras.") for metric in metrics)


class _StepCache:
    def __init__(self, model: Any, kind: str, recorder: TrainingRecorder) -> None:
        keras_function = getattr(model, f"{kind}_function")
        require(model.steps_per_execution == 1, "steps_per_execution")
        require(model._distribute_strategy is None, "a distribution strategy")
        is_default = has_default_methods(model, f"make_{kind}_function", "evaluate")
        require(is_default, "a replaced method")
        # A model without weights has not done this yet.
        context.ensure_initialized()
        self._model = model
        self._recorder = recorder
        self._keras_function = keras_function
        self._step = getattr(model, f"{kind}_step")
        self._runs_eagerly = model.run_eagerly
        self._jit_compile = bool(model.jit_compile)
        self._traced_steps: dict[Layout, Any] = {}
        self._functions_by_trace: dict[Any, GraphFunction] = {}
        self._functions: dict[tuple[Any, ...], GraphFunction | str] = {}

    def _get_function(self, batch: Batch) -> GraphFunction | str:
        """Return the function for `batch`, or the reason why Keras's own must run."""
        if self._runs_eagerly or tf.config.functions_run_eagerly():
            return "run_eagerly"
        signature = batch.get_signature()
        function = self._functions.get(signature)
        if function is None:
            try:
                function = self._trace(batch)
            except UnsupportedCallError as reason:
                function = str(reason)
            except Exception:
                # Not cached: the notebook may remove the cause and call again.
                return "a step that cannot be traced"
            self._functions[signature] = function
        return function

    def _trace(self, batch: Batch) -> GraphFunction:
        layout = batch.layout

        def run_step(*tensors: Any) -> Any:
            fused_adam.enable_in_current_graph()
            return self._step(pack_values(layout, iter(tensors)))

        if layout not in self._traced_steps:
            # As in Keras, a dimension becomes unknown once it has varied.
            self._traced_steps[layout] = tf.function(
                run_step,
                autograph=False,
                reduce_retracing=True,
                jit_compile=self._jit_compile,
            )
        trace = self._traced_steps[layout].get_concrete_function(*batch.to_tensors())
        if trace not in self._functions_by_trace:
            self._functions_by_trace[trace] = self._build_function(trace)
        return self._functions_by_trace[trace]

    def _build_function(self, trace: Any) -> GraphFunction:
        return GraphFunction(trace, self._model)


class PredictSteps(_StepCache):
    def require_graphs(self, batches: list[Batch]) -> None:
        """Raise UnsupportedCallError now, if `run` could raise it for one of `batches`."""
        for function in map(self._get_function, (batches[0], batches[-1])):
            require(not isinstance(function, str), str(function))

    def run(self, batch: Batch) -> Any:
        """Return the outputs for `batch` as nested arrays."""
        function = self._get_function(batch)
        if not isinstance(function, str):
            return function.pack_outputs([out.numpy() for out in function.run(batch.to_tensors())])
        require(function == "run_eagerly", function)
        self._recorder.record_fallback(function)
        data = pack_values(batch.layout, iter(batch.to_tensors()))
        outputs = call_with_filtered_traceback(self._keras_function, [data])
        are_dense = all(isinstance(output, tf.Tensor) for output in keras.tree.flatten(outputs))
        require(are_dense, "an output that is not a dense tensor")
        return keras.tree.map_structure(lambda output: output.numpy(), outputs)


class MetricSteps(_StepCache):
    """Train or test steps, which can reset the metrics in the same graph.

    Attributes:
        logs_are_results: Whether the logs of a step equal `model.get_metrics_result()` after it.
    """

    def __init__(self, model: Any, kind: str, recorder: TrainingRecorder) -> None:
        super().__init__(model, kind, recorder)
        self._has_default_logs = has_default_methods(
            model, f"{kind}_step", "compute_metrics", "get_metrics_result"
        )
        self.logs_are_results = self._resets_in_graph = False
        self._is_training = kind == "train"
        self._refreshers: dict[GraphFunction, MirrorRefresher] = {}
        self._reset_function: GraphFunction | None = None
        self._flags = [to_tensor(np.array(flag)) for flag in (False, True)]
        self._log_orders: dict[tuple[str, ...], Any] = {}

    def run(self, batch: Batch, *, resets: bool) -> Logs:
        """Run one step and return its logs. If `resets`, reset the metrics before it."""
        if resets and not self._resets_in_graph:
            self.reset_metrics()
            resets = False
        function = self._get_function(batch)
        if isinstance(function, str):
            if resets:
                self.reset_metrics()
            data = pack_values(batch.layout, iter(batch.to_tensors()))
            logs = call_with_filtered_traceback(self._keras_function, iter([data]))
            self._recorder.record_fallback(function)
            return dict(pythonify_logs(logs))
        tensors = [self._flags[resets], *batch.to_tensors()]
        outputs = self._refreshers[function].run_step(function, tensors)
        names = function.graph.structured_outputs[0]
        return {name: _to_log_value(value) for name, value in zip(names, outputs, strict=True)}

    def reset_metrics(self) -> None:
        if not self._resets_in_graph:
            self._model.reset_metrics()
            return
        if self._reset_function is None:
            trace = trace_function(lambda: self._model.reset_metrics() or ())
            self._reset_function = GraphFunction(trace)
        self._reset_function.run([])

    def format_logs(self, logs: Logs, as_dict: bool) -> Any:
        if as_dict:
            return logs
        names = tuple(logs)
        if names not in self._log_orders:
            self._log_orders[names] = self._model._flatten_metrics_in_order({n: n for n in names})
        order = self._log_orders[names]
        return logs[order] if isinstance(order, str) else [logs[name] for name in order]

    def _build_function(self, trace: Any) -> GraphFunction:
        logs = trace.graph.structured_outputs
        is_flat = isinstance(logs, dict) and not any(map(tf.nest.is_nested, logs.values()))
        require(is_flat, "logs that are not a flat dict")
        # Tracing has built the metrics.
        metrics = _list_metrics(self._model)
        can_reset = has_default_methods(self._model, "reset_metrics")
        can_reset &= _are_keras_methods(metrics, "reset_state")
        variables = [variable.value for metric in metrics for variable in metric.variables]
        refresher = MirrorRefresher(self._model, is_training=self._is_training)

        # A flag rather than two graphs, each of which would start the same random streams.
        def reset_and_step(resets: Any, *tensors: Any) -> tuple[Logs, list[Any]]:
            if can_reset:
                values = [variable.read_value() for variable in variables]
                self._model.reset_metrics()
                for variable, value in zip(variables, values, strict=True):
                    variable.assign(tf.where(resets, variable, value), read_value=False)
            logs = dict(sorted(trace(*tensors).items()))
            return logs, refresher.trace_weights()

        specs = trace.structured_input_signature[0]
        outer_trace = trace_function(reset_and_step, tf.TensorSpec((), tf.bool), *specs)
        function = GraphFunction(outer_trace, self._model)
        self._refreshers[function] = refresher
        self._resets_in_graph = can_reset
        self.logs_are_results = self._has_default_logs and _are_keras_methods(metrics, "result")
        return function


def _to_log_value(tensor: Any) -> Any:
    value = tensor.numpy()
    return float(value) if isinstance(value, np.number) else pythonify_logs({"": value})[""]


def get_steps[Steps: _StepCache](
    model: Any, kind: str, steps_class: type[Steps], recorder: TrainingRecorder
) -> Steps:
    """Return the cache of the model's `kind` of step: "train", "test" or "predict"."""
    name = f"{kind}_function"
    if getattr(model, name) is None:
        getattr(model, f"make_{name}")()
    keras_function = getattr(model, name)
    steps: Steps | None = getattr(keras_function, "_compiled_steps", None)
    if steps is None:
        is_original = getattr(keras_function, "__module__", None) == Trainer.__module__
        require(is_original, "a replaced method")
        steps = keras_function._compiled_steps = steps_class(model, kind, recorder)
    return steps
