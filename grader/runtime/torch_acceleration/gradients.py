"""`backward`, `no_grad` and gradient clipping without their general-purpose Python layers."""

from collections.abc import Callable
from types import GeneratorType
from typing import Any

import torch
from torch.autograd.graph import _engine_run_backward

from grader.runtime.torch_acceleration.kernels import tensor_lists
from grader.runtime.torch_acceleration.replacement import replace_function
from grader.runtime.torch_acceleration.tensor_memory import (
    LayoutCache,
    get_addresses,
    get_sizes,
    increment_versions,
    is_function_mode_enabled,
)

# PyTorch squares a norm in float32, where a larger one overflows.
_MAX_NORM = 1e18
_layouts = LayoutCache(lambda gradients, _key: get_sizes(gradients))


def _clip_norm(addresses: Any, sizes: Any, limit: float) -> Any:
    norm = tensor_lists.compute_norm(addresses, sizes)
    if not norm < _MAX_NORM:
        return NotImplemented
    if (factor := limit / (norm + 1e-6)) < 1:
        tensor_lists.scale_tensors(addresses, sizes, factor)
    return torch.scalar_tensor(norm, dtype=torch.float32)


def _patch_clipping(name: str, limit_name: str, clip: Callable[..., Any]) -> None:
    """`clip` returns the result of the function `name`, or NotImplemented to fall back."""
    original = getattr(torch.nn.utils, name)

    @replace_function(torch.nn.utils.clip_grad, name)
    def clip_gradients(parameters: Any, *args: Any, **kwargs: Any) -> Any:
        limit = args[0] if args else kwargs.get(limit_name)
        is_valid_limit = isinstance(limit, (float, int)) and 0 <= limit < _MAX_NORM
        has_options = len(args) + len(kwargs) > 1
        if not is_valid_limit or has_options or type(parameters) not in (GeneratorType, list):
            return original(parameters, *args, **kwargs)
        # An exhausted generator is passed on as it is, for PyTorch's warning about it.
        parameters = list(parameters) or parameters
        gradients = [gradient for param in parameters if (gradient := param.grad) is not None]
        sizes = _layouts.get_layout(gradients, id(parameters[0])) if gradients else None
        if sizes is not None:
            result = clip(get_addresses(gradients), sizes, float(limit))  # type: ignore[arg-type]
            if result is not NotImplemented:
                increment_versions(gradients)
                return result
        return original(parameters, *args, **kwargs)

    setattr(torch.nn.utils, name, getattr(torch.nn.utils.clip_grad, name))


def install() -> None:
    _patch_clipping("clip_grad_norm_", "max_norm", _clip_norm)
    _patch_clipping("clip_grad_value_", "clip_value", tensor_lists.clamp_tensors)
    original_backward, set_grad_enabled = torch.Tensor.backward, torch._C._set_grad_enabled

    @replace_function(torch.Tensor, "backward")
    def backward(self: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            args
            or kwargs
            or type(self) is not torch.Tensor
            or is_function_mode_enabled()
            or not (self.requires_grad and self.dtype.is_floating_point and self.numel() == 1)
            or torch._C._are_functorch_transforms_active()
        ):
            return original_backward(self, *args, **kwargs)
        gradient = torch.ones_like(self)
        _engine_run_backward(
            (self,), (gradient,), False, False, (), allow_unreachable=True, accumulate_grad=True
        )
        return None

    @replace_function(torch.no_grad, "__enter__")
    def disable_gradients(self: Any) -> None:
        self.prev = torch.is_grad_enabled()
        set_grad_enabled(False)

    @replace_function(torch.no_grad, "__exit__")
    def restore_gradients(self: Any, *_: Any) -> None:
        set_grad_enabled(self.prev)
