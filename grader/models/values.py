"""Encode the values that student code returns as JSON, and decode them without trusting it.

A decoded value has a built-in, NumPy, pandas or PyTorch type, so it runs no student code.
"""

import base64
import builtins
import numbers
import sys
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

_SEQUENCE_TYPES = {cls.__name__: cls for cls in (list, tuple, set, frozenset, deque)}
_MAX_RANGE_LENGTH = 100_000


@dataclass(frozen=True)
class Encoder:
    """Encodes a value as a JSON scalar, or as a list that begins with its tag."""

    # Gives an id to an object that is not sent by value.
    create_handle: Callable[[Any], int]
    # The index of each object that the caller passed, by its `id`.
    argument_indices: dict[int, int]

    def encode(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, str):
            return value
        if (index := self.argument_indices.get(id(value))) is not None:
            return ["argument", index]
        return self.encode_contents(value)

    def encode_contents(self, value: Any) -> Any:
        """Like `encode`, but an argument is encoded as its current contents."""
        cls = type(value)
        if cls in _SEQUENCE_TYPES.values():
            return [cls.__name__, list(map(self.encode, value))]
        if cls in (dict, OrderedDict, Counter, defaultdict):
            items = [[self.encode(key), self.encode(item)] for key, item in value.items()]
            return ["dict", items, self.encode(getattr(value, "default_factory", None))]
        if isinstance(value, tuple) and hasattr(cls, "_fields"):
            return ["namedtuple", cls.__name__, list(cls._fields), list(map(self.encode, value))]
        if isinstance(value, np.ndarray | np.generic):
            return self._encode_array(value)
        if isinstance(value, IntEnum):
            return int(value)
        if cls is complex:
            return ["complex", value.real, value.imag]
        if cls is bytes:
            return ["bytes", base64.b64encode(value).decode()]
        if cls is range and len(value[: _MAX_RANGE_LENGTH + 1]) <= _MAX_RANGE_LENGTH:
            return ["range", value.start, value.stop, value.step]
        if isinstance(value, type) and issubclass(value, Exception):
            return self._encode_exception_class(value)
        return self._encode_library_value(value) or [
            "handle",
            self.create_handle(value),
            cls.__name__,
        ]

    def _encode_array(self, value: Any) -> Any:
        if value.dtype.kind not in "biufcUS":
            return ["objects", list(value.shape), list(map(self.encode, value.ravel().tolist()))]
        data = base64.b64encode(value.tobytes()).decode()
        return ["array", value.dtype.str, list(value.shape), data, isinstance(value, np.generic)]

    def _encode_exception_class(self, cls: type) -> Any:
        if cls.__module__ == "builtins":
            return ["exception", cls.__name__]
        # One base only, or a class could pass for every kind of error.
        base = next(base for base in cls.__bases__ if issubclass(base, Exception))
        return ["exception", cls.__name__, self.encode(base), self.create_handle(cls)]

    def _encode_library_value(self, value: Any) -> Any:
        if _is_instance(value, "torch.Tensor"):
            return ["tensor", self._encode_array(value.detach().numpy())]
        if _is_instance(value, "tensorflow.Tensor", "tensorflow.Variable", "keras.Variable"):
            return self._encode_array(value.numpy())
        if _is_instance(value, "pandas.Series"):
            return ["series", *map(self.encode, (value.to_numpy(), list(value.index), value.name))]
        if _is_instance(value, "pandas.DataFrame"):
            columns = [column.to_numpy() for _, column in value.items()]
            return ["frame", *map(self.encode, (columns, list(value.index), list(value.columns)))]
        return None


def _is_instance(value: object, *class_paths: str) -> bool:
    """Like `isinstance`, without importing the classes' libraries."""
    names = (path.split(".") for path in class_paths)
    return isinstance(
        value, tuple(getattr(sys.modules[m], n) for m, n in names if m in sys.modules)
    )


@dataclass(frozen=True)
class Decoder:
    """Reverses `Encoder`. Malformed data raises an exception."""

    # Takes a handle's id and the name of its class.
    resolve_handle: Callable[[int, str], Any]
    arguments: list[Any]
    # The stand-ins for a notebook's exception classes, by handle id.
    exception_classes: dict[int, type[Exception]]

    def decode(self, data: Any) -> Any:
        match data:
            case None | bool() | numbers.Real() | str():
                return data
            case ["argument", int(index)]:
                return self.arguments[index]
            case ["handle", int(handle_id), str(class_name)]:
                return self.resolve_handle(handle_id, class_name[:100])
            case [str(tag), list(items)] if tag in _SEQUENCE_TYPES:
                return _SEQUENCE_TYPES[tag](map(self.decode, items))
            case ["dict", list(items), factory]:
                entries = {self.decode(key): self.decode(item) for key, item in items}
                return entries if factory is None else defaultdict(self.decode(factory), entries)
            case ["namedtuple", str(name), list(fields), list(items)]:
                cls = namedtuple(name, fields, rename=True)  # type: ignore[misc]
                return cls(*map(self.decode, items))
            case ["complex", real, imaginary]:
                return complex(real, imaginary)
            case ["bytes", str(text)]:
                return base64.b64decode(text)
            case ["range", *bounds]:
                return range(*bounds)[:_MAX_RANGE_LENGTH]
            case ["exception", *fields]:
                return self._decode_exception_class(*fields)
        return self._decode_array(data)

    def _decode_array(self, data: Any) -> Any:
        match data:
            case ["array", str(dtype), list(shape), str(text), is_scalar]:
                array = np.frombuffer(base64.b64decode(text), dtype).reshape(shape).copy()
                return array[()] if is_scalar else array
            case ["objects", list(shape), list(items)]:
                return np.fromiter(map(self.decode, items), object).reshape(shape)
            case ["tensor", encoded]:
                # Only a test that imports PyTorch gets tensors.
                torch, array = sys.modules.get("torch"), self._decode_array(encoded)
                return torch.from_numpy(array) if torch else array
            case ["series" | "frame" as tag, *fields]:
                import pandas as pd

                values, index, labels = map(self.decode, fields)
                if tag == "series":
                    return pd.Series(values, index, name=labels)
                return pd.DataFrame(dict(enumerate(values)), index).set_axis(labels, axis=1)
        raise ValueError("unknown encoding")

    def _decode_exception_class(
        self, name: str, encoded_base: Any = None, handle_id: int = 0
    ) -> type[Exception]:
        base = vars(builtins)[name] if encoded_base is None else self.decode(encoded_base)
        if not issubclass(base, Exception):
            raise ValueError(f"{name} is not a subclass of Exception")
        if encoded_base is None:
            return base  # type: ignore[no-any-return]
        return self.exception_classes.setdefault(handle_id, type(name[:100], (base,), {}))
