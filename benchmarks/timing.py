"""Measure the `grader` command in a subprocess, and print Markdown table rows."""

import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Measurement:
    seconds: float
    # Peak resident memory of the grader process, excluding its kernels.
    peak_memory_mb: float


def measure_command(*arguments, cwd=None):
    """Run `grader` with `arguments`, and return its wall-clock time and peak memory."""
    start_time, peak_bytes = time.perf_counter(), 0
    command = [sys.executable, "-m", "grader", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd=cwd) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                peak_bytes = max(peak_bytes, psutil.Process(process.pid).memory_info().rss)
            time.sleep(0.05)
    if process.returncode > 1:
        raise SystemExit(f"Command {command} exited with code {process.returncode}")
    return Measurement(time.perf_counter() - start_time, peak_bytes / 2**20)


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
