"""`fit`, `evaluate`, `predict` and the batch methods match Keras on the compiled tier."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers.keras_models import (
    PlainKerasMixin,
    assert_close,
    assert_same_state,
    build_model_pair,
    expect_kernel_calls,
    generate_batch,
    recorder,
)
from keras import callbacks, layers, optimizers

from grader.runtime import frameworks
from grader.runtime.compiled_keras import graph_function
from grader.runtime.forward_pass_tracker import ForwardPassTracker

pytestmark = pytest.mark.xdist_group("keras")


@pytest.fixture(autouse=True)
def use_both_execution_modes(monkeypatch):
    monkeypatch.setattr(graph_function, "CALLS_BEFORE_INLINE", 3)


def build_dropout_pair(**options):
    def build_layers():
        return [layers.Dense(6, "relu", kernel_regularizer="l2"), layers.Dropout(0.3, seed=1)]

    return build_model_pair(build_layers, **{"optimizer": optimizers.SGD, **options})


def assert_same_values(actual, expected):
    keras.tree.assert_same_structure(actual, expected)
    for first, second in zip(*map(keras.tree.flatten, (actual, expected)), strict=True):
        assert type(first) is type(second)
        np.testing.assert_allclose(first, second, rtol=1e-4, atol=1e-6, strict=True)


class CallLog(callbacks.Callback):
    """Records each hook's arguments, and the loss metric at that time."""

    def __init__(self):
        super().__init__()
        self.calls = []
        for name in vars(callbacks.Callback):
            if name.startswith("on_") and not name.startswith("on_train_batch"):
                setattr(self, name, self._build_hook(name))

    def _build_hook(self, name):
        def record_call(*args, **kwargs):
            loss = float(self.model.metrics[0].result())
            keys = [list(arg) for arg in (*args, *kwargs.values()) if isinstance(arg, dict)]
            values = keras.tree.flatten([args, kwargs, loss])
            self.calls.append((f"{name} {list(kwargs)} {keys} {self.params}", values))

        return record_call


def test_shuffled_fit_with_callbacks_and_validation_matches_keras():
    x, y = generate_batch(rows=15)

    def run_methods(model):
        log = CallLog()
        scheduler = callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch))
        stopper = callbacks.EarlyStopping(min_delta=100, restore_best_weights=True)
        history = model.fit(
            x, y, 4, 5, 0, [log, scheduler, stopper], 0.2, sample_weight=np.arange(15.0)
        )
        assert history is model.history
        results = [history.history, history.epoch, history.params]
        results.append(model.evaluate(x, y, batch_size=8, verbose=0, callbacks=[log]))
        results.append(model.predict(x, batch_size=8, verbose=0, callbacks=[log]))
        return log.calls, [*results, model.stop_training]

    fast, reference = build_dropout_pair(optimizer=optimizers.Adam, metrics=["mae"])
    recorder.fallback_reasons.clear()
    with expect_kernel_calls(compiled=1):
        calls, results = run_methods(fast)
    assert not recorder.fallback_reasons
    expected_calls, expected_results = run_methods(reference)
    assert [name for name, _ in calls] == [name for name, _ in expected_calls]
    assert_same_values([v for _, v in calls], [v for _, v in expected_calls])
    assert_same_values(results, expected_results)
    assert_same_state(fast, reference)


class TwoHeadModel(keras.Model):
    def __init__(self):
        super().__init__()
        self.body = keras.Sequential(
            [layers.Conv2D(2, 2), layers.BatchNormalization(), layers.Flatten()]
        )
        self.center = layers.Lambda(lambda values: values - tf.reduce_mean(values))
        self.heads = [layers.Dense(3), layers.Dense(1)]

    def call(self, inputs):
        features = tf.concat([self.body(inputs["image"]), tf.cast(inputs["index"], "float32")], 1)
        return self.center(self.heads[0](features)), self.heads[1](features)


class PlainTwoHeadModel(PlainKerasMixin, TwoHeadModel):
    pass


def test_unbuilt_subclass_with_several_inputs_and_outputs_matches_keras():
    rng = np.random.default_rng(0)
    x = {"index": rng.integers(3, size=(6, 1)), "image": rng.normal(size=(6, 3, 3, 1))}
    y = [rng.normal(size=(6, 3)), tf.constant(rng.normal(size=(6, 1)))]

    def run_methods(model_class):
        keras.utils.set_random_seed(0)
        model = model_class()
        model.compile("sgd", [lambda true, out: tf.abs(true - out) ** 1.5, "mse"])
        history = model.fit(x, y, batch_size=3, epochs=2, verbose=0, sample_weight=np.arange(6))
        outputs = model.predict(x, batch_size=3, verbose=0)
        return model, [history.history, outputs, model.get_weights()]

    with expect_kernel_calls(compiled=1):
        fast, results = run_methods(TwoHeadModel)
    reference, expected = run_methods(PlainTwoHeadModel)
    assert_same_values(results, expected)
    assert_same_state(fast, reference)


class BatchCount(keras.metrics.Metric):
    """Its reset is not to zero, and uses Python state."""

    def __init__(self):
        super().__init__(name="batch_count")
        self.count = self.add_weight(name="count", initializer="zeros")
        self.reset_count = 0

    def update_state(self, *_, **__):
        self.count.assign_add(1)

    def reset_state(self):
        self.reset_count += 1
        self.count.assign(10 * self.reset_count)

    def result(self):
        return self.count


