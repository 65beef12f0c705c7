"""The dense layers of `tf.layers` and `tf.contrib`, which TensorFlow removed along with Keras 2."""

import math
from typing import Any

import tensorflow as tf

from grader.runtime.compat.modules import restore_module

v1 = tf.compat.v1
_ZEROS = v1.zeros_initializer()


def dense(
    inputs: Any,
    units: int,
    activation: Any = None,
    use_bias: bool = True,
    kernel_initializer: Any = None,
    bias_initializer: Any = _ZEROS,
    *,
    trainable: bool = True,
    name: str | None = None,
    reuse: Any = None,
    **options: Any,
) -> Any:
    _reject_options("dense", options)
    # With `reuse`, an unnamed layer refers to the first one in its scope.
    with v1.variable_scope(name or ("dense" if reuse else None), "dense", reuse=reuse):
        shape = [int(inputs.shape[-1]), units]
        kernel = v1.get_variable(
            "kernel", shape, inputs.dtype, kernel_initializer, trainable=trainable
        )
        outputs = tf.matmul(inputs, kernel)
        if use_bias:
            outputs += v1.get_variable(
                "bias", [units], inputs.dtype, bias_initializer, trainable=trainable
            )
        if isinstance(activation, str):
            activation = tf.identity if activation == "linear" else getattr(tf.nn, activation)
        return outputs if activation is None else activation(outputs)


def fully_connected(
    inputs: Any,
    num_outputs: int,
    activation_fn: Any = tf.nn.relu,
    *,
    weights_initializer: Any = None,
    biases_initializer: Any = _ZEROS,
    scope: str | None = None,
    **options: Any,
) -> Any:
    use_bias = biases_initializer is not None
    initializers = weights_initializer, biases_initializer
    return dense(inputs, num_outputs, activation_fn, use_bias, *initializers, name=scope, **options)


def flatten(inputs: Any, name: str | None = None) -> Any:
    return tf.reshape(inputs, [-1, math.prod(inputs.shape.as_list()[1:])], name)


def xavier_initializer(uniform: bool = True, seed: int | None = None) -> Any:
    return (v1.glorot_uniform_initializer if uniform else v1.glorot_normal_initializer)(seed)


def _reject_options(layer: str, options: dict[str, Any]) -> None:
    """Raise the error of a removed API, which is not charged to the student."""
    if names := [name for name, value in options.items() if value is not None]:
        raise AttributeError(f"tf.layers.{layer} has no support for {names}", obj=tf.layers)


def install() -> None:
    restore_module("tensorflow.layers", dense=dense, flatten=flatten)
    v1.layers = tf.layers
    restore_module("tensorflow.contrib")
    for name in ("layers", "slim"):
        restore_module(
            f"tensorflow.contrib.{name}",
            fully_connected=fully_connected,
            flatten=flatten,
            xavier_initializer=xavier_initializer,
        )
