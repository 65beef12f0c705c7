"""Operations on a notebook's networks, whichever framework they belong to."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.runtime.frameworks import FRAMEWORK_PACKAGES, find_adapter
from grader.runtime.recorder import TrainingRecorder


def is_network(value: object) -> bool:
    return find_adapter(value) is not None


def is_framework_object(value: object) -> bool:
    """Whether `value` is a network or another framework object, such as an optimizer or tensor."""
    module = type(value).__module__
    return is_network(value) or module.startswith(FRAMEWORK_PACKAGES)


def get_weights(network: Any) -> list[Any]:
    """Return the weight variables of `network`, or an empty list if it is not a network."""
    adapter = find_adapter(network)
    return adapter.get_weights(network) if adapter else []


def to_array(tensor: Any) -> NDArray[Any]:
    return np.asarray(tensor.detach() if hasattr(tensor, "detach") else tensor)


def assign_weight(weight: Any, values: NDArray[Any]) -> None:
    if hasattr(weight, "assign"):
        weight.assign(values)
    else:
        to_array(weight)[...] = values


def was_trained(network: Any, recorder: TrainingRecorder) -> bool:
    """Whether `recorder` recorded an update of `network`."""
    return any(recorder.was_trained(key) for key in (network, *get_weights(network)))


def compute_outputs(model: Any, batch: NDArray[Any]) -> NDArray[np.float64]:
    """Run a model in inference mode.

    Args:
        model: A network, an object with a `predict` method, or a callable.
        batch: The inputs, one per row. Integers keep their dtype, as an embedding requires.

    Returns:
        The model's outputs.
    """
    if batch.dtype.kind != "i":
        batch = batch.astype(np.float32)
    if adapter := find_adapter(model):
        return np.asarray(adapter.compute_outputs(model, batch), np.float64)
    return np.asarray(getattr(model, "predict", model)(batch), np.float64)
