"""Restore the arguments and behaviour of Keras 2's optimizers."""

import weakref
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from grader.runtime.patching import patch_method

# The copies of each optimizer that hold its state for further sets of variables.
_copies: weakref.WeakKeyDictionary[Any, list[Any]] = weakref.WeakKeyDictionary()


def get_optimizer_for(optimizer: Any, variables: list[Any]) -> Any:
    """Return `optimizer`, or a copy of it if it was built for other variables.

    A Keras 2 optimizer could train several models. As it did, the copies share one learning rate
    and one iteration count.
    """
    if not optimizer.built:
        return optimizer
    for candidate in (optimizer, *_copies.get(optimizer, ())):
        if all(candidate._var_key(v) in candidate._trainable_variables_indices for v in variables):
            return candidate
    # `get_config` reads the learning rate, which is symbolic inside a trace.
    with tf.init_scope():
        copy = type(optimizer).from_config(optimizer.get_config())
        vars(copy).update(
            _iterations=optimizer._iterations, _learning_rate=optimizer._learning_rate
        )
        copy.build(variables)
    _copies.setdefault(optimizer, []).append(copy)
    return copy


def _patch_constructor(optimizer: type) -> None:
    @patch_method(optimizer, "__init__")
    def call_translated(original: Any, self: Any, /, *args: Any, **kwargs: Any) -> None:
        if args:
            kwargs["learning_rate"], args = args[0], args[1:]
        learning_rate = kwargs.pop("lr", kwargs.pop("learning_rate", original.__defaults__[0]))
        if isinstance(learning_rate, int | np.number):
            learning_rate = float(learning_rate)
        decay = kwargs.pop("decay", 0)
        if kwargs.get("epsilon", True) is None:
            del kwargs["epsilon"]
        original(self, learning_rate, *args, **kwargs)
        self._legacy_decay = float(decay or 0)


def install() -> None:
    for name in ("Adam", "RMSprop", "SGD", "Adagrad", "Adadelta", "Adamax", "Nadam"):
        _patch_constructor(getattr(keras.optimizers, name))
    base_class = keras.optimizers.Optimizer
    base_class.lr = base_class.learning_rate
    base_class._legacy_decay = 0.0

    # A Keras 2 weight was a TensorFlow variable itself.
    @patch_method(tf.GradientTape, "watch")
    def watch(original: Any, tape: Any, tensor: Any) -> None:
        items = tf.nest.flatten(tensor)
        original(tape, [x.value if isinstance(x, keras.Variable) else x for x in items])

    # Not a schedule: `learning_rate` must stay the variable that holds the rate before decay.
    @patch_method(base_class, "_backend_update_step")
    def apply_decay(original: Any, self: Any, grads: Any, variables: Any, rate: Any) -> Any:
        if self._legacy_decay:
            rate = rate / (1 + self._legacy_decay * keras.ops.cast(self._iterations, "float32"))
        return original(self, grads, variables, rate)

    @patch_method(base_class, "get_config")
    def get_config(original: Any, self: Any) -> Any:
        return original(self) | ({"decay": self._legacy_decay} if self._legacy_decay else {})

    @patch_method(base_class, "apply")
    def apply(original: Any, self: Any, grads: Any, trainable_variables: Any = None) -> Any:
        if trainable_variables is None:
            return original(self, grads)
        variables = list(trainable_variables)
        return original(get_optimizer_for(self, variables), grads, variables)
