"""Start the runtime's processes, and send requests to a fork server."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from grader.sandbox.environment import build_kernel_environment


def spawn_module(
    log: IO[bytes], *arguments: str, fds: tuple[int, ...] = ()
) -> subprocess.Popen[bytes]:
    """Run `python -m` with `arguments` in the kernels' environment, writing its output to `log`."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", *arguments],
        env=build_kernel_environment(),
        cwd=Path(tempfile.gettempdir()).anchor,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=fds,
        start_new_session=True,
    )


class ForkServerClient:
    """Starts a fork server, which imports the common modules and then waits for `configure`."""

    def __init__(self) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._socket, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with server_socket:
            fd = server_socket.fileno()
            self.process = spawn_module(self.log, "grader.sandbox.entry_point", str(fd), fds=(fd,))

    def configure(self, libraries: frozenset[str], directory: Path) -> None:
        """Send the libraries to preload, and the directory to remove if the grader dies."""
        # If the server has exited, the next request reports it.
        with suppress(OSError):
            self._socket.send(json.dumps([sorted(libraries), str(directory)]).encode())

    def send_request(self, request: bytes, fds: list[int]) -> int:
        with self._lock:
            socket.send_fds(self._socket, [request], fds)
            return int(self._socket.recv(64))

    def close(self) -> None:
        """Kill the server and its kernels."""
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        with self._lock:
            self._socket.close()
        self.log.close()


_unconfigured_servers: list[ForkServerClient] = []


@contextmanager
def prestart_fork_server() -> Iterator[None]:
    """Start the next fork server now, so that its imports overlap with the caller's."""
    if sys.platform == "linux":
        _unconfigured_servers.append(ForkServerClient())
    try:
        yield
    finally:
        while _unconfigured_servers:
            _unconfigured_servers.pop().close()


def acquire_fork_server() -> ForkServerClient:
    """Return the server that `prestart_fork_server` started, or else a new one."""
    with suppress(IndexError):
        return _unconfigured_servers.pop()
    return ForkServerClient()
