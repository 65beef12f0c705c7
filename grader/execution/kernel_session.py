"""The lifetime of one kernel and its scratch directory."""

import secrets
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from grader.models.errors import GraderError, SandboxUnavailableError
from grader.models.libraries import LIBRARIES, complete_libraries
from grader.models.limits import ResourceLimits
from grader.models.rpc import JsonConnection, KernelConfig
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.directories import remove_directory, write_files
from grader.sandbox.environment import list_library_directories
from grader.sandbox.launcher import Launcher
from grader.sandbox.resource_monitor import ProgressCallback, ResourceMonitor
from grader.sandbox.users import reserve_user_id

_START_TIMEOUT_SECONDS = 300


class MissingLibraryError(Exception):
    """The kernel exited on importing `library`, which `RunConfig.libraries` must include."""

    def __init__(self, library: str) -> None:
        super().__init__(f"The kernel imported {library}, which was not preloaded.")
        self.library = library


@dataclass(frozen=True, kw_only=True)
class RunConfig:
    """Every input of a run, apart from the cells."""

    notebook_path: PurePosixPath = field(default=PurePosixPath("notebook.ipynb"))
    files: Mapping[PurePosixPath, bytes] = field(default_factory=dict)
    provided: dict[str, str] = field(default_factory=dict)
    probe: str = "grader.runtime.probe"
    probe_settings: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    # A run on this seed leaves the notebook's own seeds unchanged. Any other derives new ones.
    first_seed: int = 0
    budget_steps: int = 1
    # The limit to which the budget is extended while the agent improves.
    max_budget_steps: int = 0
    limits: ResourceLimits = field(default_factory=ResourceLimits)
    fast_keras: bool = True
    # The keys of `LIBRARIES` to preload.
    libraries: frozenset[str] = frozenset()
    # Caps the Landlock ABI, to emulate an older Linux kernel.
    landlock_abi: int | None = None
    on_progress: ProgressCallback | None = None


@dataclass
class KernelSession:
    pid: int
    config: KernelConfig
    connection: JsonConnection
    resource_monitor: ResourceMonitor
    # The kernel's address, in the format of a Jupyter connection file.
    connection_info: Any = None
    # Set when the session closes: the exit code, and whether the kernel had already exited.
    exit_code: int | None = None
    exited_early: bool = False


@contextmanager
def open_kernel_session(launcher: Launcher, config: RunConfig) -> Iterator[KernelSession]:
    """Start a monitored kernel. On exit, kill it and remove its directory.

    Args:
        launcher: Starts and confines the kernel.
        config: The files, seed and limits of the run.

    Yields:
        The session, once the kernel is listening.

    Raises:
        SandboxUnavailableError: The kernel could not confine itself.
        MissingLibraryError: The kernel needed another library. This replaces any other error.
        GraderError: The kernel did not start.
    """
    with ExitStack() as cleanup:
        backend = launcher.backend
        if backend.user_id is not None:
            # Released last, once the kernel and its files are gone.
            user_id = cleanup.enter_context(reserve_user_id(backend.user_id))
            backend = replace(backend, user_id=user_id)
        root = Path(tempfile.mkdtemp(prefix="", dir=launcher.directory))
        cleanup.callback(remove_directory, root)
        kernel_config = _prepare_run_directory(root, config, backend)
        libraries = complete_libraries(config.libraries)
        pid, connection = launcher.start_kernel(libraries)
        cleanup.callback(connection.close)
        scratch_directory = Path(kernel_config.scratch_directory)
        monitor = ResourceMonitor(pid, scratch_directory, config.limits, config.on_progress)
        session = KernelSession(pid, kernel_config, connection, monitor)
        cleanup.callback(_reap_kernel, launcher, session, libraries)
        session.connection_info = _configure_kernel(connection, kernel_config)
        monitor.reset_cpu_deadline()
        monitor.start()
        cleanup.callback(monitor.stop)
        yield session


def _reap_kernel(launcher: Launcher, session: KernelSession, libraries: frozenset[str]) -> None:
    # The connection closes as the process exits, before the process status changes.
    session.connection.socket.setblocking(False)
    try:
        session.exited_early = not session.connection.socket.recv(1)
    except OSError as error:
        session.exited_early = isinstance(error, ConnectionError)
    session.exit_code = launcher.reap_kernel(session.pid)
    for key, library in LIBRARIES.items():
        if session.exit_code == library.exit_code and key not in libraries:
            raise MissingLibraryError(key)


def _prepare_run_directory(root: Path, config: RunConfig, backend: SandboxBackend) -> KernelConfig:
    scratch_directory, socket_directory = root / "run", root / "sockets"
    working_directory = scratch_directory / "work" / config.notebook_path.parent
    working_directory.mkdir(parents=True)
    socket_directory.mkdir()
    write_files(scratch_directory / "work", config.files)
    return KernelConfig(
        scratch_directory=str(scratch_directory),
        working_directory=str(working_directory),
        file_name=config.notebook_path.name,
        socket_directory=str(socket_directory),
        library_directories=list(map(str, list_library_directories())),
        key=secrets.token_hex(16),
        seed=config.seed,
        keeps_notebook_seeds=config.seed == config.first_seed,
        budget_steps=config.budget_steps,
        max_budget_steps=config.max_budget_steps,
        fast_keras=config.fast_keras,
        memory_mb=config.limits.memory_mb,
        file_mb=config.limits.file_mb,
        backend=asdict(backend),
        reports_progress=config.on_progress is not None,
        landlock_abi=config.landlock_abi,
        provided=config.provided,
        probe=config.probe,
        probe_settings=config.probe_settings,
    )


def _configure_kernel(connection: JsonConnection, config: KernelConfig) -> dict[str, Any]:
    """Send `config`, and return the connection info once the kernel is ready."""
    connection.socket.settimeout(_START_TIMEOUT_SECONDS)
    try:
        connection.send(asdict(config))
        reply = connection.receive()
    except OSError, EOFError:
        reply = {"failed": "It exited or timed out without a reply; check free memory."}
    connection.socket.settimeout(None)
    if "unconfined" in reply:
        raise SandboxUnavailableError(reply["unconfined"])
    if "failed" in reply:
        raise GraderError(f"The kernel did not start.\n{reply['failed']}")
    return {**reply["ready"], "key": config.key}
