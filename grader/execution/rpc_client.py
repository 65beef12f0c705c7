"""The evaluator's end of the RPC connection to the sandbox. No response is trusted."""

import secrets
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from grader.models.requests import INVALID_RESPONSE, Request
from grader.models.rpc import JsonConnection
from grader.sandbox.resource_monitor import ResourceMonitor

_MAX_ERROR_LENGTH = 1000


class RpcError(Exception):
    """The request raised, timed out or returned an invalid response. The connection is usable."""


class AgentTimeoutError(RpcError):
    """The request exceeded its timeout."""


class ConnectionLostError(Exception):
    """The kernel died, or wrote a message that is not the reply to the pending request."""


_get_type_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class RpcClient:
    def __init__(self, connection: JsonConnection, resource_monitor: ResourceMonitor) -> None:
        self._connection = connection
        self.resource_monitor = resource_monitor

    def call[Response](
        self, request: Request[Response], *, timeout_seconds: float | None = None
    ) -> Response:
        """Send a request to the probe and wait for its response.

        Args:
            request: The probe method to call, and its arguments.
            timeout_seconds: The CPU time limit, if not the request's default.

        Returns:
            The response, validated against the request's response type.

        Raises:
            AgentTimeoutError: The probe method exceeded the timeout.
            RpcError: The probe method raised, or its response failed validation.
            ConnectionLostError: No reply to this request arrived.
        """
        # Unguessable, so that a reply cannot be written before its request was read.
        request_id = secrets.token_hex(8)
        message = {
            "id": request_id,
            "method": request.method_name,
            "params": vars(request),
            "timeout_seconds": timeout_seconds or request.timeout_seconds,
        }
        try:
            self._connection.send(message)
            reply = self._connection.receive()
        except OSError, EOFError:
            raise ConnectionLostError("the kernel ended") from None
        except ValueError:
            reply = None
        if not isinstance(reply, dict) or reply.get("id") != request_id:
            raise ConnectionLostError("the kernel sent something other than the expected reply")
        if "error" in reply:
            error_type = AgentTimeoutError if reply.get("timed_out") else RpcError
            raise error_type(str(reply["error"])[:_MAX_ERROR_LENGTH])
        adapter: TypeAdapter[Response] = _get_type_adapter(request.response_type)
        try:
            return adapter.validate_python(reply.get("result"))
        except ValueError:
            raise RpcError(INVALID_RESPONSE) from None
