"""Turn a `tf` or `keras.backend` function of a layer's output into a layer, as Keras 2 did."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf
from keras.src.legacy import backend as legacy_backend
from tensorflow.python.util import dispatch

_TENSOR_MARKER = "<input tensor>"
# A layer's config refers to its function by name, so that the model can be cloned and saved.
_functions: dict[str, Callable[..., Any]] = {}


@keras.saving.register_keras_serializable("compat")
class FunctionLayer(keras.Layer):  # type: ignore[misc]
    """Calls a function with `arguments`, an (args, kwargs) pair with a marker for each input."""

    def __init__(self, function_name: str, arguments: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # Bypasses Keras's attribute tracking, which would replace the lists and dicts.
        self.__dict__.update(_function_name=function_name, _arguments=arguments)

    def call(self, inputs: list[Any]) -> Any:
        tensors = iter(inputs)
        args, kwargs = tf.nest.map_structure(
            lambda leaf: (
                next(tensors) if isinstance(leaf, str) and leaf == _TENSOR_MARKER else leaf
            ),
            self._arguments,
        )
        return _functions[self._function_name](*args, **kwargs)

    def get_config(self) -> dict[str, Any]:
        config = {"function_name": self._function_name, "arguments": self._arguments}
        return {**super().get_config(), **config}


def _list_symbolic_tensors(arguments: Any) -> list[Any]:
    return [leaf for leaf in tf.nest.flatten(arguments) if isinstance(leaf, keras.KerasTensor)]


def _call_as_layer(function: Any, args: Any, kwargs: Any) -> Any:
    name = f"{function.__module__}.{function.__name__}"
    _functions[name] = function
    arguments = tf.nest.map_structure(
        lambda leaf: _TENSOR_MARKER if isinstance(leaf, keras.KerasTensor) else leaf, (args, kwargs)
    )
    return FunctionLayer(name, arguments)(_list_symbolic_tensors((args, kwargs)))


class _LayerDispatcher(dispatch.GlobalOpDispatcher):  # type: ignore[misc]
    """TensorFlow calls this only after an operation has rejected its arguments."""

    def handle(self, op: Any, args: Any, kwargs: Any) -> Any:
        if _list_symbolic_tensors((args, kwargs)):
            return _call_as_layer(op, args, kwargs)
        return self.NOT_SUPPORTED


def _add_layer_fallback(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call_with_fallback(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except AttributeError, TypeError, ValueError:
            if not _list_symbolic_tensors((args, kwargs)):
                raise
        return _call_as_layer(function, args, kwargs)

    return call_with_fallback


def install() -> None:
    _LayerDispatcher().register()
    for backend in (keras.backend, tf.keras.backend):
        for name, value in list(vars(backend).items()):
            if inspect.isfunction(value) and value.__module__ == legacy_backend.__name__:
                setattr(backend, name, _add_layer_fallback(value))
