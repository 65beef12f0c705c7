"""Serve the evaluator's requests, once the notebook's cells have run."""

import os
import signal
import time
import traceback
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from grader.models.object_requests import ApplyOperation
from grader.models.record import Record
from grader.models.requests import INVALID_RESPONSE, GetRunRecord
from grader.models.rpc import JsonConnection
from grader.runtime.object_server import ObjectServer
from grader.runtime.probe import Probe

_TIMER_INTERVAL_SECONDS = 0.2
_MAX_ERROR_LENGTH = 1000


class RequestTimeoutInterrupt(BaseException):
    """A request used more CPU time than its timeout allows, or blocked."""


class _RequestTimer:
    """Measures CPU time, so that a busy machine cannot make an agent look slow."""

    def __init__(self) -> None:
        self._timeout_seconds = self._wall_start = self._cpu_start = 0.0
        if hasattr(signal, "SIGALRM"):
            signal.signal(signal.SIGALRM, self._check_timeout)

    def start(self, timeout_seconds: float) -> None:
        self._timeout_seconds = timeout_seconds
        self._wall_start, self._cpu_start = time.monotonic(), time.process_time()
        self.set_interval(_TIMER_INTERVAL_SECONDS)

    def set_interval(self, seconds: float) -> None:
        # Windows has no interval timer, so there the resource monitor stops an agent that hangs.
        if hasattr(signal, "setitimer"):
            signal.setitimer(signal.ITIMER_REAL, seconds, seconds)

    def _check_timeout(self, *_: object) -> None:
        timeout = self._timeout_seconds
        wall_time = time.monotonic() - self._wall_start
        cpu_time = time.process_time() - self._cpu_start
        is_blocked = wall_time > 2 * timeout and cpu_time < wall_time / 200
        if cpu_time > timeout or is_blocked:
            raise RequestTimeoutInterrupt(f"it did not answer within {timeout:g} seconds")


@dataclass(frozen=True)
class _Server:
    connection: JsonConnection
    probe: Probe
    cell_errors: list[dict[str, Any]]
    object_server: ObjectServer

    def handle_request(self, request: dict[str, Any], timer: _RequestTimer) -> Any:
        if request["method"] == GetRunRecord.method_name:
            return {"training": self.probe.recorder.summarize(), "errors": self.cell_errors}
        is_operation = request["method"] == ApplyOperation.method_name
        handler = self.object_server if is_operation else self.probe
        timer.start(request["timeout_seconds"])
        try:
            result = getattr(handler, request["method"])(**request["params"])
        finally:
            timer.set_interval(0)
        return result.model_dump() if isinstance(result, Record) else result


# A module variable, because the evaluator starts `serve` by executing a statement in the kernel.
_server: _Server


def connect(connection: JsonConnection, probe: Probe, cell_errors: list[dict[str, Any]]) -> None:
    """Prepare `serve`, before the first cell runs.

    Args:
        connection: The connection to the evaluator.
        probe: The object whose methods handle the requests.
        cell_errors: The list to which cell errors are appended as the notebook runs.
    """
    global _server
    _server = _Server(connection, probe, cell_errors, ObjectServer(probe.namespace, probe.recorder))


def serve() -> None:
    """Handle requests until the evaluator closes the connection."""
    connection, timer = _server.connection, _RequestTimer()
    # What an agent prints during evaluation could reveal a hidden episode.
    with Path(os.devnull).open("w") as null, redirect_stdout(null), redirect_stderr(null):
        while True:
            request = connection.receive()
            try:
                result = _server.handle_request(request, timer)
                connection.send({"id": request["id"], "result": result})
            except BaseException as error:
                timed_out = isinstance(error, RequestTimeoutInterrupt)
                message = _format_error(error)[:_MAX_ERROR_LENGTH]
                connection.send({"id": request["id"], "error": message, "timed_out": timed_out})


def _format_error(error: BaseException) -> str:
    if isinstance(error, RequestTimeoutInterrupt):
        return str(error)
    if isinstance(error, ValidationError):
        return INVALID_RESPONSE
    return "".join(traceback.format_exception_only(error)).strip()
