"""Make the notebook's `time.sleep` advance its clocks instead of blocking."""

import sys
import time
from typing import Any

from grader.runtime.patching import patch_method
from grader.runtime.student_code import is_student_file


def _is_called_by_student() -> bool:
    # Frame 1 is the wrapper, 2 is in `patching`, and 3 is the caller. Libraries keep real time,
    # since they may be waiting for a thread.
    return is_student_file(sys._getframe(3).f_code.co_filename)


def install() -> None:
    skipped_seconds = 0.0

    @patch_method(time, "sleep", per_step=True)
    def sleep(original: Any, seconds: float) -> None:
        nonlocal skipped_seconds
        if _is_called_by_student():
            skipped_seconds += seconds
            seconds = 0
        original(seconds)

    def read_clock(original: Any) -> Any:
        is_shifted = skipped_seconds and _is_called_by_student()
        return original() + skipped_seconds if is_shifted else original()

    for name in ("time", "monotonic", "perf_counter"):
        patch_method(time, name, per_step=True)(read_clock)
