"""Apply a unit test's operations to the notebook's objects."""

import base64
import io
import operator
import pickle
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from grader.models.values import Encoder
from grader.runtime.recorder import TrainingRecorder

# There is no comparison or membership test, which an object could always answer with True.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "call": operator.call,
    "getattr": getattr,
    "setattr": setattr,
    "getitem": operator.getitem,
    "setitem": operator.setitem,
    "len": len,
    "bool": bool,
    "iter": iter,
    "next": next,
    "instancecheck": lambda cls, instance: isinstance(instance, cls),
}


class _NotebookVariables:
    def __init__(self, namespace: dict[str, Any]) -> None:
        self.__dict__ = namespace

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the notebook does not define `{name}`")


class ObjectServer:
    """Keeps each object that was returned as a handle. Handle 0 is the notebook's variables."""

    def __init__(self, namespace: dict[str, Any], recorder: TrainingRecorder) -> None:
        self._objects: list[Any] = [_NotebookVariables(namespace)]
        self._handle_ids: dict[int, int] = {}
        self._recorder = recorder

    def apply_operation(self, operation: str, handle_id: int, payload: str) -> dict[str, Any]:
        # A test has its timeout instead.
        self._recorder.step_budget = sys.maxsize
        unpickler = pickle.Unpickler(io.BytesIO(base64.b64decode(payload)))
        unpickler.persistent_load = self._objects.__getitem__  # type: ignore[method-assign]
        try:
            args, kwargs, tracked = unpickler.load()
        except Exception as error:
            return {"unsupported": repr(error)}
        encoder = Encoder(self._create_handle, {id(t): i for i, (t, _) in enumerate(tracked)})
        read_states = [partial(_encode_state, encoder, *entry) for entry in tracked]
        before = [read_state() for read_state in read_states]
        response: dict[str, Any]
        try:
            value = OPERATIONS[operation](self._objects[handle_id], *args, **kwargs)
        except Exception as error:
            response = {"error": [encoder.encode(type(error)), str(error)[:1000]]}
        else:
            response = {"value": encoder.encode(value)}
        after = (read_state() for read_state in read_states)
        return response | {"changes": [[i, s] for i, s in enumerate(after) if s != before[i]]}

    def _create_handle(self, value: Any) -> int:
        if id(value) not in self._handle_ids:
            self._handle_ids[id(value)] = len(self._objects)
            self._objects.append(value)
        return self._handle_ids[id(value)]


def _encode_state(encoder: Encoder, value: Any, excluded: list[str] | None) -> Any:
    if isinstance(value, np.random.Generator):
        return encoder.encode(value.bit_generator.state)
    if excluded is None:
        return encoder.encode_contents(value)
    return encoder.encode(
        {name: item for name, item in vars(value).items() if name not in excluded}
    )
