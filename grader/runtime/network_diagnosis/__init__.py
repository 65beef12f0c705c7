"""Diagnose faults in any Keras or PyTorch learner, from a sample of its updates."""

from grader.runtime.network_diagnosis.sampler import UpdateSampler
from grader.runtime.patching import patch_method
from grader.runtime.recorder import TrainingRecorder


def install(recorder: TrainingRecorder) -> None:
    """Call this before anything else binds `recorder.record_update`."""
    sampler = UpdateSampler(recorder)
    patch_method(recorder, "record_update", per_step=True)(sampler.record_update)
    recorder.symptom_sources.append(sampler.list_symptoms)
