"""Install this tier's hooks, and list the methods that it implements."""

from collections.abc import Callable
from typing import Any

from grader.runtime.compiled_keras import eager_calls, fused_adam, loops, weights
from grader.runtime.compiled_keras.methods import CompiledMethods
from grader.runtime.recorder import TrainingRecorder


def install(recorder: TrainingRecorder) -> dict[str, Callable[..., Any]]:
    """Return the replacement for each method of `keras.Model`, by name."""
    loops.install()
    fused_adam.install()
    eager_calls.install()
    methods = CompiledMethods(recorder)
    names = ("fit", "evaluate", "predict", "train_on_batch", "test_on_batch", "predict_on_batch")
    return {
        **{name: getattr(methods, name) for name in names},
        "__call__": eager_calls.call_model,
        "get_weights": weights.get_weights,
        "set_weights": weights.set_weights,
    }
