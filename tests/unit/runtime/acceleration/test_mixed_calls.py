"""Fast-path and Keras calls share one set of weights and one optimizer state, in any order."""

import copy
import gc
import random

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
    recorder,
)

pytestmark = pytest.mark.xdist_group("keras")
MSE = keras.losses.MeanSquaredError()


def build_tape_step(model, loss=MSE, change=lambda grads: grads):
    def step(x, y):
        with tf.GradientTape() as tape:
            loss_value = loss(y, model(x, training=True))
        grads = change(tape.gradient(loss_value, model.trainable_variables))
        model.optimizer.apply_gradients(zip(grads, model.trainable_variables, strict=True))
        return loss_value

    return step


def list_model_calls(model):
    first_variable = model.weights[0].value
    traced = tf.function(build_tape_step(model))
    halved = tf.function(build_tape_step(model, change=lambda grads: [g / 2 for g in grads]))
    forward = tf.function(lambda x: model(x))

    def scale_weights(x, y):
        model.set_weights([0.9 * weights for weights in model.get_weights()])

    def set_rate(x, y):
        model.optimizer.learning_rate = float(model.optimizer.learning_rate) * 1.5

    return [
        lambda x, y: model.fit(x, y, epochs=2, verbose=0, shuffle=False).history["loss"],
        lambda x, y: model.train_on_batch(x, y, sample_weight=np.ones(len(x))),
        model.train_on_batch,
        lambda x, y: model.evaluate(x, y, verbose=0),
        lambda x, y: model.predict(x, verbose=0),
        lambda x, y: model(x),
        lambda x, y: forward(x),
        build_tape_step(model),
        traced,
        halved,
        lambda x, y: first_variable.assign(first_variable * 0.99),
        lambda x, y: model.layers[-1].get_weights()[0],
        lambda x, y: int(model.optimizer.iterations),
        scale_weights,
        set_rate,
    ]


@pytest.mark.parametrize("seed", range(3))
def test_random_call_sequence_matches_keras(seed):
    fast, reference = build_model_pair(functional=seed == 1)
    pairs = 4 * list(zip(list_model_calls(fast), list_model_calls(reference), strict=True))
    random.Random(seed).shuffle(pairs)
    initial_count = recorder.fast_update_count
    for index, (fast_call, reference_call) in enumerate(pairs):
        x, y = (part.astype("float32") for part in generate_batch(seed=index))
        actual, expected = fast_call(x, y), reference_call(x, y)
        if expected is not None:
            assert_close(np.array(actual), np.array(expected))
    # Four calls each of `fit`, both forms of `train_on_batch` and the plain traced step.
    assert recorder.fast_update_count - initial_count == 16
    assert_same_state(fast, reference)


@pytest.mark.parametrize(
    ("options", "is_supported"),
    [
        ({}, True),
        ({"loss": keras.losses.Huber()}, True),
        ({"loss": lambda y, out: tf.reduce_mean(tf.square(y - out))}, True),
        ({"loss": lambda y, out: 2 * MSE(y, out)}, False),
        ({"loss": lambda y, out: MSE(y + 1, out)}, False),
        ({"loss": lambda y, out: MSE(y, out, sample_weight=0.5)}, False),
        ({"loss": lambda y, out: tf.reduce_sum(tf.square(y - out))}, False),
        ({"change": lambda grads: [tf.clip_by_value(g, -0.1, 0.1) for g in grads]}, False),
    ],
)
def test_traced_step_runs_fast_only_when_plain(options, is_supported):
    fast, reference = build_model_pair(optimizer=keras.optimizers.SGD)
    fast_call, reference_call = (
        tf.function(build_tape_step(model, **options)) for model in (fast, reference)
    )
    for seed in range(3):
        x, y = (part.astype("float32") for part in generate_batch(seed=seed))
        with expect_kernel_calls(train=int(is_supported)):
            loss_value = fast_call(x, y)
        assert_close(loss_value, reference_call(x, y))
    assert_same_state(fast, reference)


def test_traced_step_accepts_its_model_as_an_argument():
    (fast, reference), (other_fast, other_reference) = build_model_pair(), build_model_pair()
    step = tf.function(lambda model, x, y: build_tape_step(model)(x, y))
    for model in (fast, reference, other_fast, other_reference):
        model.optimizer.build(model.trainable_variables)
    for seed, (fast_model, reference_model) in enumerate(
        [(fast, reference), (other_fast, other_reference)] * 2
    ):
        x, y = (part.astype("float32") for part in generate_batch(seed=seed))
        with expect_kernel_calls(train=1):
            loss_value = step(fast_model, x, y)
        assert_close(loss_value, step(reference_model, x, y))
    assert_same_state(fast, reference)
    assert_same_state(other_fast, other_reference)


def test_traced_step_with_side_effects_falls_back():
    fast, _ = build_model_pair()
    calls = tf.Variable(0)

    @tf.function
    def step_and_count(x, y):
        calls.assign_add(1)
        return build_tape_step(fast)(x, y)

    with expect_kernel_calls(train=0):
        for _ in range(3):
            step_and_count(*generate_batch())
    assert int(calls) == 3


def test_copies_and_saved_files_hold_what_the_fast_path_learned(tmp_path):
    fast, reference = build_model_pair()
    x, y = generate_batch()
    with expect_kernel_calls(train=1):
        fast.train_on_batch(x, y)
    reference.train_on_batch(x, y)
    fast.save(tmp_path / "model.keras")
    for restored in (keras.models.load_model(tmp_path / "model.keras"), copy.deepcopy(fast)):
        assert_same_state(restored, reference)
    clone = keras.models.clone_model(fast)
    clone.set_weights(fast.get_weights())
    with expect_kernel_calls(train=1, predict=1):
        fast.train_on_batch(x, y)
        assert_close(clone(x), reference(x))


def test_shared_layers_outlive_the_model_that_trained_them():
    fast, reference = build_model_pair()
    x, y = generate_batch()
    prefix_model = keras.Sequential([keras.Input((5,)), fast.layers[0]])
    with expect_kernel_calls(train=1, predict=1):
        prefix_model.predict(x)
        fast.train_on_batch(x, y)
    reference.train_on_batch(x, y)
    del fast
    gc.collect()
    with expect_kernel_calls(predict=1):
        assert_close(prefix_model.predict(x), reference.layers[0](x))


def test_modifying_a_model_invalidates_its_plan():
    fast, reference = build_model_pair()
    x, y = generate_batch()
    with expect_kernel_calls(train=2):
        for model in (fast, reference):
            model.train_on_batch(x, y)
            model.layers[0].activation = keras.activations.tanh
            model.add(keras.layers.Activation("sigmoid"))
            model.compile("sgd", "mae")
            model.train_on_batch(x, y)
    assert_same_state(fast, reference)
