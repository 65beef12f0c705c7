"""Parse a notebook's own representation of actions. Runs in the sandbox, and guesses no order."""

import copy
import enum
import inspect
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

ACTION_NAMES = ("left", "right", "forward", "grab", "shoot", "climb")
_NAME_PATTERN = re.compile(
    rf"(?:actions?)?(?:is)?(?:turn|move|go|rotate)?({'|'.join(ACTION_NAMES)})(?:gold|arrow|out)?"
)


def _normalize_name(text: str) -> str | None:
    match = _NAME_PATTERN.fullmatch(re.sub("[^a-z]", "", text.lower()))
    return match[1] if match else None


def find_action_orders(objects: Iterable[Any]) -> set[tuple[str, ...] | None]:
    """Return the order of each action enum in `objects`; None for one not numbered from 0."""
    orders: set[tuple[str, ...] | None] = set()
    for candidate in objects:
        if isinstance(candidate, enum.EnumType):
            members: list[Any] = list(candidate)
            values = {_normalize_name(member.name): member.value for member in members}
            if values.keys() == set(ACTION_NAMES):
                # With values from 1, a number could be either a value or an index.
                from_zero = all(index in values.values() for index in range(len(ACTION_NAMES)))
                order = tuple(sorted(ACTION_NAMES, key=values.__getitem__)) if from_zero else None
                orders.add(order)
    return orders


def parse_action(action: Any, order: tuple[str, ...] | None) -> str | None:
    """Return the name of `action`, or None if it is a number and `order` is not known."""
    if isinstance(action, enum.Enum):
        name = _normalize_name(action.name)
    elif isinstance(action, str):
        name = _normalize_name(action)
    elif (index := _to_integer(action)) is not None:
        if order is None:
            return None
        name = order[index] if 0 <= index < len(order) else None
    else:
        # Some actions are objects with one flag per action, such as is_forward.
        flags = [key for key, value in getattr(action, "__dict__", {}).items() if value is True]
        name = _normalize_name(flags[0]) if len(flags) == 1 else None
    if name is None:
        raise ValueError(f"{action!r:.80} is not an action. Use one of: {', '.join(ACTION_NAMES)}")
    return name


def _to_integer(value: Any) -> int | None:
    if not isinstance(value, int) and not hasattr(value, "dtype"):
        return None
    array = np.asarray(value)
    return int(array.item()) if array.size == 1 and array.dtype.kind in "iu" else None


def to_action_key(action: Any) -> object:
    """Return a hashable value that is equal for equal actions, whatever their representation."""
    if isinstance(action, enum.Enum):
        return action.value if isinstance(action, int) else action
    if (index := _to_integer(action)) is not None:
        return index
    return action if isinstance(action, str) else repr(getattr(action, "__dict__", action))


def list_action_sets(seen: list[Any], env_class: type) -> list[list[Any]]:
    """Return each set of actions that `env_class` may accept, given that it accepted `seen`."""
    if not seen or len(seen) >= len(ACTION_NAMES):
        return [seen]
    example = seen[0]
    if _to_integer(example) is not None:
        ranges = (range(first, first + len(ACTION_NAMES)) for first in (0, 1))
        return [list(r) for r in ranges if all(_to_integer(action) in r for action in seen)]
    if isinstance(example, str):
        functions = (inspect.unwrap(f) for f in vars(env_class).values() if inspect.isfunction(f))
        constants = [c for f in functions for c in f.__code__.co_consts if isinstance(c, str)]
        by_name = {_normalize_name(text): text for text in (*constants, *seen)}
        return [list(dict.fromkeys([*seen, *(text for name, text in by_name.items() if name)]))]
    flags = [key for key, value in getattr(example, "__dict__", {}).items() if type(value) is bool]
    actions = [copy.copy(example) for _ in flags]
    for action, active_flag in zip(actions, flags, strict=True):
        vars(action).update({flag: flag == active_flag for flag in flags})
    return [actions or seen]
