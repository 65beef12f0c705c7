"""Run a kernel as a new process, on platforms without fork. It is never confined."""

import os
import socket
import sys
from pathlib import Path

from grader.models.rpc import JsonConnection
from grader.runtime import kernel, preloading

if __name__ == "__main__":
    port, token_path, *libraries = sys.argv[1:]
    preloading.preload_common_modules()
    preloading.preload_libraries(libraries)
    connection = JsonConnection(socket.create_connection(("127.0.0.1", int(port))))
    connection.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.send([Path(token_path).read_text(), os.getpid()])
    kernel.run_kernel(connection, "tcp", lambda _: None)
