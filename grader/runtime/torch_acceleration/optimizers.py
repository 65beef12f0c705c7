"""Fused steps for Adam, AdamW, RMSprop and SGD, on the optimizer's own state.

PyTorch runs the first step, which creates that state, and still runs the step hooks.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch

from grader.runtime.torch_acceleration.kernels import update_rules
from grader.runtime.torch_acceleration.replacement import replace_function
from grader.runtime.torch_acceleration.tensor_memory import (
    LayoutCache,
    get_addresses,
    get_sizes,
    have_equal_shapes,
    increment_versions,
)

_UNSUPPORTED_OPTIONS = ("maximize", "differentiable", "capturable", "fused", "centered")


class _UpdateRule(NamedTuple):
    kernel: Callable[..., None]
    # The keys of a parameter's state, and the hyperparameters, in the order of the kernel's.
    state_keys: tuple[str, ...]
    hyperparameters: tuple[Any, ...]


def _get_adam_rule(group: dict[str, Any]) -> _UpdateRule:
    keys = ("step", "exp_avg", "exp_avg_sq", "max_exp_avg_sq")
    (beta1, beta2), amsgrad = group["betas"], bool(group["amsgrad"])
    numbers = group["lr"], beta1, beta2, group["eps"], group["weight_decay"]
    flags = bool(group["decoupled_weight_decay"]), amsgrad
    return _UpdateRule(update_rules.step_adam, keys[: 3 + amsgrad], numbers + flags)


def _get_rmsprop_rule(group: dict[str, Any]) -> _UpdateRule:
    keys = ("step", "square_avg", "momentum_buffer")
    numbers = group["lr"], group["alpha"], group["eps"], group["weight_decay"], group["momentum"]
    return _UpdateRule(
        update_rules.step_rmsprop, keys if group["momentum"] > 0 else keys[:2], numbers
    )


def _get_sgd_rule(group: dict[str, Any]) -> _UpdateRule:
    keys = ("momentum_buffer",) if group["momentum"] != 0 else ()
    numbers = group["lr"], group["weight_decay"], group["momentum"], group["dampening"]
    return _UpdateRule(update_rules.step_sgd, keys, (*numbers, bool(group["nesterov"])))


def _build_layout(tensors: Sequence[Any], key: tuple[int, tuple[str, ...]]) -> Any:
    roles = ("grad", "param", *key[1])
    count = len(tensors) // len(roles)
    for index, role in enumerate(roles):
        members = tensors[index * count : (index + 1) * count]
        if role == "step":
            is_valid = all(step.ndim == 0 for step in members)
        else:
            is_valid = have_equal_shapes(members, tensors[:count])
        if not is_valid:
            return None
    return get_sizes(tensors[:count])


_layouts = LayoutCache(_build_layout)


def _run_fused_step(optimizer: Any, get_rule: Callable[[dict[str, Any]], _UpdateRule]) -> bool:
    """Update every parameter group and return True, or change nothing and return False."""
    updates = []
    for group in optimizer.param_groups:
        params = [param for param in group["params"] if param.grad is not None]
        if not params:
            continue
        try:
            rule = get_rule(group)
            states = list(map(optimizer.state.get, params))
            modified = params + [state[key] for key in rule.state_keys for state in states]
        except KeyError, TypeError, ValueError:
            return False
        for value in rule.hyperparameters:
            if not isinstance(value, (float, int)):
                return False
        if (
            any(map(group.get, _UNSUPPORTED_OPTIONS))
            or group.get("eps", 1) < update_rules.MIN_EPSILON
        ):
            return False
        tensors = [param.grad for param in params] + modified
        sizes = _layouts.get_layout(tensors, (id(params[0]), rule.state_keys))
        if sizes is None:
            return False
        updates.append((rule, tensors, sizes, modified))
    for rule, tensors, sizes, modified in updates:
        rule.kernel(get_addresses(tensors), sizes, *rule.hyperparameters)
        increment_versions(modified)
    return True


def _patch_step(optimizer_class: Any, get_rule: Callable[[dict[str, Any]], _UpdateRule]) -> None:
    original, init_group = optimizer_class.step, optimizer_class._init_group

    @replace_function(optimizer_class, "step")
    def step(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_supported = not args and not kwargs and type(self)._init_group is init_group
        if is_supported and _run_fused_step(self, get_rule):
            return None
        return original(self, *args, **kwargs)


def install() -> None:
    _patch_step(torch.optim.Adam, _get_adam_rule)
    _patch_step(torch.optim.RMSprop, _get_rmsprop_rule)
    _patch_step(torch.optim.SGD, _get_sgd_rule)
    original_zero_grad = torch.optim.Optimizer.zero_grad
    original_enter = torch.autograd.profiler.record_function.__enter__
    is_profiling = torch._C._autograd._profiler_enabled

    @replace_function(torch.optim.Optimizer, "zero_grad")
    def zero_grad(self: Any, set_to_none: Any = True) -> None:
        if set_to_none is not True:
            original_zero_grad(self, set_to_none)
            return
        for group in self.param_groups:
            for param in group["params"]:
                param.grad = None

    @replace_function(torch.autograd.profiler.record_function, "__enter__")
    def enter_profiled_range(self: Any) -> Any:
        if is_profiling() or not str(self.name).startswith("Optimizer."):
            return original_enter(self)
        self.run_callbacks_on_exit = False
        return self
