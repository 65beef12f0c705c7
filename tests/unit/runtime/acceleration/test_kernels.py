"""The kernels' own routines match the libraries that they replace."""

import operator

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers.keras_models import (
    assert_close,
    assert_same_state,
    build_model_pair,
    expect_kernel_calls,
    generate_batch,
)
from keras import layers

from grader.runtime.acceleration import kernels

pytestmark = pytest.mark.xdist_group("keras")


@pytest.mark.parametrize("widths", [(3, 15), (16, 17), (37, 4, 64), (140, 130)])
@pytest.mark.parametrize("distinct_row_count", [1, 3, 11])
def test_any_width_and_repeated_rows_match_keras(widths, distinct_row_count):
    fast, reference = build_model_pair(
        lambda: [layers.Dense(width, activation="tanh") for width in widths], keras.optimizers.SGD
    )
    x, y = generate_batch(rows=11)
    x = x[np.arange(11) % distinct_row_count] / 10
    with expect_kernel_calls(train=1, predict=1):
        assert_close(fast.predict(x), reference(x))
        loss = fast.train_on_batch(x, y)
    with tf.GradientTape() as tape:
        expected_loss = keras.losses.MeanSquaredError()(y, reference(x))
    reference.optimizer.apply(tape.gradient(expected_loss, reference.weights), reference.weights)
    assert_close(loss, expected_loss)
    assert_same_state(fast, reference)


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "elu", "selu", "silu"])
def test_activation_matches_keras_at_every_magnitude(name):
    magnitudes = np.geomspace(1e-20, 1e20, 2001)
    x = np.array([*magnitudes, *-magnitudes, 0, np.nan], np.float32)[:, None]
    model = keras.Sequential([keras.Input((1,)), layers.Dense(1, name, kernel_initializer="ones")])
    with expect_kernel_calls(predict=1):
        actual = model.predict(x)
    expected = keras.activations.get(name)(tf.constant(x, tf.float64))
    np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-15)


@pytest.mark.parametrize("size", [1, 2, 3, 31, 32, 33, 512, 1000])
def test_distinct_indices_follow_the_global_stream(size):
    np.random.seed(size)
    expected = np.random.permutation(size)[:32].tolist(), np.random.random()
    np.random.seed(size)
    assert (kernels.draw_distinct_indices(size, 32).tolist(), np.random.random()) == expected


@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_tensor_operators_match_tensorflow(operation):
    vector = tf.constant([0.1, 0, -3e38, np.nan])
    operands = [vector, tf.constant(0.3), tf.constant([[2.0], [3.0]]), 0, 7, 0.1, 2**40 + 1]
    for operand in operands:
        for pair in ((vector, operand), (operand, vector)):
            # Under a tape, TensorFlow computes the result.
            with tf.GradientTape() as tape:
                tape.watch(vector)
                expected = operation(*pair)
            assert tape.gradient(expected, vector) is not None
            actual = operation(*pair)
            assert (type(actual), actual.device) == (type(expected), expected.device)
            # TensorFlow flushes denormal results to zero.
            np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-38, strict=True)
    for invalid in (tf.constant([1.0, 2.0]), tf.constant(1)):
        with pytest.raises((tf.errors.InvalidArgumentError, TypeError)):
            operation(vector, invalid)


@pytest.mark.parametrize("name", ["constant", "convert_to_tensor"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("options", [{}, {"dtype": tf.float32}, {"dtype": tf.float64}])
def test_conversion_matches_tensorflow_and_copies(name, dtype, options):
    convert, values = getattr(tf, name), (10 * generate_batch()[0]).astype(dtype).T
    actual, expected = convert(values, **options), convert.__wrapped__(values, **options)
    values.fill(0)
    np.testing.assert_array_equal(actual.numpy(), expected.numpy(), strict=True)
    np.testing.assert_array_equal(tf.identity(actual), expected)


def test_repeated_prediction_follows_every_change_of_weights():
    fast, reference = build_model_pair(optimizer=keras.optimizers.SGD)
    x, y = generate_batch(rows=1)
    changes = [
        lambda model: model.train_on_batch(x, y),
        lambda model: model.weights[-1].assign_add(np.ones(3)),
        lambda model: model.set_weights([2 * weight for weight in model.get_weights()]),
        lambda model: model.layers[-1].set_weights([w / 3 for w in model.layers[-1].get_weights()]),
    ]
    for change in changes:
        change(fast)
        change(reference)
        with expect_kernel_calls(predict=1):
            fast.predict(x).fill(0)
            fast(x).numpy().fill(0)
            actual = fast.predict(x)
        assert_close(actual, reference(x))


def test_dropout_runs_on_the_kernels_only_for_inference():
    fast, reference = build_model_pair(lambda: [layers.Dense(40), layers.Dropout(0.5)])
    x, y = generate_batch()
    expected = reference(x)
    with expect_kernel_calls(predict=2):
        assert_close(fast.predict(x), expected)
        assert_close(fast(x, training=False), expected)

    class Wrapper(keras.Model):
        def call(self, inputs):
            return fast(inputs)

    inputs = keras.Input(x.shape[1:])
    forced = keras.Model(inputs, layers.Dense(3)(layers.Dropout(0.5)(inputs, training=True)))
    with expect_kernel_calls():
        assert not np.allclose(fast(x, training=True), expected)
        assert not np.allclose(Wrapper()(x, training=True), expected)
        assert not np.allclose(forced.predict(x), forced.predict(x))
    inference_loss = fast.evaluate(x, y, verbose=0)
    assert fast.train_on_batch(x, y) != pytest.approx(inference_loss, rel=0.01)
