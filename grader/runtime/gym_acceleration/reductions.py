"""`np.argmax`, `np.max` and `ndarray.max` on one row of a table, without NumPy's Python wrappers.

Numba and `__array_function__` identify NumPy's functions by identity, so the function objects are
kept and only their code is replaced. That code runs with the globals of NumPy's module.
"""

import inspect
from collections.abc import Callable
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np

_MAX_ROW_LENGTH = 64
_ROW_SHAPES = frozenset((length,) for length in range(1, _MAX_ROW_LENGTH + 1))
_ROW_DTYPES = frozenset(map(np.dtype, (np.float64, np.float32, np.int64, np.int32)))
# Also a substring of the 64-bit value.
_NEGATIVE_ZERO = np.float32(-0.0).tobytes()


def _to_row(values: Any) -> Any:
    """Return a short list of numbers as an array, and None for anything else."""
    is_short_list = type(values) is list and 0 < len(values) <= _MAX_ROW_LENGTH
    if is_short_list and isinstance(values[0], (float, int)):
        try:
            return np.array(values)
        except Exception:
            pass
    return None


def _copy_function(function: Any) -> Callable[..., Any]:
    return FunctionType(
        function.__code__,
        function.__globals__,
        argdefs=function.__defaults__,
        kwdefaults=function.__kwdefaults__,
    )


_ARGMAX, _MAX, _AMAX = (vars(np)[name].__wrapped__ for name in ("argmax", "max", "amax"))
_MAX_METHOD = import_module("numpy._core._methods")._amax
_library_argmax, _library_max, _library_max_method = map(
    _copy_function, (_ARGMAX, _MAX, _MAX_METHOD)
)
_Array = np.ndarray


def _argmax(a: Any, *args: Any, **kwargs: Any) -> Any:
    if not (args or kwargs):
        row = a if type(a) is _Array else _to_row(a)
        try:
            if row is not None:
                return row.argmax()
        except Exception:
            pass
    return _library_argmax(a, *args, **kwargs)


def _max(a: Any, *args: Any, **kwargs: Any) -> Any:
    if not (args or kwargs):
        row = a if type(a) is _Array else _to_row(a)
        if row is not None and row.shape in _ROW_SHAPES and row.dtype in _ROW_DTYPES:
            value = row[row.argmax()]
            # Which NaN, or which of 0.0 and -0.0, NumPy returns depends on its order of reduction.
            if value == value if value else row.tobytes().find(_NEGATIVE_ZERO) < 0:
                return value
    return _library_max(a, *args, **kwargs)


def _max_method(a: Any, *args: Any, **kwargs: Any) -> Any:
    if type(a) is _Array and not (args or kwargs):
        return _max(a)
    return _library_max_method(a, *args, **kwargs)


def install() -> None:
    for function, replacement in (
        (_ARGMAX, _argmax),
        (_MAX, _max),
        (_AMAX, _max),
        (_MAX_METHOD, _max_method),
    ):
        code = replacement.__code__
        function.__globals__.update({n: globals()[n] for n in code.co_names if n in globals()})
        function.__signature__ = inspect.signature(function)
        function.__code__, function.__defaults__, function.__kwdefaults__ = code, None, None
