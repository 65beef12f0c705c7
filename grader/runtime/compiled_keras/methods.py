"""Keras's `fit`, `evaluate`, `predict` and `*_on_batch` loops, over cached steps.

The methods have Keras's signatures. Each raises UnsupportedCallError, if at all, before it changes
any state.
"""

from typing import Any

import keras
from keras.src.backend import config

from grader.runtime.acceleration.methods import (
    create_history,
    is_eager_inference,
    parse_count,
    print_logs,
    print_prediction_count,
)
from grader.runtime.acceleration.network import require
from grader.runtime.compiled_keras import loops
from grader.runtime.compiled_keras.batches import (
    build_batch,
    build_dataset,
    compute_class_weights,
    split_batches,
    split_validation_set,
)
from grader.runtime.compiled_keras.callbacks import CallbackDispatcher
from grader.runtime.compiled_keras.steps import MetricSteps, PredictSteps, get_steps
from grader.runtime.compiled_keras.weights import list_weights
from grader.runtime.frameworks.keras import update_scope
from grader.runtime.recorder import TrainingRecorder


class CompiledMethods:
    """Reports its updates, and the steps that Keras had to run, to `recorder`."""

    def __init__(self, recorder: TrainingRecorder) -> None:
        self._recorder = recorder

    def fit(
        self,
        /,
        model: Any,
        x: Any = None,
        y: Any = None,
        batch_size: Any = None,
        epochs: Any = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: Any = 0.0,
        validation_data: Any = None,
        shuffle: Any = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: Any = 0,
        steps_per_epoch: Any = None,
        validation_steps: Any = None,
        validation_batch_size: Any = None,
        validation_freq: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        steps = self._get_metric_steps(model, "train", args, kwargs)
        require(shuffle in (True, False, None), "another way of shuffling")
        require(isinstance(initial_epoch, int) and epochs is not None, "another range of epochs")
        require(config.max_epochs() is None, "a global limit on epochs")
        epoch_count = parse_count(epochs, 1)
        if class_weight is not None:
            sample_weight = compute_class_weights(y, sample_weight, class_weight)
        dataset = build_dataset(x, y, sample_weight)
        row_count, validation_batches = dataset.row_count, None
        if validation_split or validation_data is not None:
            require(isinstance(validation_freq, int | list), "another validation frequency")
            require(class_weight is None or not validation_split, "class weights with a split")
            dataset, validation_set = split_validation_set(
                dataset, validation_split, validation_data
            )
            size = validation_batch_size or batch_size
            validation_batches = split_batches(validation_set, size, validation_steps)
            test_steps = self._get_metric_steps(model, "test", (), {})
        batches = split_batches(dataset, batch_size, steps_per_epoch, shuffle=shuffle)
        dispatcher = CallbackDispatcher(callbacks)

        self._record_update(model, row_count, y)
        params = {"verbose": verbose, "epochs": epochs, "steps": len(batches)}
        history = dispatcher.history or create_history(model, params)
        # Bypass Keras's attribute tracking, which is slow and would discard the model's plan.
        vars(model)["history"] = history
        dispatcher.attach(model, params)
        vars(model)["stop_training"] = False
        with update_scope:
            dispatcher.dispatch("on_train_begin")
            logs = None
            for epoch in range(model._initial_epoch or initial_epoch, epoch_count):
                logs = loops.run_training_epoch(model, steps, batches, dispatcher, epoch)
                if validation_batches and model._should_eval(epoch, validation_freq):
                    results = loops.run_evaluation(
                        model, test_steps, validation_batches, dispatcher
                    )
                    logs |= {f"val_{name}": value for name, value in results.items()}
                    logs = dict(sorted(logs.items()))
                final_logs = dispatcher.dispatch("on_epoch_end", epoch, logs=logs)
                if history is not dispatcher.history:
                    history.epoch.append(epoch)
                    for name, value in final_logs.items():
                        history.history.setdefault(name, []).append(value)
                    vars(model)["history"] = history
                if verbose:
                    print_logs(f"Epoch {epoch + 1}/{epochs}", final_logs)
                if model.stop_training:
                    break
            _finalize_weights(model)
            dispatcher.dispatch("on_train_end", logs=logs)
        return model.history

    def evaluate(
        self,
        /,
        model: Any,
        x: Any = None,
        y: Any = None,
        batch_size: Any = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: Any = None,
        callbacks: Any = None,
        return_dict: Any = False,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        test_steps = self._get_metric_steps(model, "test", args, kwargs)
        dataset = build_dataset(x, y, sample_weight)
        batches = split_batches(dataset, batch_size, steps)
        dispatcher = CallbackDispatcher(callbacks)
        dispatcher.attach(model, {"verbose": verbose, "epochs": 1, "steps": len(batches)})
        logs = loops.run_evaluation(model, test_steps, batches, dispatcher)
        if verbose:
            print_logs(f"{dataset.row_count}/{dataset.row_count}", logs)
        return test_steps.format_logs(logs, return_dict)

    def predict(
        self,
        /,
        model: Any,
        x: Any = None,
        batch_size: Any = None,
        verbose: Any = "auto",
        steps: Any = None,
        callbacks: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        _require_eager_call(args, kwargs)
        dataset = build_dataset(x)
        batches = split_batches(dataset, batch_size, steps)
        predict_steps = get_steps(model, "predict", PredictSteps, self._recorder)
        vars(model)["stop_predicting"] = False
        if callbacks:
            dispatcher = CallbackDispatcher(callbacks)
            predict_steps.require_graphs(batches)
            dispatcher.attach(model, {"verbose": verbose, "epochs": 1, "steps": len(batches)})
            outputs = loops.run_prediction(model, predict_steps, batches, dispatcher)
        else:
            outputs = [predict_steps.run(batch) for batch in batches]
        result = loops.concatenate_outputs(outputs)
        print_prediction_count(dataset.row_count, verbose)
        return result

    def train_on_batch(
        self,
        /,
        model: Any,
        x: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: Any = False,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        steps = self._get_metric_steps(model, "train", args, kwargs)
        if class_weight is not None:
            sample_weight = compute_class_weights(y, sample_weight, class_weight)
        batch = build_batch((x, y, sample_weight))
        self._record_update(model, batch.row_count, y)
        with update_scope:
            return steps.format_logs(steps.run(batch, resets=True), return_dict)

    def test_on_batch(
        self,
        /,
        model: Any,
        x: Any = None,
        y: Any = None,
        sample_weight: Any = None,
        return_dict: Any = False,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        steps = self._get_metric_steps(model, "test", args, kwargs)
        batch = build_batch((x, y, sample_weight))
        return steps.format_logs(steps.run(batch, resets=True), return_dict)

    def predict_on_batch(self, /, model: Any, x: Any = None, *args: Any, **kwargs: Any) -> Any:
        _require_eager_call(args, kwargs)
        batch = build_batch((x,))
        return get_steps(model, "predict", PredictSteps, self._recorder).run(batch)

    def _get_metric_steps(self, model: Any, kind: str, args: Any, kwargs: Any) -> MetricSteps:
        _require_eager_call(args, kwargs)
        require(model.compiled, "a model that is not compiled")
        return get_steps(model, kind, MetricSteps, self._recorder)

    def _record_update(self, model: Any, row_count: int, targets: Any) -> None:
        if not update_scope.depth:
            weight = next(iter(list_weights(model)), model)
            self._recorder.record_update(
                weight, batch_size=row_count, keras_path="fast", model=model, targets=targets
            )


def _require_eager_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    require(not args and not kwargs, "an argument that Keras does not take")
    require(is_eager_inference(), "a call under a tape or a trace")


def _finalize_weights(model: Any) -> None:
    """Listing the weights is slow, and Keras's default needs them only for moving averages."""
    optimizer, base_class = model.optimizer, keras.optimizers.Optimizer
    if isinstance(optimizer, base_class) and (
        optimizer.use_ema
        or type(optimizer).finalize_variable_values is not base_class.finalize_variable_values
    ):
        optimizer.finalize_variable_values(model.trainable_weights)
