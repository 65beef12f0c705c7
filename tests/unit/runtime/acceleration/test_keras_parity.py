"""Generated models match Keras on the fast path, and unsupported options fall back."""

import itertools
import random

import keras
import numpy as np
import pytest
from helpers.keras_models import (
    assert_close,
    assert_same_state,
    build_model_pair,
    expect_kernel_calls,
    generate_batch,
)
from keras import layers, losses, optimizers

pytestmark = pytest.mark.xdist_group("keras")

ACTIVATION_NAMES = "relu leaky_relu elu selu tanh sigmoid softplus swish gelu softmax linear"
ACTIVATIONS = [
    *(lambda name=name: layers.Activation(name) for name in ACTIVATION_NAMES.split()),
    layers.PReLU,
    layers.ReLU,
    layers.Softmax,
    lambda: layers.LeakyReLU(0.1),
    lambda: layers.ELU(0.7),
    lambda: layers.Dense(4, activation="tanh", use_bias=False),
]
OPTIMIZERS = [
    optimizers.Adam,
    lambda: optimizers.Adam(0.01, beta_1=0.8, beta_2=0.9, epsilon=1e-3),
    lambda: optimizers.Adam(lr=0.01, decay=0.3),
    lambda: optimizers.Adam(clipnorm=0.1),
    optimizers.RMSprop,
    lambda: optimizers.RMSprop(0.01, rho=0.7, momentum=0.5),
    optimizers.SGD,
    lambda: optimizers.SGD(0.05, momentum=0.9),
    lambda: optimizers.SGD(0.05, momentum=0.9, nesterov=True),
    lambda: optimizers.SGD(0.1, clipvalue=0.05),
    lambda: optimizers.SGD(0.1, global_clipnorm=0.2),
    lambda: optimizers.SGD(0.1, clipnorm=0.2),
]
LOSSES = ["mse", "mae", "huber", losses.Huber(0.5), losses.MeanSquaredError()]
CASES = list(zip(ACTIVATIONS, itertools.cycle(OPTIMIZERS), itertools.cycle(LOSSES)))


@pytest.mark.parametrize("case", range(len(CASES)))
def test_generated_model_matches_keras(case):
    activation, optimizer, loss = CASES[case]
    rng = random.Random(case)
    widths = [rng.randint(1, 20) for _ in range(rng.randint(1, 3))]
    fast, reference = build_model_pair(
        lambda: [layer for width in widths for layer in (layers.Dense(width), activation())],
        optimizer,
        loss,
        functional=case % 2,
    )
    x, y = generate_batch(rows=rng.randint(1, 12), seed=case)

    def fit(model):
        return model.fit(x, y, batch_size=4, epochs=3, shuffle=False, verbose=0)

    with expect_kernel_calls(train=1):
        history = fit(fast)
    expected = fit(reference)
    assert_close(history.history["loss"], expected.history["loss"])
    assert (history.epoch, history.params) == (expected.epoch, expected.params)
    with expect_kernel_calls(predict=1):
        assert_close(fast.predict(x), reference(x))
    assert_same_state(fast, reference)


def test_metric_names_and_values_match_keras():
    fast, reference = build_model_pair(
        metrics=["mae", "accuracy", keras.metrics.MeanSquaredError()]
    )
    x, y = generate_batch()
    with expect_kernel_calls(train=1):
        logs = fast.train_on_batch(x, y, return_dict=True)
    assert logs == pytest.approx(reference.train_on_batch(x, y, return_dict=True), rel=1e-4)
    with expect_kernel_calls(predict=1):
        assert_close(fast.evaluate(x, y, verbose=0), reference.evaluate(x, y, verbose=0))
    assert_close(*(list(model.get_metrics_result().values()) for model in (fast, reference)))


def build_dense_options(**options):
    return {"layers": lambda: [layers.Dense(6, **options)]}


@pytest.mark.parametrize(
    ("model_options", "fit_options"),
    [
        (build_dense_options(kernel_regularizer="l2"), {}),
        (build_dense_options(activity_regularizer="l1"), {}),
        (build_dense_options(kernel_constraint="non_neg"), {}),
        (build_dense_options(trainable=False), {}),
        (build_dense_options(activation="softsign"), {}),
        ({"layers": lambda: [layers.ReLU(max_value=0.3)]}, {}),
        ({"layers": lambda: [layers.LayerNormalization()]}, {}),
        ({"optimizer": lambda: optimizers.Adam(amsgrad=True)}, {}),
        ({"optimizer": lambda: optimizers.Adam(weight_decay=0.5)}, {}),
        ({"optimizer": optimizers.AdamW}, {}),
        ({"optimizer": lambda: optimizers.SGD(optimizers.schedules.CosineDecay(0.1, 3))}, {}),
        ({"loss": losses.MeanSquaredError(reduction="sum")}, {}),
        ({"loss": "log_cosh"}, {}),
        ({"loss_weights": [3.0]}, {}),
        ({"metrics": ["mape"]}, {}),
        ({}, {"sample_weight": np.arange(10.0)}),
        ({}, {"validation_split": 0.3}),
        ({}, {"initial_epoch": 1}),
        ({}, {"callbacks": [keras.callbacks.LearningRateScheduler(lambda _: 0.1)]}),
    ],
)
def test_unsupported_option_falls_back_to_a_compiled_step(model_options, fit_options):
    fast, reference = build_model_pair(**model_options)
    x, y = generate_batch()

    def fit(model):
        return model.fit(x, y, epochs=2, shuffle=False, verbose=0, **fit_options).history

    with expect_kernel_calls(compiled=1):
        history = fit(fast)
    assert_close(history["loss"], fit(reference)["loss"])
    assert_close(fast(x), reference(x))
    assert_same_state(fast, reference)


@pytest.mark.parametrize("x", [np.ones(5), np.ones((2, 4))])
def test_invalid_input_raises_the_keras_error(x):
    fast, _ = build_model_pair()
    with pytest.raises(ValueError, match=r"nvalid input shape|incompatible"):
        fast.predict(x, verbose=0)


def test_shuffled_fit_learns_as_well_as_keras():
    fast, reference = build_model_pair(optimizer=lambda: optimizers.Adam(0.02))
    x, _ = generate_batch(rows=64)
    y = np.tanh(x[:, :3])
    with expect_kernel_calls(train=1):
        actual, expected = (
            m.fit(x, y, batch_size=8, epochs=30, verbose=0).history for m in (fast, reference)
        )
    assert actual["loss"][-1] < actual["loss"][0] / 10
    assert 0.5 < actual["loss"][-1] / expected["loss"][-1] < 2


def test_divergence_produces_nan():
    fast, _ = build_model_pair(optimizer=lambda: optimizers.SGD(1e6))
    with expect_kernel_calls(train=1, predict=1):
        fast.fit(*generate_batch(), epochs=20, verbose=0)
        assert np.isnan(fast.predict(generate_batch()[0])).all()


def test_predict_takes_many_rows_and_a_leading_flatten():
    model = keras.Sequential([keras.Input((1, 4)), layers.Flatten(), layers.Dense(2)])
    x = np.random.default_rng(0).normal(size=(700, 1, 4))
    kernel, bias = (weight.numpy() for weight in model.weights)
    with expect_kernel_calls(predict=1):
        assert_close(model.predict(x), x[:, 0] @ kernel + bias)
