"""The request through which unit tests use a notebook's objects."""

from typing import Any

from grader.models.requests import Request


class ApplyOperation(Request[dict[str, Any]]):
    """Call, read or change an object. The RPC server handles this, not the probe.

    The response has `value` or `error`, and `changes` to the arguments, as `Encoder` writes them.
    """

    # A key of `object_server.OPERATIONS`.
    operation: str
    # The first operand.
    handle_id: int
    # The other operands, pickled by the trusted side, which itself never unpickles anything.
    payload: str
