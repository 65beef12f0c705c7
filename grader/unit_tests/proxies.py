"""The objects through which a test uses a notebook that runs in the sandbox."""

import base64
import io
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import cloudpickle
import numpy as np

from grader.models.values import Decoder
from grader.unit_tests.arguments import apply_state, list_tracked_objects

_REPR = reprlib.Repr(maxlist=12, maxtuple=12, maxdict=6, maxstring=120, maxother=240)


def format_value(value: object) -> str:
    # Shows 1.5, and not np.float64(1.5).
    with np.printoptions(legacy="1.25"):
        return _REPR.repr(value)


class TestAbortedError(BaseException):
    """The test has failed whatever it asserts. Not an Exception, which a test may expect."""


@dataclass
class CallLog:
    """What the current test did with the submission."""

    is_used: bool = False
    has_read_variable: bool = False
    is_visible: bool = False
    calls: list[str] = field(default_factory=list)
    last_result: Any = None
    # Why the test was aborted, and why the student may not be the cause of its failure.
    abort_reason: str = ""
    doubt: str = ""


@dataclass
class TestContext:
    """The state that both notebooks' connections share."""

    # Sends a message to the grader's process, and returns its reply.
    send: Callable[[dict[str, Any]], dict[str, Any]]
    test_modules: set[str] = field(default_factory=set)
    log: CallLog = field(default_factory=CallLog)
    # The latest call of the submission: its name, its arguments, and their pickle.
    last_call: tuple[str, list[Any], bytes] = ("", [], b"")

    def abort_test(self, reason: str, *, is_doubtful: bool = False) -> NoReturn:
        self.log.abort_reason = self.log.abort_reason or reason
        if is_doubtful:
            self.log.doubt = reason
        raise TestAbortedError(reason)


