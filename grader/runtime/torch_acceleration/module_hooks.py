"""Detect the hooks of a notebook or of the diagnosis, which only PyTorch's own calls run."""

from typing import Any

from torch.nn.modules import module as module_globals

GLOBAL_HOOKS = (
    module_globals._global_forward_hooks,
    module_globals._global_forward_pre_hooks,
    module_globals._global_backward_hooks,
    module_globals._global_backward_pre_hooks,
)


def is_customized(module: Any) -> bool:
    """Whether the instance `module` has hooks, or its own `forward`."""
    attributes = module.__dict__
    return bool(
        attributes["_forward_hooks"]
        or attributes["_forward_pre_hooks"]
        or attributes["_backward_hooks"]
        or attributes["_backward_pre_hooks"]
        or "forward" in attributes
    )
