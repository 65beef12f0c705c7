"""Turn a new process into a confined, seeded and instrumented IPython kernel."""

import importlib
import linecache
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

import grader
from grader.models.rpc import PROGRESS_FILE, JsonConnection, KernelConfig, get_provided_module_name
from grader.runtime import (
    frameworks,
    interrupts,
    loop_guards,
    network_diagnosis,
    output_limits,
    rpc_server,
    seeding,
    student_code,
    torch_acceleration,
    virtual_clock,
)
from grader.runtime.cell_errors import CellErrorTracker
from grader.runtime.compat import file_access, notebook_imports
from grader.runtime.compat.path_resolver import PathResolver
from grader.runtime.interaction_stubs import InteractionStubs
from grader.runtime.kernel_app import create_kernel_app
from grader.runtime.patching import patch_method
from grader.runtime.process_setup import prepare_process
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.shell_stubs import ShellStubs

_ADDRESS_FIELDS = ("transport", "ip", "shell_port", "iopub_port")


def run_kernel(
    connection: JsonConnection, transport: str, confine: Callable[[KernelConfig], None]
) -> NoReturn:
    """Run a kernel until its process is killed.

    Args:
        connection: Delivers the `KernelConfig`, and receives "ready" with the kernel's address, or
            "unconfined" or "failed" with the error. It then carries the evaluator's requests.
        transport: The ZeroMQ transport, "ipc" or "tcp".
        confine: Applies the sandbox to this process.
    """
    try:
        config = KernelConfig(**connection.receive())
        # A probe is in its assignment's package, which is unreadable after confinement.
        probe_class = importlib.import_module(config.probe).Probe
        prepare_process(config)
        try:
            confine(config)
        except (OSError, RuntimeError, ImportError) as error:
            connection.send({"unconfined": str(error)})
        else:
            _start_kernel(connection, transport, config, probe_class)
    except BaseException:
        with suppress(OSError):
            connection.send({"failed": traceback.format_exc()})
    finally:
        os._exit(1)


def _start_kernel(
    connection: JsonConnection, transport: str, config: KernelConfig, probe_class: Any
) -> None:
    recorder = TrainingRecorder(config.budget_steps, config.max_budget_steps)
    grader._being_graded = True
    if config.fast_keras:
        torch_acceleration.install()
    network_diagnosis.install(recorder)
    # Before the fast path, which then bypasses these hooks and reports its own updates.
    frameworks.register_import_hook(lambda adapter: adapter.install_update_hooks(recorder))
    if config.fast_keras and "keras" in sys.modules:
        from grader.runtime import acceleration

        acceleration.install(recorder)
    app = create_kernel_app(config, transport)
    shell = app.shell
    # For `agent_transfer`, which is called from a cell.
    shell.training_recorder = recorder
    student_code.install(shell, config.scratch_directory)
    notebook_imports.install(shell)
    if os.name == "posix":
        directories = (config.scratch_directory, config.working_directory)
        file_access.install(shell, PathResolver(*directories, config.library_directories))
    loop_guards.install(recorder)
    virtual_clock.install()
    tracker = CellErrorTracker(
        shell, recorder, ShellStubs(shell), InteractionStubs(shell, recorder)
    )
    output_limits.install(shell)
    interrupts.install(shell.kernel)
    provided = {name: _load_module(name, source) for name, source in config.provided.items()}
    probe = probe_class(config.probe_settings, provided, shell.user_ns, recorder)
    rpc_server.connect(connection, probe, tracker.errors)
    sys.argv = [config.file_name]
    shell.user_ns["__file__"] = str(Path(config.working_directory, config.file_name))
    seeding.install(config.seed, keeps_notebook_seeds=config.keeps_notebook_seeds)
    if config.reports_progress:
        threading.Thread(target=_report_progress, args=(config, recorder), daemon=True).start()

    @patch_method(app.kernel, "start")
    def start_and_report_ready(original: Any) -> None:
        # Any earlier, and a request could arrive while two threads are using its socket.
        original()
        connection.send({"ready": {name: getattr(app, name) for name in _ADDRESS_FIELDS}})

    app.start()


def _report_progress(config: KernelConfig, recorder: TrainingRecorder) -> None:
    with Path(config.scratch_directory, PROGRESS_FILE).open("wb") as file:
        while not threading.Event().wait(0.2):
            file.truncate(recorder.step_count // 100)


def _load_module(name: str, source: str) -> ModuleType:
    module = ModuleType(get_provided_module_name(name))
    sys.modules[module.__name__] = module
    path = f"<provided {name}.py>"
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    exec(compile(source, path, "exec"), vars(module))
    return module
