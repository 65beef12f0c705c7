"""Cache how each model runs on the kernels, until a model or layer is changed."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import metrics

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.mirror import VariableMirror
from grader.runtime.acceleration.network import DenseNetwork, UnsupportedCallError, require
from grader.runtime.acceleration.trainer import Trainer, parse_loss
from grader.runtime.patching import patch_method

_METRIC_CLASSES = {
    metrics.MeanSquaredError: kernels.MSE,
    metrics.MeanAbsoluteError: kernels.MAE,
    metrics.CategoricalAccuracy: kernels.ACCURACY,
}
_METRIC_FUNCTIONS = {
    metrics.mean_squared_error: kernels.MSE,
    metrics.mean_absolute_error: kernels.MAE,
}

# For each model, the result of each builder, or the reason why the model is unsupported.
_plans: weakref.WeakKeyDictionary[Any, dict[object, Any]] = weakref.WeakKeyDictionary()


class Objective:
    """A compiled model's loss and metrics."""

    def __init__(self, model: Any) -> None:
        self.network = network = get_network(model)
        network.require_unconstrained_weights()
        require(model.compiled and model._compile_loss, "a model that is not compiled")
        require(model._compile_loss._user_loss_weights is None, "loss weights")
        require(model.steps_per_execution == 1, "steps_per_execution")
        self.loss = parse_loss(model.loss)
        trackers = [model._loss_tracker, *_build_metrics(model, network.output_shape)]
        self.names = [tracker.name for tracker in trackers]
        require(len(set(self.names)) == len(self.names), "metrics that share a name")
        self.columns = [self.loss.kind, *map(_get_metric_column, trackers[1:])]
        self._trackers = VariableMirror(
            [v for tracker in trackers for v in (tracker.total, tracker.count)]
        )

    def update_metrics(self, metric_values: Sequence[float], row_count: int) -> dict[str, float]:
        """Return the metrics by name, and store them in the model's metrics, as Keras does."""
        state = self._trackers.write()
        logs = {}
        for index, (name, column) in enumerate(zip(self.names, self.columns, strict=True)):
            logs[name] = value = metric_values[column]
            state[2 * index] = value * row_count
            state[2 * index + 1] = row_count
        return logs


def _build_metrics(model: Any, output_shape: tuple[int, ...]) -> list[Any]:
    compiled = model._compile_metrics
    if compiled is None:
        return []
    require(not compiled._user_weighted_metrics, "weighted metrics")
    if not compiled.built:
        example = tf.constant(np.zeros((1, *output_shape), np.float32))
        compiled.build(example, example)
    return list(compiled.metrics)


def _get_metric_column(metric: Any) -> int:
    if type(metric) is metrics.MeanMetricWrapper and not metric._fn_kwargs:
        column = _METRIC_FUNCTIONS.get(metric._fn)
    else:
        column = _METRIC_CLASSES.get(type(metric))
    if column is None:
        raise UnsupportedCallError(f"the metric {metric.name}")
    return column


def cache_per_model[Part](build: Callable[[Any], Part]) -> Callable[[Any], Part]:
    def get_cached(model: Any) -> Part:
        try:
            part = _plans[model][build]
        except KeyError:
            try:
                part = build(model)
            except UnsupportedCallError as reason:
                part = str(reason)
            _plans.setdefault(model, {})[build] = part
        if type(part) is str:
            raise UnsupportedCallError(part)
        return part  # type: ignore[no-any-return]

    return get_cached


get_network = cache_per_model(DenseNetwork)
get_objective = cache_per_model(Objective)
get_trainer = cache_per_model(lambda model: Trainer(get_network(model), model.optimizer))


def install() -> None:
    @patch_method(keras.Layer, "__setattr__")
    def invalidate_plans(original: Any, layer: Any, name: str, value: object) -> None:
        if vars(layer).get(name) is not value:
            _plans.clear()
        original(layer, name, value)
