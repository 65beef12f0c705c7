"""A repeated eager call runs on a graph only while that gives the same result."""

from unittest import mock

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers, optimizers

from grader.runtime.compiled_keras import eager_calls
from grader.runtime.compiled_keras.graph_function import GraphFunction

pytestmark = pytest.mark.xdist_group("keras")
X = np.random.default_rng(0).normal(size=(4, 3))
SCALE = 1.0
SETTINGS = {"scale": 1.0}


@pytest.fixture
def graph_runs(monkeypatch):
    monkeypatch.setattr(eager_calls, "CALLS_BEFORE_TRACE", 1)
    with mock.patch.object(
        GraphFunction, "run", autospec=True, side_effect=GraphFunction.run
    ) as run_spy:
        yield run_spy


class DuelingModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.hidden = [layers.Dense(4, "relu"), layers.BatchNormalization(), layers.Dropout(0.5)]
        self.value, self.advantage = layers.Dense(1), layers.Dense(2)
        self.offset = 0.0

    def center(self, values):
        return values - tf.reduce_mean(values, axis=1, keepdims=True)

    def call(self, x):
        for layer in self.hidden:
            x = layer(x)
        return SCALE * (self.value(x) + self.center(self.advantage(x))) + self.offset


def call_eagerly(model, *args, **kwargs):
    return keras.Layer.__call__(model, *args, **kwargs)


def test_model_call_follows_attributes_globals_and_the_training_flag(graph_runs, monkeypatch):
    def list_outputs(call):
        keras.utils.set_random_seed(0)
        monkeypatch.setitem(globals(), "SCALE", 1.0)
        model = DuelingModel()
        outputs = [call(model, X, training=flag) for flag in (True, False) * 4]
        model.offset = 1.0
        outputs += [call(model, X) for _ in range(3)]
        monkeypatch.setitem(globals(), "SCALE", 2.0)
        return outputs + [call(model, X) for _ in range(3)]

    outputs = list_outputs(DuelingModel.__call__)
    assert graph_runs.call_count >= 8
    np.testing.assert_allclose(outputs, list_outputs(call_eagerly), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    "build_layer",
    [
        lambda: layers.Lambda(lambda x: x + np.random.rand()),
        lambda: layers.Lambda(lambda x: x + tf.random.normal(())),
        lambda: layers.Lambda(lambda x: x * SETTINGS["scale"]),
        lambda: layers.Lambda(lambda x: x if x[0, 0] > 0 else -x, output_shape=(3,)),
        lambda: layers.Dense(2, activity_regularizer="l2"),
        layers.Masking,
    ],
)
def test_model_with_state_outside_its_graph_stays_eager(graph_runs, build_layer):
    model = keras.Sequential([keras.Input((3,)), layers.LayerNormalization(), build_layer()])
    for _ in range(4):
        model(X)
    assert not graph_runs.called


def test_call_under_a_tape_has_the_eager_gradients(graph_runs):
    def list_gradients(call):
        keras.utils.set_random_seed(0)
        model, x = DuelingModel(), tf.constant(X)
        model.unused = keras.Variable(1.0)
        gradients = []
        for _ in range(4):
            with tf.GradientTape() as tape:
                tape.watch(x)
                loss = tf.reduce_sum(tf.sin(call(model, x, training=True)))
            gradients += tape.gradient(loss, [x, *model.trainable_variables])
        return gradients

    original = GraphFunction.run_under_tape
    with mock.patch.object(
        GraphFunction, "run_under_tape", autospec=True, side_effect=original
    ) as tape_spy:
        gradients = list_gradients(DuelingModel.__call__)
    assert tape_spy.call_count == 2
    for actual, expected in zip(gradients, list_gradients(call_eagerly), strict=True):
        assert (actual is None) == (expected is None)
        if expected is not None:
            np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def test_unused_output_under_a_tape_has_no_gradient(graph_runs):
    inputs = keras.Input((3,))
    model = keras.Model(inputs, [layers.Dense(1)(inputs), layers.Dense(1)(inputs)])
    for _ in range(3):
        with tf.GradientTape() as tape:
            output = model(X)[0]
        assert tape.gradient(output, model.trainable_variables)[-1] is None


@pytest.mark.parametrize(
    ("build_optimizer", "is_compiled"),
    [
        (lambda: optimizers.Adam(0.1, clipnorm=1.0, decay=0.1), True),
        (lambda: optimizers.RMSprop(optimizers.schedules.ExponentialDecay(0.1, 2, 0.5)), True),
        (lambda: optimizers.SGD(lambda: np.random.rand()), False),
    ],
)
def test_optimizer_update_matches_keras(graph_runs, monkeypatch, build_optimizer, is_compiled):
    def run_updates():
        keras.utils.set_random_seed(0)
        optimizer, variables = build_optimizer(), [keras.Variable(X), tf.Variable(X[0])]
        for step in range(6):
            optimizer.weight_decay = 0.5 if step > 2 else None
            optimizer.apply([tf.sin(variable) for variable in variables], variables)
        return [variable.numpy() for variable in (*variables, *optimizer.variables)]

    state = run_updates()
    assert graph_runs.called == is_compiled
    monkeypatch.setattr(eager_calls, "CALLS_BEFORE_TRACE", 100)
    for actual, expected in zip(state, run_updates(), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)
