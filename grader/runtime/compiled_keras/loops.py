"""Keras's loops over the batches of one epoch, with their callbacks."""

from typing import Any

import keras
import numpy as np
from keras.src.utils.python_utils import pythonify_logs

from grader.runtime.acceleration.network import require
from grader.runtime.compiled_keras.batches import Batch
from grader.runtime.compiled_keras.callbacks import CallbackDispatcher
from grader.runtime.compiled_keras.steps import Logs, MetricSteps, PredictSteps
from grader.runtime.patching import patch_method

# Shows whether a callback may have changed a metric.
_assignment_count = 0


def run_training_epoch(
    model: Any, steps: MetricSteps, batches: list[Batch], dispatcher: CallbackDispatcher, epoch: int
) -> Logs:
    # The reset is part of the first step, unless a callback could read the metrics before it.
    resets_early = "on_epoch_begin" in dispatcher.hooks
    if resets_early:
        steps.reset_metrics()
        dispatcher.dispatch("on_epoch_begin", epoch)
    return _run_steps(model, steps, batches, dispatcher, "train", needs_reset=not resets_early)


def run_evaluation(
    model: Any, steps: MetricSteps, batches: list[Batch], dispatcher: CallbackDispatcher
) -> Logs:
    vars(model)["stop_evaluating"] = False
    dispatcher.dispatch("on_test_begin")
    logs = _run_steps(model, steps, batches, dispatcher, "test", needs_reset=True)
    dispatcher.dispatch("on_test_end", logs=logs)
    return logs


def _run_steps(
    model: Any,
    steps: MetricSteps,
    batches: list[Batch],
    dispatcher: CallbackDispatcher,
    kind: str,
    *,
    needs_reset: bool,
) -> Logs:
    """Return the metrics over all `batches`. `kind` is "train" or "test"."""
    begin_hook, end_hook = f"on_{kind}_batch_begin", f"on_{kind}_batch_end"
    stop_flag = "stop_training" if kind == "train" else "stop_evaluating"
    for index, batch in enumerate(batches):
        if begin_hook in dispatcher.hooks:
            if needs_reset:
                steps.reset_metrics()
                needs_reset = False
            dispatcher.dispatch(begin_hook, index)
        logs = steps.run(batch, resets=needs_reset)
        needs_reset, assignment_count = False, _assignment_count
        if end_hook in dispatcher.hooks:
            dispatcher.dispatch(end_hook, index, logs=logs)
        if getattr(model, stop_flag):
            break
    if steps.logs_are_results and assignment_count == _assignment_count:
        return logs
    return dict(pythonify_logs(model._get_metrics_result_or_logs(logs)))


def run_prediction(
    model: Any, steps: PredictSteps, batches: list[Batch], dispatcher: CallbackDispatcher
) -> list[Any]:
    """Return the outputs of each batch."""
    outputs = []
    dispatcher.dispatch("on_predict_begin")
    for index, batch in enumerate(batches):
        dispatcher.dispatch("on_predict_batch_begin", index)
        outputs.append(steps.run(batch))
        logs = pythonify_logs({"outputs": keras.tree.map_structure(np.copy, outputs[-1])})
        dispatcher.dispatch("on_predict_batch_end", index, logs=logs)
        if model.stop_predicting:
            break
    dispatcher.dispatch("on_predict_end")
    return outputs


def concatenate_outputs(outputs: list[Any]) -> Any:
    if len(outputs) == 1:
        return outputs[0]
    if type(outputs[0]) is np.ndarray:
        return _concatenate_arrays(*outputs)
    return keras.tree.map_structure(_concatenate_arrays, *outputs)


def _concatenate_arrays(*arrays: Any) -> Any:
    is_regular = arrays[0].ndim and len({array.shape[1:] for array in arrays}) == 1
    require(is_regular, "outputs whose shape varies between batches")
    return np.concatenate(arrays)


def install() -> None:
    @patch_method(keras.src.backend.Variable, "_direct_assign")
    def count_assignment(original: Any, variable: Any, value: Any) -> None:
        global _assignment_count
        _assignment_count += 1
        original(variable, value)
