"""Start kernels: from fork servers on Linux, and as new processes elsewhere."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

import psutil

from grader.models.errors import GraderError
from grader.models.rpc import JsonConnection
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.directories import remove_directory
from grader.sandbox.processes import ForkServerClient, acquire_fork_server, spawn_module

_INTERRUPTED_MESSAGE = "Grading was interrupted."


def open_launcher(backend: SandboxBackend | None = None) -> Launcher:
    """Create the launcher for this platform.

    Args:
        backend: How kernels are confined. Defaults to `SandboxBackend.select()`.

    Returns:
        The launcher, to be used as a context manager.

    Raises:
        SandboxUnavailableError: `backend` is None, and this machine has no sandbox.
    """
    launcher_class = ForkingLauncher if sys.platform == "linux" else SpawningLauncher
    return launcher_class(backend or SandboxBackend.select())


class Launcher(ABC):
    """Starts and reaps kernels. Thread-safe. Closing it kills all kernels."""

    def __init__(self, backend: SandboxBackend) -> None:
        self.backend = backend
        self.closed = self.broken = False
        # Contains every run's directory, so that the fork server can clean up if the grader dies.
        self.directory = Path(tempfile.mkdtemp(prefix="grader-")).resolve()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.closed = True
        self._kill_processes()
        remove_directory(self.directory)

    @abstractmethod
    def start_kernel(self, libraries: frozenset[str]) -> tuple[int, JsonConnection]:
        """Start a kernel that has imported `libraries`, which are keys of `LIBRARIES`.

        Returns:
            Its pid, and the connection on which it awaits its `KernelConfig`.
        """

    @abstractmethod
    def reap_kernel(self, pid: int) -> int:
        """Kill a kernel if it is still running, and return its exit code."""

    @abstractmethod
    def _kill_processes(self) -> None: ...

    def _record_failure(self, log: IO[bytes]) -> GraderError:
        """Mark the launcher as broken, and return the error to raise."""
        if self.closed:
            return GraderError(_INTERRUPTED_MESSAGE)
        self.broken = True
        log.seek(0)
        log_tail = log.read().decode(errors="replace").strip()[-1500:]
        return GraderError(
            "The process that starts kernels has exited. "
            f"Check free memory and the installation, then grade again.\n{log_tail}".strip()
        )


class ForkingLauncher(Launcher):
    """Starts one fork server for each set of libraries, when a kernel first needs it."""

    def __init__(self, backend: SandboxBackend) -> None:
        super().__init__(backend)
        self._servers: dict[frozenset[str], ForkServerClient] = {}
        self._servers_by_pid: dict[int, ForkServerClient] = {}
        self._start_lock = threading.Lock()

    def start_kernel(self, libraries: frozenset[str]) -> tuple[int, JsonConnection]:
        with self._start_lock:
            if self.closed:
                raise GraderError(_INTERRUPTED_MESSAGE)
            if (server := self._servers.get(libraries)) is None:
                server = self._servers[libraries] = acquire_fork_server()
                server.configure(libraries, self.directory)
        grader_socket, kernel_socket = socket.socketpair()
        with grader_socket, kernel_socket:
            pid = self._send_request(server, b"fork", [kernel_socket.fileno()])
            self._servers_by_pid[pid] = server
            return pid, JsonConnection(grader_socket.dup())

    def reap_kernel(self, pid: int) -> int:
        server = self._servers_by_pid.pop(pid)
        if server.process.poll() is None:
            os.kill(pid, signal.SIGKILL)
        return self._send_request(server, str(pid).encode(), [])

    def _kill_processes(self) -> None:
        with self._start_lock:
            for server in self._servers.values():
                server.close()

    def _send_request(self, server: ForkServerClient, request: bytes, fds: list[int]) -> int:
        try:
            return server.send_request(request, fds)
        except OSError, ValueError:
            raise self._record_failure(server.log) from None


class SpawningLauncher(Launcher):
    """Uses only what macOS and Windows provide. It supports only the unconfined backend."""

    def __init__(self, backend: SandboxBackend) -> None:
        super().__init__(backend)
        self._kernels: dict[int, subprocess.Popen[bytes]] = {}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115

    def start_kernel(self, libraries: frozenset[str]) -> tuple[int, JsonConnection]:
        token_path = self.directory / secrets.token_hex(4)
        token_path.write_text(token := secrets.token_hex(16))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = str(listener.getsockname()[1])
            arguments = (port, str(token_path), *libraries)
            process = spawn_module(self._log, "grader.runtime.spawned_kernel", *arguments)
            self._kernels[process.pid] = process
            listener.settimeout(1)
            while process.poll() is None:
                with suppress(OSError, EOFError, ValueError, TypeError):
                    connection = JsonConnection(listener.accept()[0])
                    received_token, pid = connection.receive()
                    if received_token == token:
                        # On Windows, a virtual environment's python.exe spawns the interpreter.
                        self._kernels[pid] = self._kernels.pop(process.pid)
                        return pid, connection
        raise self._record_failure(self._log)

    def reap_kernel(self, pid: int) -> int:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()
        return self._kernels.pop(pid).wait()

    def _kill_processes(self) -> None:
        for pid in list(self._kernels):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()
        self._log.close()
