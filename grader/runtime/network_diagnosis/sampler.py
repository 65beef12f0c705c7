"""Choose the updates to observe. Between them, no hook is installed in either framework."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from grader.models.run_record import Symptom
from grader.runtime.network_diagnosis.observation import UpdateObserver
from grader.runtime.network_diagnosis.symptoms import NetworkHistory, diagnose_network
from grader.runtime.network_diagnosis.target_sync import TargetNetworkTracker
from grader.runtime.network_diagnosis.terminal_targets import TerminalStates
from grader.runtime.network_diagnosis.torch_observer import TorchObserver
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.student_code import get_calling_line

# The interval grows with the run: 12 samples in 1,000 updates, and 23 in 100,000.
_MIN_INTERVAL, _GROWTH_FACTOR = 5, 1.5
_MAX_SAMPLES = 200
# After this many updates of other networks, the observed one is no longer being trained.
_MAX_OTHER_UPDATES = 200


class UpdateSampler:
    """Observes one network at a time, from a sampled update to its next."""

    def __init__(self, recorder: TrainingRecorder) -> None:
        self._recorder = recorder
        # By the id of a network's first weight.
        self._histories: dict[int, NetworkHistory] = {}
        self._observer: UpdateObserver | None = None
        self._terminal_states: TerminalStates | None = None
        self._sample_count = self._start_update_count = 0

    def record_update(self, original: Any, weight: Any, **details: Any) -> None:
        """Wrap `TrainingRecorder.record_update`."""
        original(weight, **details)
        if (history := self._histories.get(id(weight))) is None:
            history = self._histories[id(weight)] = NetworkHistory(weight)
        history.update_count += 1
        if self._observer or history.update_count >= history.next_sampled_update:
            # A failed observation must not reach the notebook, even as a warning.
            with suppress(Exception), np.errstate(all="ignore"):
                self._sample_update(history, details.get("model"), details.get("targets"))

    def list_symptoms(self) -> Iterator[Symptom]:
        """End the sampling, and yield each fault once."""
        self._close_observer()
        self._sample_count = _MAX_SAMPLES
        symptoms: dict[str, Symptom] = {}
        for history in self._histories.values():
            with suppress(Exception), np.errstate(all="ignore"):
                for symptom in diagnose_network(history, self._recorder):
                    symptoms[symptom.code] = symptom
        yield from symptoms.values()

    def _sample_update(self, history: NetworkHistory, model: Any, targets: Any) -> None:
        observer = self._observer
        if observer is None:
            history.next_sampled_update = _GROWTH_FACTOR * history.update_count + _MIN_INTERVAL
            if self._sample_count < _MAX_SAMPLES:
                self._open_observer(history, model)
        elif observer.is_open and observer.weight is history.weight:
            self._close_observer()
            self._complete_observation(observer, history, model, targets)
        elif (
            not observer.is_open
            or self._recorder.update_count > self._start_update_count + _MAX_OTHER_UPDATES
        ):
            self._close_observer()

    def _open_observer(self, history: NetworkHistory, model: Any) -> None:
        self._sample_count += 1
        self._start_update_count = self._recorder.update_count
        self._terminal_states = self._terminal_states or TerminalStates()
        if hasattr(history.weight, "grad_fn"):
            self._observer = TorchObserver(history.weight)
        elif "keras" not in sys.modules:
            # The update is a table's.
            return
        else:
            # Deferred, because it imports Keras.
            from grader.runtime.network_diagnosis.keras_observer import KerasObserver

            self._observer = KerasObserver(history.weight)
        self._observer.install_hooks(model)

    def _close_observer(self) -> None:
        observer, self._observer = self._observer, None
        if observer:
            observer.close()

    def _complete_observation(
        self, observer: UpdateObserver, history: NetworkHistory, model: Any, targets: Any
    ) -> None:
        observation = observer.observation
        observation.update_number, observation.location = history.update_count, get_calling_line()
        history.observations.append(observation)
        if history.target_networks is None:
            history.target_networks = TargetNetworkTracker(history.weight, self._recorder)
        history.target_networks.record_observation(observation)
        observer.inspect_update(model, targets)
        if self._terminal_states and observation.targets is not None:
            observation.bootstrapped_terminal = self._terminal_states.find_bootstrapped_target(
                observer.forward_passes, observation.targets
            )
