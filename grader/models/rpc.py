"""The transport between the grader and the sandbox: size-limited, newline-delimited JSON."""

import json
import socket
from dataclasses import dataclass
from typing import Any

MAX_MESSAGE_BYTES = 32 * 2**20


class JsonConnection:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, message: object) -> None:
        self.socket.sendall(json.dumps(message).encode() + b"\n")

    def receive(self) -> Any:
        """Raise EOFError if the peer has disconnected, and ValueError if it sent invalid JSON."""
        data = self._reader.readline(MAX_MESSAGE_BYTES)
        if not data:
            raise EOFError
        try:
            return json.loads(data)
        except RecursionError:
            raise ValueError("the message is nested too deeply") from None

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


@dataclass(frozen=True, kw_only=True)
class KernelConfig:
    """The configuration that the runtime receives before it confines itself."""

    scratch_directory: str
    working_directory: str
    file_name: str
    socket_directory: str
    library_directories: list[str]
    key: str
    seed: int
    keeps_notebook_seeds: bool
    budget_steps: int
    max_budget_steps: int
    fast_keras: bool
    memory_mb: int
    file_mb: int
    # The fields of `SandboxBackend`.
    backend: dict[str, Any]
    reports_progress: bool
    landlock_abi: int | None
    provided: dict[str, str]
    probe: str
    probe_settings: dict[str, Any]


# A file in the scratch directory, whose size is the number of training steps so far, in hundreds.
PROGRESS_FILE = "progress"


def get_provided_module_name(name: str) -> str:
    """Return the `sys.modules` key of the single instrumented copy of a provided module."""
    return f"provided_{name}"
