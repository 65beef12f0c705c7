"""The fork server: imports a set of slow libraries once, then forks a kernel for each attempt.

It never runs student code or a TensorFlow operation, and receives no data about any submission
but that set, so every fork starts from the same clean state.
"""

import os
import socket
from collections.abc import Callable

from grader.models.rpc import JsonConnection, KernelConfig


def serve(control: socket.socket, confine_process: Callable[[KernelConfig], None]) -> None:
    """Serve requests until `control` is closed.

    Args:
        control: A request with a socket descriptor forks a kernel, and the response is its pid.
            A request with a pid waits for that kernel, and the response is its exit code.
        confine_process: Applies the sandbox to a forked process.
    """
    from grader.runtime import kernel

    while True:
        request, descriptors, _, _ = socket.recv_fds(control, 64, 1)
        if not request:
            return
        if not descriptors:
            response = os.waitstatus_to_exitcode(os.waitpid(int(request), 0)[1])
        elif (response := os.fork()) == 0:
            control.close()
            kernel.run_kernel(
                JsonConnection(socket.socket(fileno=descriptors[0])), "ipc", confine_process
            )
        else:
            os.close(descriptors[0])
        control.sendall(str(response).encode())
