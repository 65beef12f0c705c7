"""Trace Adam's update of a weight as TensorFlow's one operation for it, instead of twenty."""

from typing import Any

import keras
import tensorflow as tf
from tensorflow.python.ops.gen_training_ops import resource_apply_adam

from grader.runtime.patching import patch_method


def enable_in_current_graph() -> None:
    """Any other trace, such as Keras's own or a notebook's, keeps Keras's operations."""
    tf.compat.v1.get_default_graph()._fuses_adam = True


def _can_fuse(adam: Any, grads: Any, variables: Any) -> bool:
    return (
        getattr(tf.compat.v1.get_default_graph(), "_fuses_adam", False)
        and type(adam) in (keras.optimizers.Adam, keras.optimizers.AdamW)
        and not adam.amsgrad
        and "update_step" not in vars(adam)
        and all(type(setting) is float for setting in (adam.beta_1, adam.beta_2, adam.epsilon))
        # The operation rounds a beta before it subtracts it from 1, and Keras after.
        and max(adam.beta_1, adam.beta_2) <= 0.999
        and all(map(tf.is_symbolic_tensor, grads))
        and all(value.dtype == "float32" for value in (*grads, *variables))
    )


def install() -> None:
    @patch_method(keras.optimizers.Adam, "_distributed_tf_update_step")
    def update_weights(original: Any, adam: Any, strategy: Any, pairs: Any, rate: Any) -> None:
        if not _can_fuse(adam, [grad for grad, _ in pairs], [variable for _, variable in pairs]):
            original(adam, strategy, pairs, rate)
            return
        step = tf.cast(adam.iterations + 1, tf.float32)
        settings = [tf.pow(adam.beta_1, step), tf.pow(adam.beta_2, step), tf.cast(rate, tf.float32)]
        settings += map(tf.constant, (adam.beta_1, adam.beta_2, adam.epsilon))
        for grad, variable in pairs:
            index = adam._get_variable_index(variable)
            slots = adam._momentums[index].value.handle, adam._velocities[index].value.handle
            resource_apply_adam(variable.handle, *slots, *settings, grad)
