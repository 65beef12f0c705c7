"""Restore the names and import paths of Keras 2."""

import importlib
import sys
from typing import Any

import keras
import tensorflow as tf

from grader.runtime.compat import keras_symbolic, tensorflow_devices, tensorflow_v1
from grader.runtime.compat.modules import restore_module

_LAYER_MODULES = (
    "core advanced_activations convolutional normalization pooling recurrent merge embeddings noise"
)
_UTILITY_MODULES = "np_utils vis_utils generic_utils"
_PRIVATE_ROOT = "tensorflow.python.keras"
_PUBLIC_MODULES = (
    "activations backend callbacks constraints initializers layers losses metrics models "
    "optimizers regularizers utils"
)


def _redirect_private_module(suffix: str, *sources: object) -> None:
    """Resolve a module of TensorFlow's private copy of Keras 2, which cannot train, to Keras 3."""
    name = f"{_PRIVATE_ROOT}{suffix}"
    restore_module(name, *sources, *filter(None, [sys.modules.get(name)]))


def _redirect_private_keras() -> None:
    _redirect_private_module("", tf.keras)
    for name in _PUBLIC_MODULES.split():
        _redirect_private_module(f".{name}", getattr(tf.keras, name))
    for name in ("", ".training", ".sequential", ".input_layer", ".base_layer"):
        _redirect_private_module(f".engine{name}", keras, keras.layers)
    for name in ("v1", "v2", "v2.adam", "v2.rmsprop", "v2.gradient_descent"):
        _redirect_private_module(f".optimizer_{name}", keras.optimizers)


def _set_value(variable: Any, value: Any) -> None:
    variable.assign(value)


def install() -> None:
    optimizers = keras.optimizers
    _redirect_private_keras()
    for root in ("keras", "tensorflow.keras", _PRIVATE_ROOT):
        for name in _LAYER_MODULES.split():
            restore_module(f"{root}.layers.{name}", keras.layers)
        for name in _UTILITY_MODULES.split():
            restore_module(f"{root}.utils.{name}", keras.utils)
        for name in ("legacy", "experimental", "adam_v2", "rmsprop_v2", "gradient_descent_v2"):
            restore_module(f"{root}.optimizers.{name}", optimizers)
        vars(importlib.import_module(f"{root}.optimizers")).update(
            adam=optimizers.Adam, sgd=optimizers.SGD, rmsprop=optimizers.RMSprop
        )
        vars(importlib.import_module(f"{root}.models")).setdefault("Input", keras.Input)
    for name in ("legacy", "experimental"):
        setattr(tf.keras.optimizers, name, optimizers.legacy)

    # TensorFlow's copy of keras.backend kept the maths functions, such as K.mean.
    for name, value in vars(tf.keras.backend).items():
        vars(keras.backend).setdefault(name, value)
    for backend in (keras.backend, tf.keras.backend):
        backend.set_value = _set_value
        # Sessions only ever configured devices and threads for Keras.
        backend.set_session = lambda _session: None
    restore_module("keras.engine", keras)
    for name in ("training", "sequential", "topology"):
        restore_module(f"keras.engine.{name}", keras)
    keras_symbolic.install()
    tensorflow_devices.install()
    tensorflow_v1.install()
    restore_module("keras.backend.tensorflow_backend", keras.backend)
    restore_module("tensorflow.compat.v1.keras", tf.keras)
    for name in _PUBLIC_MODULES.split():
        restore_module(f"tensorflow.compat.v1.keras.{name}", getattr(tf.keras, name))
