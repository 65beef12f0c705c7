"""Accept nested lists of numbers as a model's data, as Keras 2 did."""

from numbers import Number
from typing import Any

import keras
import numpy as np

from grader.runtime.patching import patch_method

# The names of the leading parameters that hold data.
_DATA_PARAMETERS = {
    "predict": ("x",),
    "predict_on_batch": ("x",),
    "fit": ("x", "y"),
    "evaluate": ("x", "y"),
    "train_on_batch": ("x", "y"),
    "test_on_batch": ("x", "y"),
}


def _convert_data(data: Any, tensor_count: int) -> Any:
    """Convert the data for `tensor_count` inputs or outputs. Return `data` if it needs nothing."""
    if not isinstance(data, list) or not data:
        return data
    if tensor_count > 1:
        parts = [_convert_data(part, 1) for part in data]
        return data if all(a is b for a, b in zip(parts, data, strict=True)) else parts
    leaf = data
    while isinstance(leaf, list | tuple) and leaf:
        leaf = leaf[0]
    return np.array(data) if isinstance(leaf, Number | np.bool_) else data


def convert_list_arguments(
    method: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
    """Return the arguments of `Model.method` with lists as arrays, or None if there are none.

    Args:
        method: The name of the method.
        args: The positional arguments, starting with the model.
        kwargs: The keyword arguments.
    """
    new_args, new_kwargs, is_changed = list(args), dict(kwargs), False
    for index, name in enumerate(_DATA_PARAMETERS.get(method, ()), 1):
        data = args[index] if index < len(args) else kwargs.get(name)
        if not isinstance(data, list):
            continue
        tensors = getattr(args[0], "inputs" if name == "x" else "outputs", None) or ()
        converted = _convert_data(data, len(tensors))
        is_changed |= converted is not data
        if index < len(args):
            new_args[index] = converted
        else:
            new_kwargs[name] = converted
    return (tuple(new_args), new_kwargs) if is_changed else None


def install() -> None:
    def patch_model(method: str) -> None:
        @patch_method(keras.Model, method)
        def call_with_arrays(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            args, kwargs = convert_list_arguments(method, args, kwargs) or (args, kwargs)
            return original(*args, **kwargs)

    for method in _DATA_PARAMETERS:
        patch_model(method)
