"""Track the mutable objects that a test passes, so that in-place updates reach the test."""

import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from typing import Any

import numpy as np

_MAPPINGS = (dict, defaultdict, OrderedDict, Counter)
_SEQUENCES = (list, deque, set)
_SCALARS = (int, float, str, np.generic, type(None))
_STATE_TYPES = (*_SCALARS, np.ndarray, list, tuple)

# An object, with the attributes that are not tracked, or None if its contents are tracked.
type Tracked = tuple[Any, list[str] | None]


def list_tracked_objects(values: Iterable[Any], test_modules: set[str]) -> list[Tracked]:
    """Find the mutable objects in `values`.

    Args:
        values: The arguments of a call.
        test_modules: The modules whose instances are tracked, besides environments and networks.
    """
    tracked: dict[int, Tracked] = {}
    pending = list(values)
    while pending:
        value = pending.pop()
        if isinstance(value, _SCALARS) or id(value) in tracked:
            continue
        if isinstance(value, tuple):
            pending += value
        elif type(value) in (*_MAPPINGS, *_SEQUENCES):
            tracked[id(value)] = value, None
            pending += value.values() if isinstance(value, dict) else value
        elif (
            isinstance(value, np.ndarray | np.random.Generator)
            or _is_a(value, "torch", "Tensor")
            or _is_a(value, "pandas", "DataFrame")
            or _is_a(value, "pandas", "Series")
        ):
            tracked[id(value)] = value, None
        elif _is_a(value, "torch.nn", "Module"):
            tracked[id(value)] = value, list(vars(value))
            pending += value.state_dict(keep_vars=True).values()
        elif hasattr(value, "__dict__") and (
            type(value).__module__ in test_modules or _is_a(value, "gymnasium", "Env")
        ):
            excluded = _list_excluded_attributes(value)
            tracked[id(value)] = value, excluded
            pending += [item for name, item in vars(value).items() if name not in excluded]
    return list(tracked.values())


def _is_a(value: object, module: str, class_name: str) -> bool:
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], class_name))


def _list_excluded_attributes(value: object) -> list[str]:
    # An environment's dictionaries are its model, which student code must not change for the test.
    is_env = _is_a(value, "gymnasium", "Env")
    return [
        name
        for name, attribute in vars(value).items()
        if callable(attribute) or (is_env and isinstance(attribute, dict))
    ]


def apply_state(tracked: Tracked, state: Any) -> None:
    """Give a tracked object the decoded `state` of its copy in the sandbox."""
    value, excluded = tracked
    if excluded is not None:
        for name, item in state.items():
            is_method = callable(getattr(type(value), name, None))
            # Anything else would come back as a handle, in place of the test's own object.
            if not is_method and name not in excluded and isinstance(item, _STATE_TYPES):
                value.__dict__[name] = item
    elif isinstance(value, np.random.Generator):
        value.bit_generator.state = state
    elif isinstance(value, np.ndarray):
        value[...] = state
    elif isinstance(value, dict | set):
        value.clear()
        value.update(state)
    elif isinstance(value, list | deque):
        value.clear()
        value.extend(state)
    elif _is_a(value, "torch", "Tensor"):
        value.data.copy_(state)
    else:
        value.__init__(state)
