"""Keep a flat NumPy copy of some TensorFlow variables coherent with the variables.

Only one side holds the values at a time. Every TensorFlow operation reaches a variable through
its resource handle, so the copy is flushed whenever that handle is fetched from the variable
or passed to a traced function.
"""

import weakref
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import DTypeLike, NDArray
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction
from tensorflow.python.ops.gen_resource_variable_ops import read_variable_op
from tensorflow.python.ops.resource_variable_ops import BaseResourceVariable

from grader.runtime.patching import patch_method

_mirrors_by_handle: weakref.WeakValueDictionary[int, VariableMirror] = weakref.WeakValueDictionary()


class VariableMirror:
    def __init__(self, variables: Sequence[Any], dtype: DTypeLike = np.float32) -> None:
        self._variables = [variable.value for variable in variables]
        self.bounds = np.cumsum([0, *(int(np.prod(v.shape)) for v in variables)], dtype=np.int64)
        self._buffer = np.empty(self.bounds[-1], dtype)
        self.views = [
            self._buffer[start:end].reshape(tuple(variable.shape))
            for variable, (start, end) in zip(variables, pairwise(self.bounds), strict=True)
        ]
        self._is_loaded = False
        self._is_dirty = False
        # Changes whenever the values may have.
        self.version = object()

    def read(self) -> NDArray[Any]:
        if not self._is_loaded:
            for variable, view in zip(self._variables, self.views, strict=True):
                # Five times faster than `variable.numpy()`.
                view[...] = read_variable_op(variable.handle, variable.dtype)._numpy()
            self._mark_as_loaded()
        return self._buffer

    def load(self, values: NDArray[Any]) -> None:
        """Take the flat `values` that a graph has just read from the variables."""
        self._buffer[:] = values
        if not self._is_loaded:
            self._mark_as_loaded()

    def _mark_as_loaded(self) -> None:
        for variable in self._variables:
            _mirrors_by_handle[id(vars(variable)["_handle"])] = self
            # The variable keeps its mirror alive, or changes could be lost with the model.
            vars(variable)["_mirror"] = self
        self._is_loaded = True

    def write(self) -> NDArray[Any]:
        """Return the values, for the caller to change in place."""
        self.version = object()
        if not self._is_dirty:
            self.read()
            self._is_dirty = True
        return self._buffer

    def flush(self) -> None:
        for variable in self._variables:
            _mirrors_by_handle.pop(id(vars(variable)["_handle"]), None)
        self._is_loaded, self.version = False, object()
        if self._is_dirty:
            self._is_dirty = False
            # The handle may be fetched in the middle of a trace, which must not record this.
            with tf.init_scope():
                for variable, view in zip(self._variables, self.views, strict=True):
                    variable.assign(view.astype(variable.dtype.as_numpy_dtype), read_value=False)


def _flush_handle(handle: object) -> None:
    mirror = _mirrors_by_handle.get(id(handle))
    if mirror is not None:
        mirror.flush()


def flush_handles(handles: Iterable[object], kept_mirror: VariableMirror | None = None) -> None:
    """Call this before passing `handles` to TensorFlow. `kept_mirror` is skipped unless dirty."""
    if kept_mirror and kept_mirror._is_dirty:
        kept_mirror.flush()
    references = _mirrors_by_handle.data  # type: ignore[attr-defined]
    for handle in handles:
        if (reference := references.get(id(handle))) and reference() is not kept_mirror:
            _flush_handle(handle)


def _get_handle(variable: Any) -> Any:
    try:
        handle = vars(variable)["_handle"]
    except KeyError:
        raise AttributeError("_handle") from None
    _flush_handle(handle)
    return handle


def _set_handle(variable: Any, handle: Any) -> None:
    vars(variable)["_handle"] = handle


def is_installed() -> bool:
    """Whether mirrors are kept coherent in this process. If not, none may be used."""
    return "_handle" in vars(BaseResourceVariable)


def install() -> None:
    BaseResourceVariable._handle = property(_get_handle, _set_handle)

    @patch_method(ConcreteFunction, "_call_flat")
    def flush_inputs(original: Any, function: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
        flush_handles((*tensor_inputs, *captured_inputs))
        return original(function, tensor_inputs, captured_inputs)
