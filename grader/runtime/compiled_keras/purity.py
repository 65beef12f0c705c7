"""Decide whether a trace of a model does what its eager call does.

Keras's own layers do. A notebook's code does if it only combines tensors, layers and constants by
TensorFlow and Keras functions. The check is on bytecode, and rejects whatever it does not know.
"""

import builtins
import dis
import inspect
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import keras
import tensorflow as tf

from grader.runtime.acceleration.network import UnsupportedCallError, require
from grader.runtime.compat.keras_symbolic import FunctionLayer

_REASON = "a layer that may use Python state"
_LIBRARIES = ("keras", "tensorflow", "math")
_CONSTANT_TYPES = (type(None), bool, int, float, str, tf.DType)
_BUILTINS = (abs, enumerate, float, int, len, list, max, min, range, sum, super, tuple, zip)
# The attributes through which Keras calls a layer's code.
_ENTRY_POINTS = ("call", "compute_mask", "function", "activation", "recurrent_activation", "mask")
_IMPURE_OPCODES = (
    *("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "STORE_SUBSCR", "STORE_SLICE"),
    *("DELETE_", "IMPORT_", "PUSH_EXC_INFO"),
)
_IMPURE_ATTRIBUTES = ("executing_eagerly", "is_symbolic_tensor", "print", "pop")

# A function that reads a value on which the trace depends, and the object that it must return.
type Guard = tuple[Callable[[], object], object]


def _is_from_library(value: Any) -> bool:
    module = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
    parts = str(module).split(".")
    return parts[0] in _LIBRARIES and not any("random" in part for part in parts)


class PurityCheck:
    """Raises UnsupportedCallError unless `model` is safe to trace.

    Attributes:
        guards: Cover globals, closures and class attributes. An assignment to an attribute of a
            layer is not covered.
    """

    def __init__(self, model: Any) -> None:
        self.guards: list[Guard] = []
        self._layers = model._flatten_layers()
        self._checked_names: set[str] = set()
        self._checked_functions: set[FunctionType] = set()
        for layer in self._layers:
            require(layer.built, "a model that is not built yet")
            require(layer.activity_regularizer is None, "an activity regularizer")
            require(not vars(layer).get("arguments"), _REASON)
            require(layer is model or type(layer).__call__.__module__.startswith("keras."), _REASON)
            for operation in vars(layer).get("_operations", ()):
                is_layer = isinstance(operation, keras.Layer)
                require(is_layer or _is_from_library(type(operation)), _REASON)
        for name in _ENTRY_POINTS:
            self._check_attribute(name)

    def _check_attribute(self, name: str) -> None:
        """The owner of an attribute is unknown, so check it on every layer that has it."""
        require(name not in _IMPURE_ATTRIBUTES and "random" not in name, _REASON)
        require(not name.startswith("__"), _REASON)
        if name in self._checked_names:
            return
        self._checked_names.add(name)
        for layer in self._layers:
            if name in vars(layer):
                self._check_value(vars(layer)[name])
            for owner in type(layer).__mro__[:-1]:
                if name in vars(owner) and not (_is_from_library(owner) or owner is FunctionLayer):
                    self._check_reference(partial(vars(owner).get, name))

    def _check_reference(self, read: Callable[[], object]) -> None:
        value = read()
        self.guards.append((read, value))
        self._check_value(value)

    def _check_value(self, value: Any) -> None:
        if isinstance(value, _CONSTANT_TYPES) or any(value is known for known in _BUILTINS):
            return
        if isinstance(value, keras.Layer):
            require(any(value is layer for layer in self._layers), _REASON)
        elif isinstance(value, keras.Variable | tf.Variable):
            pass
        elif isinstance(value, list | tuple):
            self.guards.append((value.__len__, len(value)))
            for index in range(len(value)):
                self._check_reference(partial(value.__getitem__, index))
        elif isinstance(value, type) and issubclass(value, keras.Layer):
            pass
        elif (isinstance(value, ModuleType) or inspect.isroutine(value)) and _is_from_library(
            value
        ):
            require(not inspect.ismethod(value), _REASON)
        elif isinstance(value, FunctionType):
            self._check_function(value)
        else:
            raise UnsupportedCallError(_REASON)

    def _check_function(self, function: FunctionType) -> None:
        if function in self._checked_functions:
            return
        self._checked_functions.add(function)
        for value in (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()):
            self._check_value(value)
        for cell in function.__closure__ or ():
            self._check_reference(partial(getattr, cell, "cell_contents"))
        self._check_code(function.__code__, function.__globals__)

    def _check_code(self, code: CodeType, namespace: dict[str, Any]) -> None:
        for instruction in dis.get_instructions(code):
            opcode, argument = instruction.opname, instruction.argval
            require(not opcode.startswith(_IMPURE_OPCODES), _REASON)
            if opcode in ("LOAD_ATTR", "LOAD_SUPER_ATTR"):
                self._check_attribute(argument)
            elif opcode == "LOAD_GLOBAL":
                default = getattr(builtins, argument, None)
                self._check_reference(partial(namespace.get, argument, default))
            elif isinstance(argument, CodeType):
                self._check_code(argument, namespace)
