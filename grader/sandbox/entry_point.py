"""The fork server's process: the runtime, with the confinement that each fork applies."""

import contextlib
import importlib
import json
import os
import socket
import sys
from pathlib import Path

import psutil

from grader.runtime import fork_server, preloading
from grader.sandbox.confinement import confine_process
from grader.sandbox.directories import remove_directory

if __name__ == "__main__":
    # Locating libseccomp spawns a subprocess, so do it once. Each fork reports a failed import.
    with contextlib.suppress(RuntimeError, OSError):
        importlib.import_module("grader.sandbox.seccomp")
    preloading.preload_common_modules()
    control = socket.socket(fileno=int(sys.argv[1]))
    if not (configuration := control.recv(2**16)):
        os._exit(0)
    libraries, directory = json.loads(configuration)
    preloading.preload_libraries(libraries)
    with contextlib.suppress(OSError):
        fork_server.serve(control, confine_process)
    # The grader exited without closing the launcher.
    for child in psutil.Process().children():
        child.kill()
    remove_directory(Path(directory))
    os._exit(0)
