"""Implement a Keras model's methods with the kernels.

Each function takes only the arguments that it reproduces. Any other goes to `args` or `kwargs`, and
makes the call fall back to `compiled_keras`, then to Keras. No state changes before the last
possible UnsupportedCallError.
"""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend.common.global_state import get_global_attribute
from keras.src.backend.common.stateless_scope import in_stateless_scope
from tensorflow.python.eager.record import could_possibly_record

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.kernels import Float32Array
from grader.runtime.acceleration.network import (
    UnsupportedCallError,
    require,
    to_result_tensor,
)
from grader.runtime.acceleration.plan import get_network, get_objective, get_trainer
from grader.runtime.acceleration.trainer import get_row_orders
from grader.runtime.compat.keras_arguments import translate_loop_keywords
from grader.runtime.compat.keras_lists import convert_list_arguments
from grader.runtime.patching import replace_function
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.seeding import shuffle_rng

# Values that mean the same as leaving the argument out.
_DEFAULT_ARGUMENTS = {
    "validation_split": 0,
    "initial_epoch": 0,
    "validation_freq": 1,
    "callbacks": [],
}
# Keras makes these calls itself, in building, tracing and saving, so a fallback is not reported.
_INTERNAL_METHODS = ("__call__", "get_weights", "set_weights")
_is_installed = False


def is_eager_inference() -> bool:
    """Whether nothing is tracing or taping, so that only a call's result matters."""
    return not could_possibly_record() and tf.executing_eagerly() and not in_stateless_scope()


