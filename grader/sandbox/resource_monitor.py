"""Enforce a run's resource limits by polling its process."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from grader.models.limits import ResourceLimits
from grader.models.rpc import PROGRESS_FILE

_POLL_SECONDS = 0.2
_MAX_THREADS = 128
_MAX_FILES = 20_000
_MAX_INTERRUPTS = 3

# Receives the running cell, or 0 during evaluation, and the training steps so far.
ProgressCallback = Callable[[int, int], None]


@dataclass(frozen=True)
class LimitViolation:
    cell: int
    limit: str
    message: str


class ResourceMonitor(threading.Thread):
    """Interrupts a cell that times out, and kills a run that exceeds a memory or disk limit."""

    def __init__(
        self,
        pid: int,
        directory: Path,
        limits: ResourceLimits,
        on_progress: ProgressCallback | None,
    ) -> None:
        super().__init__(daemon=True)
        self.violations: list[LimitViolation] = []
        # The running cell's number, or 0 during evaluation.
        self.cell = 0
        self._process = psutil.Process(pid)
        self._directory = directory
        # Without Landlock, the kernel can also write next to its scratch directory.
        self._run_directory = directory.parent
        self._limits = limits
        self._cpu_deadline = limits.cpu_seconds
        self._idle_seconds, self._idle_polls = limits.idle_seconds, 0
        self._stop_event = threading.Event()
        self._on_progress = on_progress

    def reset_cpu_deadline(self, seconds: float | None = None) -> None:
        """Allow `seconds`, by default the full `cpu_seconds`, regardless of earlier usage."""
        self._cpu_deadline = self._get_cpu_seconds() + (seconds or self._limits.cpu_seconds)

    def set_idle_timeout(self, seconds: float) -> None:
        """Replace `idle_seconds`, counting from now."""
        self._idle_polls = 0
        self._idle_seconds = seconds

    def stop(self) -> None:
        self._stop_event.set()
        self.join()

    def run(self) -> None:
        # The process is gone only if the launcher was closed.
        with suppress(psutil.NoSuchProcess):
            self._poll_process()

    def _poll_process(self) -> None:
        limits = self._limits
        poll_count = 0
        last_busy_cpu = 0.0
        while not self._stop_event.wait(_POLL_SECONDS):
            status, cpu = self._process.status(), self._get_cpu_seconds()
            if status == psutil.STATUS_ZOMBIE:
                return
            poll_count += 1
            if self._on_progress:
                with suppress(OSError):
                    step_count = 100 * (self._directory / PROGRESS_FILE).stat().st_size
                    self._on_progress(self.cell, step_count)
            # A process that is only waiting for a core is "running", so load is not a hang.
            if status == psutil.STATUS_RUNNING or cpu - last_busy_cpu > limits.idle_seconds / 20:
                self._idle_polls, last_busy_cpu = 0, cpu
            else:
                self._idle_polls += 1

            if self._process.memory_info().rss > limits.memory_mb * 2**20:
                self._kill_kernel(
                    "memory_mb", f"it used more than {limits.memory_mb:,} MB of memory"
                )
            elif self._process.num_threads() > _MAX_THREADS:
                self._kill_kernel("threads", f"it started more than {_MAX_THREADS} threads")
            elif poll_count % 3 == 0 and self._exceeds_disk_limit():
                quota = f"{limits.disk_mb:,} MB or {_MAX_FILES:,} files"
                self._kill_kernel("disk_mb", f"it wrote more than {quota}")
            elif cpu > self._cpu_deadline:
                self._cpu_deadline = self._get_cpu_seconds() + max(5, limits.cpu_seconds / 10)
                self._interrupt_cell(
                    "cpu_seconds", f"it used over {limits.cpu_seconds:g} CPU seconds"
                )
            elif self._idle_polls * _POLL_SECONDS > self._idle_seconds:
                self._idle_polls = 0
                self._interrupt_cell(
                    "idle_seconds", f"it was idle for {self._idle_seconds:g} seconds"
                )

    def _get_cpu_seconds(self) -> float:
        times = self._process.cpu_times()
        return times.user + times.system

    def _exceeds_disk_limit(self) -> bool:
        total_bytes = 0
        try:
            for count, size in enumerate(self._iterate_file_sizes()):
                total_bytes += size
                if total_bytes > self._limits.disk_mb * 2**20 or count > _MAX_FILES:
                    return True
        except OSError, RecursionError:
            # A directory that is too deep or unreadable could have any size.
            return True
        return False

    def _iterate_file_sizes(self) -> Iterator[int]:
        def get_size(path: Path, *, only_deleted: bool = False) -> int:
            try:
                file_stat = path.stat()
            except OSError:
                return 0
            return 0 if only_deleted and file_stat.st_nlink else file_stat.st_size

        def raise_unless_deleted(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        for parent, directories, files in os.walk(
            self._run_directory, onerror=raise_unless_deleted
        ):
            yield from (get_size(Path(parent, name)) for name in (*directories, *files))
        # A file that was deleted while open still uses disk space.
        with suppress(OSError):
            for descriptor in Path(f"/proc/{self._process.pid}/fd").iterdir():
                yield get_size(descriptor, only_deleted=True)
            # So does one that is still mapped, whose size is unknown.
            maps = Path(f"/proc/{self._process.pid}/maps").read_text(errors="replace").splitlines()
            inodes = {
                line.split()[4]
                for line in maps
                if line.endswith("(deleted)") and str(self._run_directory) in line
            }
            yield len(inodes) * self._limits.file_mb * 2**20

    def _interrupt_cell(self, limit: str, message: str) -> None:
        was_ignored = any(violation.cell == self.cell for violation in self.violations)
        can_interrupt = self.cell > 0 and sys.platform != "win32"
        if was_ignored or not can_interrupt or len(self.violations) >= _MAX_INTERRUPTS:
            self._kill_kernel(limit, message)
        else:
            self.violations.append(LimitViolation(self.cell, limit, message))
            self._process.send_signal(signal.SIGINT)

    def _kill_kernel(self, limit: str, message: str) -> None:
        self.violations.append(LimitViolation(self.cell, limit, message))
        self._process.kill()
        self._stop_event.set()
