"""Keep a fork server running between regrades, since its imports take longer than most fixes."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from grader.grading.config import GradingConfig
from grader.grading.executors.local import LocalExecutor, open_local_executor
from grader.models.errors import GraderError
from grader.models.libraries import complete_libraries, detect_libraries
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.launcher import Launcher
from grader.submissions.submission import Submission

# A fork server can hold most of a gigabyte.
_IDLE_TIMEOUT_SECONDS = 600


class WarmExecutor:
    """Lends one local executor to one thread at a time, and closes it once it is idle.

    When this process exits, each fork server removes its files and exits too.
    """

    def __init__(self) -> None:
        self._lock, self._exit_stack = threading.Lock(), ExitStack()
        self._executor: LocalExecutor | None = None
        self._idle_timer: threading.Timer | None = None
        self._preloaded: set[frozenset[str]] = set()

    def start_preloading(self, config: GradingConfig, submission: Submission) -> None:
        """Start the fork server that `submission` needs, in the background."""
        libraries = complete_libraries(detect_libraries([submission.all_code]))

        def preload_libraries() -> None:
            # A regrade meets the same error, and reports it.
            with suppress(GraderError, OSError), self.acquire_executor(config) as executor:
                _fork_kernel(executor.launcher, libraries)
                self._preloaded.add(libraries)

        threading.Thread(target=preload_libraries, daemon=True).start()

    @contextmanager
    def acquire_executor(self, config: GradingConfig) -> Iterator[LocalExecutor]:
        """Wait until the executor is free. Raise GraderError if there is no sandbox."""
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            if self._executor is None or not self._is_alive(self._executor.launcher):
                self._close_executor()
                opened = open_local_executor(config, SandboxBackend.select(), jobs=1)
                self._executor = self._exit_stack.enter_context(opened)
            try:
                yield self._executor
            finally:
                self._idle_timer = threading.Timer(_IDLE_TIMEOUT_SECONDS, self._close_if_idle)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def _is_alive(self, launcher: Launcher) -> bool:
        """A fork server that was killed while idle must not fail the next regrade."""
        with suppress(GraderError):
            for libraries in self._preloaded:
                _fork_kernel(launcher, libraries)
        return not launcher.broken

    def _close_if_idle(self) -> None:
        with self._lock:
            # Otherwise the executor was used while this timer waited for the lock.
            if threading.current_thread() is self._idle_timer:
                self._close_executor()

    def _close_executor(self) -> None:
        self._executor = None
        self._preloaded.clear()
        self._exit_stack.close()


def _fork_kernel(launcher: Launcher, libraries: frozenset[str]) -> None:
    """Start a kernel that runs nothing, and kill it."""
    pid, connection = launcher.start_kernel(libraries)
    with closing(connection):
        launcher.reap_kernel(pid)