@pytest.mark.parametrize(
    "build_options",
    [
        lambda: {"optimizer": lambda: optimizers.SGD(use_ema=True, ema_momentum=0.5)},
        lambda: {"metrics": [BatchCount()]},
        lambda: {"run_eagerly": True},
    ],
)
def test_sequence_of_updates_matches_keras(build_options):
    x, y = (part.astype("float32") for part in generate_batch(rows=4))

    def run_methods(model):
        resetter = callbacks.LambdaCallback(
            on_train_batch_end=lambda *_, **__: model.reset_metrics()
        )
        results = [model.train_on_batch(x, y), model.train_on_batch(x, y, return_dict=True)]
        model.optimizer.learning_rate = 0.1
        results.append(model.fit(x, y, epochs=2, verbose=0, steps_per_epoch=1).history)
        results.append(model.fit(x, y, verbose=0, callbacks=resetter).history)
        return [*results, model.test_on_batch(x, y), model.get_metrics_result()]

    fast, reference = (
        build_dropout_pair(**build_options())[0],
        build_dropout_pair(**build_options())[1],
    )
    update_count = recorder.update_count
    # An eager test step calls the model for inference.
    with expect_kernel_calls(compiled=4, predict=int(fast.run_eagerly)):
        results = run_methods(fast)
    assert recorder.update_count == update_count + 4
    assert_same_values(results, run_methods(reference))
    assert_same_state(fast, reference)


def test_steps_are_traced_when_keras_traces_them():
    def list_traces(index):
        shapes = []

        def compute_loss(true, output):
            shapes.append(tuple(true.shape))
            return tf.square(true - output) + 0.1 * output * tf.random.normal(tf.shape(output))

        model = build_model_pair(list, optimizers.SGD, compute_loss)[index]
        for row_count in (4, 4, 2, 3, 5, 4, 1):
            model.train_on_batch(*generate_batch(row_count))
        model.make_train_function(force=True)
        model.train_on_batch(*generate_batch(2))
        model.compile("sgd", compute_loss)
        model.train_on_batch(*generate_batch(3))
        return shapes, model.get_weights()

    (shapes, weights), (expected_shapes, expected_weights) = list_traces(0), list_traces(1)
    assert shapes == expected_shapes
    assert_same_values(weights, expected_weights)


def test_invalid_calls_raise_what_keras_raises_and_change_nothing():
    x, y = generate_batch()
    fast, reference = build_dropout_pair(loss="sparse_categorical_crossentropy")
    labels = np.zeros(10, int)
    for call in (
        lambda model: model.fit(x, labels[:9]),
        lambda model: model.fit(x[:, :4], labels, verbose=0),
        lambda model: model.fit(x, labels, epoch=1),
        lambda model: model.fit(x, labels, validation_split=0.99),
        lambda model: model.train_on_batch(x, y),
        lambda model: model.test_on_batch(x, labels + 7),
        lambda model: model.predict(x[0], verbose=0),
        lambda model: model.set_weights(model.get_weights()[1:]),
    ):
        with pytest.raises(Exception) as expected:
            call(reference)
        with pytest.raises(expected.type):
            call(fast)
    assert_same_values(fast.get_weights(), reference.get_weights())


def test_kernels_predict_with_the_weights_of_compiled_updates():
    fast, reference = build_model_pair(optimizer=lambda: optimizers.AdamW(0.05), loss="log_cosh")
    x, y = generate_batch()
    for step in range(4):
        with expect_kernel_calls(predict=1, compiled=1):
            fast.train_on_batch(x, y)
            outputs = fast.predict(x)
        reference.train_on_batch(x, y)
        assert_close(outputs, reference(x))
        for model in (fast, reference):
            if step == 1:
                model.set_weights([weights / 2 for weights in model.get_weights()])
            model.note = step // 3
    assert_same_state(fast, reference)


def test_weights_and_outputs_share_no_memory_with_the_notebook():
    model = keras.Sequential([keras.Input((64,)), layers.LayerNormalization()])
    weights = [np.full(64, 2, "float32"), np.full(64, 3, "float32")]
    model.set_weights(weights)
    for array in (*weights, *model.get_weights(), model.predict(np.ones((1, 64)))):
        array[:] = 0
    assert [weight.numpy().mean() for weight in model.weights] == [2, 3]


def test_forward_passes_of_nested_models_are_reported(monkeypatch):
    # A global hook of PyTorch would outlive this test, and disable its fast paths.
    monkeypatch.delitem(frameworks._ADAPTER_CLASSES, "torch")
    tracker = ForwardPassTracker(recorder)
    inner = keras.Sequential([keras.Input((2,)), layers.Dense(2)])
    outer = keras.Sequential([keras.Input((2,)), layers.Dense(2), inner])
    for _ in range(2):
        tracker.clear_recent()
        outputs = outer.predict(np.ones((1, 2)))
        assert set(tracker.recent_weights) == {id(outer.weights[0]), id(inner.weights[0])}
        assert tracker.latest_output is outputs