def _require_defaults(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    require(not args, "further positional arguments")
    for name, value in kwargs.items():
        is_default = isinstance(value, int | float | list) and _DEFAULT_ARGUMENTS.get(name) == value
        require(value is None or is_default, f"the argument {name}")


def parse_count(value: object, default: int) -> int:
    if value is None:
        return default
    if not isinstance(value, int | np.integer) or value < 1:
        raise UnsupportedCallError("a count that is not a positive integer")
    return int(value)


def _begin_update(recorder: TrainingRecorder, model: Any, x: object, y: object) -> tuple[Any, ...]:
    """Check that the update is supported, record it, and return what is needed to run it."""
    objective = get_objective(model)
    inputs, targets = objective.network.prepare_batch(x, y)
    trainer = get_trainer(model)
    weight, size = objective.network.variables[0], len(inputs)
    recorder.record_update(weight, batch_size=size, keras_path="fast", model=model, targets=targets)
    return objective, trainer, inputs, targets


def _format_logs(logs: dict[str, float], as_dict: bool) -> Any:
    if as_dict:
        return logs
    return logs["loss"] if len(logs) == 1 else list(logs.values())


def print_logs(prefix: str, logs: dict[str, float]) -> None:
    """Print one plain line where Keras would draw a progress bar."""
    if keras.utils.is_interactive_logging_enabled():
        values = (f"{name}: {v:.4f}" for name, v in logs.items() if isinstance(v, float))
        print(" - ".join([prefix, *values]))


def print_prediction_count(row_count: int, verbose: object) -> None:
    # Silent by default, as it was when the course's notebooks were written.
    if verbose and verbose != "auto":
        print_logs(f"{row_count}/{row_count}", {})


def create_history(model: Any, params: dict[str, Any]) -> Any:
    history = keras.callbacks.History()
    history.set_model(model)
    history.set_params(params)
    history.epoch = []
    return history


def require_matching_arrays(weights: Any, shapes: list[tuple[int, ...]]) -> None:
    are_arrays = isinstance(weights, list | tuple) and all(
        type(array) is np.ndarray and array.dtype.kind in "fiub" for array in weights
    )
    shapes_match = are_arrays and [array.shape for array in weights] == shapes
    require(shapes_match, "weights of another shape or type")


def call(model: Any, inputs: object = None, *args: Any, training: Any = None, **kwargs: Any) -> Any:
    if args or kwargs:
        _require_defaults(args, kwargs)
    require(is_eager_inference(), "a call under a tape or a trace")
    network = get_network(model)
    require(not network.has_activity_loss, "a call that adds to `model.losses`")
    if network.has_dropout:
        # An enclosing layer passes its `training` implicitly.
        is_nested = get_global_attribute("current_call_ctx") is not None
        require(not is_nested and (training is None or training is False), "a Dropout layer")
    return to_result_tensor(network.predict(inputs))


def call_as_array(model: Any, rows: Any) -> Any:
    """Return `model(rows)` as an array. Creating a tensor takes longer than the forward pass."""
    if _is_installed and isinstance(model, keras.Model):
        try:
            return get_network(model).predict(rows)
        except UnsupportedCallError:
            pass
    return model(rows, training=False).numpy()


def predict(
    model: Any,
    x: object = None,
    batch_size: object = None,
    verbose: object = "auto",
    *args: Any,
    **kwargs: Any,
) -> Float32Array:
    if args or kwargs or batch_size is not None:
        _require_defaults(args, kwargs)
        parse_count(batch_size, 32)
    result = get_network(model).predict(x)
    print_prediction_count(len(result), verbose)
    return result


def predict_on_batch(model: Any, x: object = None, *args: Any, **kwargs: Any) -> Float32Array:
    _require_defaults(args, kwargs)
    return get_network(model).predict(x)


def evaluate(
    model: Any,
    x: object = None,
    y: object = None,
    batch_size: object = None,
    verbose: object = "auto",
    *args: Any,
    return_dict: bool = False,
    **kwargs: Any,
) -> Any:
    _require_defaults(args, kwargs)
    parse_count(batch_size, 32)
    objective = get_objective(model)
    inputs, targets = objective.network.prepare_batch(x, y)
    predicted = objective.network.compute_outputs(inputs)
    logs = objective.update_metrics(
        kernels.compute_metrics(predicted, targets, objective.loss.delta), len(inputs)
    )
    if verbose:
        print_logs(f"{len(inputs)}/{len(inputs)}", logs)
    return _format_logs(logs, return_dict)


def train_on_batch(
    recorder: TrainingRecorder,
    /,
    model: Any,
    x: object = None,
    y: object = None,
    *args: Any,
    return_dict: bool = False,
    **kwargs: Any,
) -> Any:
    _require_defaults(args, kwargs)
    objective, trainer, inputs, targets = _begin_update(recorder, model, x, y)
    logs = objective.update_metrics(trainer.step(inputs, targets, objective.loss), len(inputs))
    return _format_logs(logs, return_dict)


def fit(
    recorder: TrainingRecorder,
    /,
    model: Any,
    x: object = None,
    y: object = None,
    batch_size: object = None,
    epochs: object = 1,
    verbose: object = "auto",
    *args: Any,
    shuffle: object = True,
    **kwargs: Any,
) -> Any:
    _require_defaults(args, kwargs)
    require(isinstance(shuffle, bool) and epochs is not None, "another way of shuffling")
    size, epoch_count = parse_count(batch_size, 32), parse_count(epochs, 1)
    objective, trainer, inputs, targets = _begin_update(recorder, model, x, y)
    row_count = len(inputs)

    row_orders = get_row_orders(epoch_count, row_count)
    if shuffle and row_count > size:
        row_orders = shuffle_rng.permuted(row_orders, axis=1)
    metric_values = trainer.train(inputs, targets, objective.loss, row_orders, size)
    objective.update_metrics(metric_values[-1], row_count)

    params = {"verbose": verbose, "epochs": epoch_count, "steps": math.ceil(row_count / size)}
    history = create_history(model, params)
    history.epoch = list(range(epoch_count))
    history.history = {
        name: [values[column] for values in metric_values]
        for name, column in zip(objective.names, objective.columns, strict=True)
    }
    # Bypass Keras's attribute tracking, which is slow and would discard the model's plan.
    vars(model).update(history=history, stop_training=False)
    if verbose:
        for epoch in history.epoch:
            logs = {name: values[epoch] for name, values in history.history.items()}
            print_logs(f"Epoch {epoch + 1}/{epoch_count}", logs)
    return history


def get_weights(model: Any) -> list[Float32Array]:
    mirror = get_network(model).mirror
    mirror.read()
    return [view.copy() for view in mirror.views]


def set_weights(model: Any, weights: Any) -> None:
    require(is_eager_inference(), "a call under a tape or a trace")
    mirror = get_network(model).mirror
    require_matching_arrays(weights, [view.shape for view in mirror.views])
    mirror.write()
    for view, values in zip(mirror.views, weights, strict=True):
        view[...] = values


def install(recorder: TrainingRecorder, compiled_methods: Mapping[str, Callable[..., Any]]) -> None:
    """Make each method of `compiled_methods` try the kernels, then that mapping, then Keras."""
    global _is_installed
    _is_installed = True
    kernel_methods: dict[str, Callable[..., Any]] = {
        "__call__": call,
        "fit": partial(fit, recorder),
        "train_on_batch": partial(train_on_batch, recorder),
        **{m.__name__: m for m in (predict, predict_on_batch, evaluate, get_weights, set_weights)},
    }

    def patch_model(name: str) -> None:
        kernel_method, compiled_method = kernel_methods.get(name), compiled_methods[name]
        original = getattr(keras.Model, name)

        @replace_function(keras.Model, name)
        def call_with_fallback(*args: Any, **kwargs: Any) -> Any:
            if kernel_method:
                try:
                    return kernel_method(*args, **kwargs)
                except UnsupportedCallError:
                    pass
            try:
                return compiled_method(*args, **kwargs)
            except UnsupportedCallError as error:
                reason = str(error)
            if name not in _INTERNAL_METHODS:
                if (keywords := translate_loop_keywords(name, kwargs)).keys() != kwargs.keys():
                    return call_with_fallback(*args, **keywords)
                if converted := convert_list_arguments(name, args, kwargs):
                    return call_with_fallback(*converted[0], **converted[1])
                recorder.record_fallback(reason)
            return original(*args, **kwargs)

    for name in compiled_methods:
        patch_model(name)
