"""Configure the IPython kernel application for the sandbox."""

import sys
from typing import Any

from ipykernel.iostream import IOPubThread
from ipykernel.kernelapp import IPKernelApp
from traitlets.config import Config

from grader.models.rpc import KernelConfig
from grader.runtime.patching import patch_method


class _SandboxKernelApp(IPKernelApp):
    def init_heartbeat(self) -> None:
        """Start no heartbeat thread: the grader monitors the process itself."""


def create_kernel_app(config: KernelConfig, transport: str) -> Any:
    """Return an initialised application that listens on `transport`, "ipc" or "tcp"."""

    @patch_method(IOPubThread, "__init__")
    def init_without_pipe(original: Any, *args: Any, **kwargs: Any) -> None:
        # The pipe is a TCP socket for child processes, and the sandbox allows neither.
        original(*args, **{**kwargs, "pipe": False})

    app: Any = _SandboxKernelApp.instance(
        config=Config(
            HistoryManager={"enabled": False},
            Session={"key": config.key.encode()},
            # Choosing a tip draws from the notebook's random stream, on most days of the year.
            InteractiveShell={"enable_tip": False, "colors": "nocolor", "xmode": "Plain"},
        ),
        transport=transport,
        ip=f"{config.socket_directory}/kernel" if transport == "ipc" else "127.0.0.1",
        connection_file=f"{config.scratch_directory}/home/kernel.json",
        capture_fd_output=False,
    )
    app.initialize([])
    # The backend does this on import, but the fork server imports it before a shell exists.
    if backend := sys.modules.get("matplotlib_inline.backend_inline"):
        backend.configure_inline_support(app.shell, "inline")
    return app