class NotebookConnection:
    """Applies operations in the kernel of `target`, "submission" or "reference"."""

    def __init__(self, target: str, context: TestContext) -> None:
        self._target, self._context = target, context
        self.variables = RemoteObject(self, 0, target)
        self._handles: dict[int, RemoteObject] = {0: self.variables}
        self._exception_classes: dict[int, type[Exception]] = {}

    def apply(self, operation: str, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Apply `operation`, whose first operand is a `RemoteObject` that reports call `name`."""
        context, log = self._context, self._context.log
        tracked = list_tracked_objects([*args[1:], *kwargs.values()], context.test_modules)
        payload = self._pickle((args[1:], kwargs, tracked))
        operands = [*args[1:], *kwargs.values()]
        is_repeated = False
        if self._target == "submission":
            log.is_used = True
            if operation == "call":
                context.last_call = name, operands, payload
                if log.is_visible:
                    log.calls = [*log.calls[-2:], _format_call(name, args[1:], kwargs)]
        elif operation == "call" and self._is_same_call(name, operands):
            # The reference gets the arguments as they were before student code could change them.
            payload, is_repeated = context.last_call[2], True
        self._require_own_handle(args[0])
        response = self._send(operation, args[0]._handle_id, payload)
        decoder = Decoder(self._resolve_handle, [t for t, _ in tracked], self._exception_classes)
        try:
            for index, state in [] if is_repeated else response["changes"]:
                apply_state(tracked[index], decoder.decode(state))
            is_error = "error" in response
            value = _build_error(decoder, *response["error"]) if is_error else None
            value = value if is_error else decoder.decode(response["value"])
        except Exception:
            context.abort_test(f"The result of `{name}` could not be read.", is_doubtful=True)
        return self._deliver(operation, value, is_error=is_error)

    def _deliver(self, operation: str, value: Any, *, is_error: bool) -> Any:
        log = self._context.log
        if self._target == "reference":
            if is_error:
                value.is_from_reference = True
        elif operation == "call" or not isinstance(value, RemoteObject):
            log.last_result = value
        if operation == "getattr" and not is_error and not isinstance(value, RemoteObject):
            log.has_read_variable = True
        if is_error:
            raise value
        return value

    def _is_same_call(self, name: str, operands: list[Any]) -> bool:
        last_name, last_operands, _ = self._context.last_call
        if name != last_name or len(operands) != len(last_operands):
            return False
        pairs = zip(operands, last_operands, strict=True)
        return all(
            a is b or (type(a) in (int, float, str) and type(b) is type(a) and a == b)
            for a, b in pairs
        )

    def _send(self, operation: str, handle_id: int, payload: bytes) -> dict[str, Any]:
        request = {
            "operation": operation,
            "handle_id": handle_id,
            "payload": base64.b64encode(payload).decode(),
        }
        reply = self._context.send({"target": self._target, "request": request})
        if reply.get("is_restarted"):
            self._handles, self._exception_classes = {0: self.variables}, {}
        if "failure" in reply:
            self._context.abort_test(reply["failure"], is_doubtful=reply.get("is_doubtful", False))
        response: dict[str, Any] = reply["response"]
        if "unsupported" in response:
            reason = f"An argument could not be passed: {response['unsupported']!s:.200}"
            self._context.abort_test(reason, is_doubtful=True)
        return response

    def _pickle(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        pickler = cloudpickle.Pickler(buffer)
        pickler.persistent_id = lambda item: (
            self._require_own_handle(item) if type(item) is RemoteObject else None
        )
        try:
            pickler.dump(value)
        except Exception as error:
            reason = f"An argument could not be passed: {error!r:.200}"
            self._context.abort_test(reason, is_doubtful=True)
        return buffer.getvalue()

    def _require_own_handle(self, remote: RemoteObject) -> int:
        if self._handles.get(remote._handle_id) is not remote:
            reason = f"{remote!r} belongs to another notebook, or to a kernel that has ended."
            self._context.abort_test(reason, is_doubtful=True)
        return remote._handle_id

    def _resolve_handle(self, handle_id: int, class_name: str) -> RemoteObject:
        if handle_id not in self._handles:
            self._handles[handle_id] = RemoteObject(self, handle_id, class_name)
        return self._handles[handle_id]


def _format_call(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    keywords = (f"{key}={format_value(value)}" for key, value in kwargs.items())
    return f"{name}({', '.join([*map(format_value, args), *keywords])})"


def _build_error(decoder: Decoder, encoded_class: Any, message: str) -> Exception:
    cls = decoder.decode(encoded_class)
    if not issubclass(cls, Exception):
        raise TypeError(f"{cls} is not a subclass of Exception")
    # Some constructors need further arguments.
    error: Exception = cls.__new__(cls)
    error.args = (str(message),)
    return error


class RemoteObject:
    """A handle of an object in the sandbox. It compares equal only to itself."""

    _connection: NotebookConnection
    _handle_id: int
    _class_name: str
    # The attribute through which it was last read.
    _name: str

    def __init__(self, connection: NotebookConnection, handle_id: int, class_name: str) -> None:
        vars(self).update(
            _connection=connection, _handle_id=handle_id, _class_name=class_name, _name=class_name
        )

    def __repr__(self) -> str:
        return f"<{self._class_name} object>"

    def __getattr__(self, name: str) -> Any:
        # Libraries probe for protocols such as `__array__` and `_fields`.
        if name.startswith("__") or name in ("_fields", "_pytestfixturefunction"):
            raise AttributeError(name)
        value = self._connection.apply("getattr", name, self, name)
        if type(value) is RemoteObject:
            vars(value)["_name"] = name
        return value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._connection.apply("call", self._name, self, *args, **kwargs)

    def _apply(self, operation: str, *args: Any) -> Any:
        return self._connection.apply(operation, self._name, self, *args)

    def __setattr__(self, name: str, value: Any) -> None:
        self._apply("setattr", name, value)

    def __getitem__(self, key: Any) -> Any:
        return self._apply("getitem", key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._apply("setitem", key, value)

    def __len__(self) -> Any:
        return self._apply("len")

    def __bool__(self) -> Any:
        return self._apply("bool")

    def __iter__(self) -> Any:
        return self._apply("iter")

    def __next__(self) -> Any:
        return self._apply("next")

    def __instancecheck__(self, instance: object) -> Any:
        return self._apply("instancecheck", instance)
