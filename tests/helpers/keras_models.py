"""Pairs of equal models, of which one may take the fast path and the other never does."""

from contextlib import contextmanager
from unittest import mock

import keras
import numpy as np

from grader.runtime.acceleration import kernels
from grader.runtime.recorder import TrainingRecorder

INPUT_SIZE, OUTPUT_SIZE = 5, 3
recorder = TrainingRecorder(10**9)


class PlainKerasMixin:
    """Both fast tiers reject a subclass that overrides `evaluate`, so Keras runs its loops."""

    def evaluate(self, *args, **kwargs):
        return super().evaluate(*args, **kwargs)


class ReferenceModel(PlainKerasMixin, keras.Sequential):
    pass


def build_model_pair(
    layers=None, optimizer=keras.optimizers.Adam, loss="mse", functional=False, **options
):
    """`layers` and `optimizer` are called once for each model."""
    keras.utils.set_random_seed(0)
    layers = layers or (lambda: [keras.layers.Dense(8), keras.layers.PReLU()])

    def build_layers():
        return [keras.Input((INPUT_SIZE,)), *layers(), keras.layers.Dense(OUTPUT_SIZE)]

    if functional:
        first, *rest = build_layers()
        last = first
        for layer in rest:
            last = layer(last)
        fast = keras.Model(first, last)
    else:
        fast = keras.Sequential(build_layers())
    reference = ReferenceModel(build_layers())
    rng = np.random.default_rng(0)
    weights = [
        rng.uniform(0.1, 0.6, w.shape) * rng.choice([-1, 1], w.shape) for w in reference.weights
    ]
    for model in (fast, reference):
        model.set_weights(weights)
        model.compile(optimizer(), loss, **options)
    return fast, reference


def generate_batch(rows=10, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, INPUT_SIZE)), 2 * rng.normal(size=(rows, OUTPUT_SIZE))


def assert_close(first, second):
    np.testing.assert_allclose(first, second, rtol=2e-4, atol=2e-5)


def assert_same_state(fast, reference):
    """Compare through TensorFlow's own variables, so that a stale copy shows."""
    actual = [*fast.weights, *fast.optimizer.variables]
    expected = [*reference.weights, *reference.optimizer.variables]
    for first, second in zip(actual, expected, strict=True):
        assert_close(first.numpy(), second.numpy())


@contextmanager
def expect_kernel_calls(*, train=0, predict=0, compiled=0):
    """Assert how often the kernels run in the block, and that each update is recorded.

    `compiled` is the number of updates that run on `compiled_keras` instead.
    """
    initial_count = recorder.fast_update_count
    with (
        mock.patch.object(kernels, "train", wraps=kernels.train) as train_spy,
        mock.patch.object(kernels, "predict", wraps=kernels.predict) as predict_spy,
    ):
        yield
    assert (train_spy.call_count, predict_spy.call_count) == (train, predict)
    assert recorder.fast_update_count - initial_count == train + compiled
