"""Run small Keras models on compiled kernels, using Keras's own weights and optimizer state."""

import sys
from functools import cache

from grader.runtime.acceleration import eager_tensors, methods, mirror, plan, traced_step
from grader.runtime.recorder import TrainingRecorder


def install(recorder: TrainingRecorder) -> None:
    """Enable the fast path in this process, and report its updates and fallbacks to `recorder`."""
    # Imported here, because it builds on this package.
    from grader.runtime.compiled_keras import installation

    # Later patches wrap earlier ones, so the order matters.
    mirror.install()
    plan.install()
    eager_tensors.install()
    traced_step.install(recorder)
    methods.install(recorder, installation.install(recorder))


@cache
def install_without_budget() -> TrainingRecorder:
    """Enable the fast path once in a student's own kernel, and return its recorder."""
    recorder = TrainingRecorder(sys.maxsize)
    install(recorder)
    return recorder
