"""Find the containers that may be Q-tables, and read their rows without changing them."""

from collections.abc import Iterable
from typing import Any

import numpy as np

# One value for each action.
type Row = tuple[float, ...]

_NUMBERS = (int, float, np.number)


def to_state_key(value: Any) -> Any:
    """Return `value` as an integer or a tuple that can index a table, or None."""
    if isinstance(value, (int, np.integer)):
        return int(value)
    is_discrete = isinstance(value, tuple) and all(isinstance(v, (int, np.integer)) for v in value)
    return tuple(map(int, value)) if is_discrete else None


def list_table_candidates(objects: Iterable[Any], action_count: int) -> list[Any]:
    """Return the objects with a Q-table's layout. Only their updates show which ones are."""
    return [value for value in objects if _has_table_layout(value, action_count)]


def read_row(table: Any, key: Any, action_count: int) -> Row | None:
    """Return the values of state `key`, or None if `table` has no such row."""
    try:
        if isinstance(table, dict):
            # `dict.get`, because indexing a defaultdict would call its factory and insert a key.
            row = dict.get(table, key)
            if row is None and isinstance(next(iter(dict.values(table)), None), _NUMBERS):
                row = [dict.get(table, (key, action), 0) for action in range(action_count)]
        else:
            row = None if key is None else table[key]
        if isinstance(row, np.ndarray):
            row = row.tolist()
        elif isinstance(row, dict):
            row = [dict.get(row, action, 0) for action in range(action_count)]
        if isinstance(row, list) and len(row) == action_count:
            return tuple(map(float, row))
    except LookupError, TypeError, ValueError, OverflowError:
        pass
    return None


def _has_table_layout(value: Any, action_count: int) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 1 and value.shape[-1] == action_count and value.dtype.kind == "f"
    if isinstance(value, list):
        return len(value) > 1 and read_row(value, 0, action_count) is not None
    if isinstance(value, dict) and value:
        key = next(iter(value))
        is_pair = isinstance(key, tuple) and len(key) == 2
        if isinstance(dict.get(value, key), _NUMBERS):
            return is_pair
        return not isinstance(key, str) and read_row(value, key, action_count) is not None
    return False
