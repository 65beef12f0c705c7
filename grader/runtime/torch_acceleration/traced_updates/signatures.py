"""Describe a region's inputs, so that equal descriptions imply the same tensor operations."""

import builtins
from collections.abc import Callable, Hashable, Iterable
from itertools import islice
from operator import attrgetter
from types import BuiltinMethodType, FunctionType, MethodType, NoneType
from typing import Any

import numpy as np
import torch
from torch import nn

from grader.runtime.torch_acceleration.module_hooks import is_customized
from grader.runtime.torch_acceleration.traced_updates.purity import PURE_NAMES

_CONSTANT_TYPES = {bool, int, float, str, NoneType, torch.device, torch.dtype, torch.Size}
_PURE_FUNCTIONS = {
    id(function): function
    for owner in (builtins, torch, nn, nn.functional)
    for name in PURE_NAMES
    if callable(function := getattr(owner, name, None))
} | {id(np.arange): np.arange}
# Ends the description of a recursive function.
_MAX_VALUE_COUNT = 1000
# For each pure function or method, one that lists what it reads besides its arguments.
_input_listers: dict[Any, Callable[..., Iterable[Any]]] = {
    nn.Linear.forward: lambda module: module._parameters.values(),
    nn.Identity.forward: lambda _: (),
    nn.Tanh.forward: lambda _: (),
    nn.Sigmoid.forward: lambda _: (),
    nn.ReLU.forward: lambda module: (module.inplace,),
    nn.LeakyReLU.forward: attrgetter("inplace", "negative_slope"),
    nn.Flatten.forward: attrgetter("start_dim", "end_dim"),
    nn.MSELoss.forward: lambda module: (module.reduction,),
    nn.SmoothL1Loss.forward: attrgetter("reduction", "beta"),
    nn.HuberLoss.forward: attrgetter("reduction", "delta"),
}


class UnsupportedUpdateError(Exception):
    """PyTorch must run the region's own statements."""


def declare_pure(function: FunctionType, list_inputs: Callable[..., Iterable[Any]]) -> None:
    _input_listers[function] = list_inputs


def describe_inputs(values: Iterable[Any]) -> tuple[tuple[Hashable, ...], list[Any]]:
    """Return the signature of `values`, and the distinct tensors in them.

    The signature omits a parameter's shape and all other metadata, which a guard checks.

    Raises:
        UnsupportedUpdateError: Using one of `values` may have effects that a trace does not show.
    """
    signature: list[Any] = []
    tensors: list[Any] = []
    indices: dict[int, int] = {}
    queue = list(values)
    for value in islice(queue, _MAX_VALUE_COUNT):
        value_type, value_id = type(value), id(value)
        if value_type in _CONSTANT_TYPES:
            signature += value_type, value
        elif value_id in indices:
            signature.append(indices[value_id])
        elif value_type is nn.Parameter:
            if value._backward_hooks or value._post_accumulate_grad_hooks:
                raise UnsupportedUpdateError("A parameter has a gradient hook")
            indices[value_id] = len(indices)
            signature.append(value_type)
            tensors.append(value)
        elif value_type is torch.Tensor:
            indices[value_id] = len(indices)
            signature += value_type, value.shape
            tensors.append(value)
        elif value_id in _PURE_FUNCTIONS:
            signature.append(value)
        elif value_type is BuiltinMethodType and value.__name__ in PURE_NAMES:
            signature += value_type, value.__name__
            queue.append(value.__self__)
        elif value_type is MethodType and value.__func__ in _input_listers:
            signature += value_type, value.__func__
            queue += _input_listers[value.__func__](value.__self__)
        elif value_type is FunctionType and value in _input_listers:
            signature.append(value)
            queue += _input_listers[value]()
        else:
            indices[value_id] = len(indices)
            queue += _list_module_inputs(value, value_type)
            signature += value_type, value_type.forward, len(queue)
    if len(queue) > _MAX_VALUE_COUNT:
        raise UnsupportedUpdateError(f"The region reads more than {_MAX_VALUE_COUNT} values")
    return tuple(signature), tensors


def _list_module_inputs(module: Any, module_type: Any) -> Iterable[Any]:
    if module_type.__call__ is not nn.Module.__call__ or is_customized(module):
        raise UnsupportedUpdateError(f"{module_type} is not a module without hooks")
    if module_type is nn.Sequential or module_type is nn.ModuleList:
        return module._modules.values()  # type: ignore[no-any-return]
    if (list_inputs := _input_listers.get(module_type.forward)) is None:
        raise UnsupportedUpdateError(f"{module_type}.forward is not known to be pure")
    return list_inputs(module)
