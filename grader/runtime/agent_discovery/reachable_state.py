"""Walk the objects that some of a student's code can reach, and save and restore their contents."""

import inspect
import math
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import numpy as np

from grader.runtime import networks
from grader.runtime.frameworks import find_adapter
from grader.runtime.student_code import is_student_file

# Anything longer is a log or a replay buffer, and not a policy's table.
_MAX_SEQUENCE_LENGTH = 5000
_MAX_SAVED_ARRAY_SIZE = 1_000_000
_SCALARS = (int, float, str, bytes, np.generic, type(None))

# A container, and a key or index in it.
type Slot = tuple[Any, Any]


def is_student_defined(definition: Any) -> bool:
    """Whether a class, function or module comes from the submission."""
    module = sys.modules.get(getattr(definition, "__module__", ""), definition)
    return isinstance(module, ModuleType) and is_student_file(vars(module).get("__file__"))


def collect_reachable(
    scope: dict[str, Any],
    names: Iterable[str],
    replace: Callable[[Any], Any] = lambda value: value,
    max_objects: int = 100_000,
    on_replace: Callable[[Slot, Any], None] = lambda _slot, _value: None,
) -> list[Any]:
    """Return each object that `names` lead to, through attributes, items and functions' globals.

    Args:
        scope: The variables.
        names: The variables to begin from.
        replace: Returns the object to store in place of each one that is met, usually itself.
        max_objects: The search ends with this many, the nearest first.
        on_replace: Called with each slot that was changed, and its new value.
    """
    found: dict[int, Any] = {}
    slots: deque[Slot] = deque((scope, name) for name in sorted(names) if name in scope)
    while slots and len(found) < max_objects:
        container, key = slots.popleft()
        if isinstance(value := container[key], _SCALARS):
            continue
        if (replacement := replace(value)) is not value and isinstance(container, (dict, list)):
            container[key] = value = replacement
            on_replace((container, key), value)
        if id(value) not in found:
            found[id(value)] = value
            # A table may consist of thousands of arrays, and is searched at each checkpoint.
            if type(value) is not np.ndarray:
                slots.extend(_iterate_slots(value))
    return list(found.values())


def _iterate_items(container: Any) -> Iterable[Slot]:
    if type(container) in (dict, defaultdict):
        items = list(container.items())
        return [(container, key) for key, value in items if not isinstance(value, _SCALARS)]
    keys = list(container) if isinstance(container, dict) else range(len(container))
    return [(container, key) for key in keys]


def _iterate_slots(value: Any) -> Iterator[Slot]:
    if isinstance(value, dict):
        yield from _iterate_items(value)
    elif isinstance(value, (list, tuple)):
        if 0 < len(value) <= _MAX_SEQUENCE_LENGTH and not isinstance(value[0], _SCALARS):
            yield from _iterate_items(value)
    elif isinstance(value, MethodType):
        yield from _iterate_items((value.__self__, value.__func__))
    elif isinstance(value, partial):
        yield from _iterate_items((value.func, *value.args, value.keywords))
    elif isinstance(value, (FunctionType, staticmethod, classmethod)):
        yield from _iterate_function_slots(inspect.unwrap(value))  # type: ignore[arg-type]
    elif isinstance(value, (type, ModuleType)):
        if is_student_defined(value):
            members = [
                member
                for name, member in vars(value).items()
                if name == "__call__" or not name.startswith("__")
            ]
            yield from _iterate_items((*members, *getattr(value, "__bases__", ())))
    elif networks.is_network(value):
        yield (type(value),), 0
        yield from ((vars(value), name) for name in vars(value) if not name.startswith("_"))
    elif isinstance(value, gymnasium.Wrapper) or is_student_defined(type(value)):
        yield from _iterate_items((type(value), getattr(value, "__dict__", None)))
    elif isinstance(value, gymnasium.Env) and "_np_random" in vars(value):
        yield vars(value), "_np_random"


def _iterate_function_slots(function: Any) -> Iterator[Slot]:
    if isinstance(function, FunctionType) and is_student_file(function.__code__.co_filename):
        names = list_global_names(function.__code__) & function.__globals__.keys()
        yield from ((function.__globals__, name) for name in sorted(names))
        closure = function.__closure__ or ()
        # An empty cell compares equal to another empty one.
        captured = [cell.cell_contents for cell in closure if cell != type(cell)()]
        yield from _iterate_items((*captured, *(function.__defaults__ or ())))


def list_global_names(code: CodeType) -> set[str]:
    nested = (list_global_names(item) for item in code.co_consts if isinstance(item, CodeType))
    return set(code.co_names).union(*nested)


class StateSnapshot:
    """The contents of arrays, containers and networks, which every episode begins from."""

    def __init__(self, objects: list[Any]) -> None:
        self.objects = objects
        self._saved = [(value, value.copy()) for value in objects if _can_save(value)]
        self._weight_restorers = [
            adapter.snapshot_weights(value)
            for value in objects
            if type(value) is not np.ndarray and (adapter := find_adapter(value))
        ]

    def restore(self) -> None:
        for restore_weights in self._weight_restorers:
            restore_weights()
        for value, saved in self._saved:
            if isinstance(value, np.ndarray):
                value[...] = saved
            elif isinstance(value, dict):
                value.clear()
                value.update(saved)
            else:
                value.clear()
                value.extend(saved)


def count_saved_numbers(objects: list[Any]) -> int:
    """Return how many array elements and weights a `StateSnapshot` of `objects` would copy."""
    count = 0
    for value in objects:
        if not isinstance(value, np.ndarray):
            count += sum(math.prod(weight.shape) for weight in networks.get_weights(value))
        elif _can_save(value):
            count += value.size
    return count


def _can_save(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.flags.writeable and value.size <= _MAX_SAVED_ARRAY_SIZE
    if isinstance(value, (list, deque)):
        return type(value) in (list, deque) and len(value) <= _MAX_SEQUENCE_LENGTH
    return isinstance(value, dict) and type(value).__module__ in ("builtins", "collections")
