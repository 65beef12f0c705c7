"""The base class of each assignment's probe, the part of it that runs inside the sandbox."""

from types import ModuleType
from typing import Any

from grader.runtime.recorder import TrainingRecorder


class Probe:
    """Created before the first cell runs. After the last, the evaluator calls its methods by RPC.

    Args:
        settings: The assignment's probe settings.
        provided: The assignment's provided modules, by name.
        namespace: The notebook's global variables.
        recorder: The recorder of this attempt.
    """

    def __init__(
        self,
        settings: dict[str, Any],
        provided: dict[str, ModuleType],
        namespace: dict[str, Any],
        recorder: TrainingRecorder,
    ) -> None:
        self.settings = settings
        self.provided = provided
        self.namespace = namespace
        self.recorder = recorder
        self.prepare()

    def prepare(self) -> None:
        """Instrument the provided modules."""
