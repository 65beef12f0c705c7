"""Restore the arguments and methods that Keras has renamed or dropped."""

import warnings
from numbers import Integral, Real
from typing import Any

import keras
from keras.src.trainers.trainer import BaseTrainer

from grader.runtime.compat import keras_lists, keras_optimizers
from grader.runtime.patching import patch_method

_LOSS_NAMES = {"huber_loss": "huber", "logcosh": "log_cosh"}
# These only ever changed how data was loaded.
_DATA_LOADING_OPTIONS = ("workers", "use_multiprocessing", "max_queue_size")
_LOOP_METHODS = ("fit", "predict", "evaluate")


def translate_loop_keywords(method: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return the keyword arguments of `Model.method` as Keras 3 takes them."""
    if method not in _LOOP_METHODS:
        return kwargs
    renamed = {"nb_epoch": "epochs"} if method == "fit" else {}
    return {renamed.get(k, k): v for k, v in kwargs.items() if k not in _DATA_LOADING_OPTIONS}


def _patch_loop_method(method: str) -> None:
    @patch_method(keras.Model, method)
    def call_translated(original: Any, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **translate_loop_keywords(method, kwargs))


def _map_keywords(owner: Any, method: str, **renamed: str) -> None:
    @patch_method(owner, method)
    def call_translated(original: Any, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **{renamed.get(k, k): value for k, value in kwargs.items()})


def _patch_input_layer() -> None:
    @patch_method(keras.layers.InputLayer, "__init__")
    def init_input(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        if args and isinstance(args[0], Integral):
            args = ((args[0],), *args[1:])
        for name in ("shape", "input_shape"):
            if isinstance(kwargs.get(name), Integral):
                kwargs[name] = (kwargs[name],)
        original(layer, *args, **kwargs)

    # Subclassed models call it as their first layer.
    keras.layers.InputLayer.__call__ = lambda _layer, inputs=None, **_: inputs


def install() -> None:
    warnings.filterwarnings("ignore", "Do not pass an `input_shape`")
    keras_optimizers.install()
    keras_lists.install()
    _patch_input_layer()

    _map_keywords(
        keras.layers.Dense,
        "__init__",
        output_dim="units",
        init="kernel_initializer",
        W_regularizer="kernel_regularizer",
    )
    _map_keywords(keras.layers.InputLayer, "__init__", batch_input_shape="batch_shape")
    _map_keywords(keras.layers.LeakyReLU, "__init__", alpha="negative_slope")
    for method in _LOOP_METHODS:
        _patch_loop_method(method)

    @patch_method(keras.Layer, "__init__")
    def init_layer(original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> None:
        if "batch_input_shape" in kwargs:
            kwargs["input_shape"] = tuple(kwargs.pop("batch_input_shape"))[1:]
        original(layer, *args, **kwargs)

    # Not on Model, or Keras would see an override and no longer compile the models it loads.
    @patch_method(BaseTrainer, "compile")
    def compile_model(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> None:
        if isinstance(kwargs.get("loss"), str):
            kwargs["loss"] = _LOSS_NAMES.get(kwargs["loss"], kwargs["loss"])
        # The third parameter was `metrics`, and is now `loss_weights`.
        if len(args) == 3 and not any(isinstance(v, Real) for v in keras.tree.flatten(args[2])):
            kwargs.setdefault("metrics", args[2])
            args = args[:2]
        if isinstance(metrics := kwargs.get("metrics"), str) or callable(metrics):
            kwargs["metrics"] = [metrics]
        for name in ("sample_weight_mode", "experimental_run_tf_function"):
            kwargs.pop(name, None)
        original(model, *args, **kwargs)

    def predict_classes(model: Any, x: Any, **kwargs: Any) -> Any:
        scores = model.predict(x, **kwargs)
        return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")

    keras.Sequential.predict_classes = predict_classes
