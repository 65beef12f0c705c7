"""Faster traversals of a module tree: `parameters`, `train`, `state_dict` and `load_state_dict`."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch.nn import Module
from torch.nn.modules.module import _IncompatibleKeys

from grader.runtime.torch_acceleration.kernels import tensor_lists
from grader.runtime.torch_acceleration.replacement import replace_function
from grader.runtime.torch_acceleration.tensor_memory import (
    LayoutCache,
    get_addresses,
    get_sizes,
    have_equal_shapes,
    increment_versions,
)

# The methods that each of PyTorch's traversals calls, and so a module could override.
_PARAMETER_METHODS = frozenset({"named_parameters", "_named_members", "named_modules", "__eq__"})
_TRAIN_METHODS = frozenset({"train", "children", "named_children", "__setattr__", "__eq__"})
_SAVE_METHODS = frozenset({"state_dict", "_save_to_state_dict", "get_extra_state"})
_LOAD_METHODS = frozenset({"_load_from_state_dict", "set_extra_state"})

# Each module of a tree in preorder, with the prefix of its keys in a state dict.
type _Tree = dict[int, tuple[str, Any]]


@lru_cache(maxsize=512)
def _overrides_any(module_class: type, methods: frozenset[str]) -> bool:
    subclasses = (base for base in module_class.__mro__ if base not in (Module, object))
    return any(not methods.isdisjoint(vars(base)) for base in subclasses)


def _collect_modules(module: Any, methods: frozenset[str], tree: _Tree, prefix: str = "") -> bool:
    """Fill `tree`. Return False if a module is shared, uninitialised or overrides `methods`."""
    attributes = module.__dict__
    children = attributes.get("_modules")
    if not isinstance(children, dict) or id(module) in tree:
        return False
    if _overrides_any(module.__class__, methods) or not attributes.keys().isdisjoint(methods):
        return False
    tree[id(module)] = prefix, module
    for name, child in children.items():
        if child is not None and not _collect_modules(child, methods, tree, f"{prefix}{name}."):
            return False
    return True


def _collect_state(tree: _Tree) -> dict[str, Any]:
    state = {}
    for prefix, module in tree.values():
        for name, param in module._parameters.items():
            if param is not None:
                state[prefix + name] = param
        for name, buffer in module._buffers.items():
            if buffer is not None and name not in module._non_persistent_buffers_set:
                state[prefix + name] = buffer
    return state


def _build_copy_layout(tensors: Sequence[Any], _key: object) -> Any:
    destinations, sources = tensors[: len(tensors) // 2], tensors[len(tensors) // 2 :]
    return get_sizes(sources) if have_equal_shapes(destinations, sources) else None


_copy_layouts = LayoutCache(_build_copy_layout)


def _copy_state(root: Any, source: Any) -> bool:
    """Load the state dict `source` and return True, or change nothing and return False."""
    tree: _Tree = {}
    if type(source) not in (dict, OrderedDict) or not _collect_modules(root, _LOAD_METHODS, tree):
        return False
    for _, module in tree.values():
        if module._load_state_dict_pre_hooks or module._load_state_dict_post_hooks:
            return False
    # An earlier `load_state_dict(source, assign=True)` leaves its option in the metadata.
    for metadata in (getattr(source, "_metadata", None) or {}).values():
        if "assign_to_params_buffers" in metadata:
            return False
    state = _collect_state(tree)
    if not state or state.keys() != source.keys():
        return False
    destinations = list(state.values())
    tensors = destinations + [source[key] for key in state]
    if (sizes := _copy_layouts.get_layout(tensors, id(root))) is None:
        return False
    tensor_lists.copy_tensors(get_addresses(tensors), sizes)
    increment_versions(destinations)
    return True


def install() -> None:
    original_parameters, original_train = Module.parameters, Module.train
    original_state_dict, original_load_state_dict = Module.state_dict, Module.load_state_dict

    @replace_function(Module, "parameters")
    def parameters(self: Any, recurse: Any = True) -> Iterator[Any]:
        tree: _Tree = {}
        if recurse is True and _collect_modules(self, _PARAMETER_METHODS, tree):
            yield from {
                id(param): param
                for _, module in tree.values()
                for param in module._parameters.values()
                if param is not None
            }.values()
        else:
            yield from original_parameters(self, recurse)

    @replace_function(Module, "train")
    def train(self: Any, mode: Any = True) -> Any:
        tree: _Tree = {}
        if type(mode) is not bool or not _collect_modules(self, _TRAIN_METHODS, tree):
            return original_train(self, mode)
        for _, module in tree.values():
            object.__setattr__(module, "training", mode)
        return self

    @replace_function(Module, "state_dict")
    def state_dict(self: Any, *args: Any, **kwargs: Any) -> Any:
        tree: _Tree = {}
        if args or kwargs or not _collect_modules(self, _SAVE_METHODS, tree):
            return original_state_dict(self, *args, **kwargs)
        metadata = OrderedDict()
        for prefix, module in tree.values():
            if module._state_dict_pre_hooks or module._state_dict_hooks:
                return original_state_dict(self)
            metadata[prefix[:-1]] = {"version": module._version}
        state = OrderedDict([(key, value.detach()) for key, value in _collect_state(tree).items()])
        vars(state)["_metadata"] = metadata
        return state

    @replace_function(Module, "load_state_dict")
    def load_state_dict(self: Any, state_dict: Any, strict: Any = True, assign: Any = False) -> Any:
        replaces_tensors = assign or torch.__future__.get_swap_module_params_on_conversion()
        if not replaces_tensors and _copy_state(self, state_dict):
            return _IncompatibleKeys([], [])
        return original_load_state_dict(self, state_dict, strict, assign)
