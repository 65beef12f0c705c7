"""Build a batch from a list of arrays in one NumPy call, instead of element by element."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

_MIN_ROW_COUNT = 4
_ROW_TYPES = {np.ndarray, bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64}
_FLOAT_DTYPES = {np.dtype(np.float32), np.dtype(np.float64)}


def select_function(function: Any) -> Any:
    """Return a faster equivalent of `function`, or `function` itself."""
    return _REPLACEMENTS.get(id(function), function)


def _combine_rows(rows: Any) -> NDArray[Any] | None:
    """Return `rows` as one array, if it is a list of numbers, or of equally shaped arrays."""
    if type(rows) not in (list, tuple) or len(rows) < _MIN_ROW_COUNT:
        return None
    if not _ROW_TYPES.issuperset(map(type, rows)):
        return None
    try:
        batch = np.array(rows)
    except ValueError:
        return None
    return batch if batch.size and batch.dtype.kind in "biuf" else None


def _stack(*args: Any, **kwargs: Any) -> Any:
    batch = _combine_rows(args[0]) if len(args) == 1 and not kwargs else None
    return np.stack(*args, **kwargs) if batch is None else batch


def _vstack(*args: Any, **kwargs: Any) -> Any:
    batch = _combine_rows(args[0]) if len(args) == 1 and not kwargs else None
    if batch is None:
        return np.vstack(*args, **kwargs)
    return batch.reshape(-1, *(batch.shape[2:] or batch.shape[1:] or (1,)))


def _create_tensor(constructor: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    rows = args[0] if len(args) == 1 else None
    # PyTorch infers and casts other dtypes by other rules for a list than for an array.
    if (
        type(rows) in (list, tuple)
        and rows
        and type(rows[0]) is np.ndarray
        and kwargs.get("dtype") in (None, torch.float32, torch.float64)
        and (batch := _combine_rows(rows)) is not None
        and batch.ndim > 1
        and _FLOAT_DTYPES.issuperset([row.dtype for row in rows])
    ):
        return constructor(batch, **kwargs)
    return constructor(*args, **kwargs)


# By id, since a student's callable of the same name need not be hashable.
_REPLACEMENTS: dict[int, Callable[..., Any]] = {
    id(np.stack): _stack,
    id(np.vstack): _vstack,
    **{
        id(constructor): partial(_create_tensor, constructor)
        for constructor in (torch.tensor, torch.as_tensor, torch.Tensor, torch.FloatTensor)
    },
}
