"""Deliver the resource monitor's interrupt only where it cannot break the kernel's output."""

import signal
import traceback
from types import FrameType
from typing import Any

from ipykernel import iostream

from grader.runtime.patching import patch_method

_RETRY_SECONDS = 0.001


def _raise_outside_output(_signal_number: int, frame: FrameType | None) -> None:
    """An exception inside a stream can leave its lock held, which blocks all later output."""
    if any(f.f_code.co_filename == iostream.__file__ for f, _ in traceback.walk_stack(frame)):
        signal.setitimer(signal.ITIMER_VIRTUAL, _RETRY_SECONDS)
    else:
        raise KeyboardInterrupt


def install(kernel: Any) -> None:
    """Replace the handler that the IPython `kernel` sets before each cell. Windows has no timer."""
    if not hasattr(signal, "setitimer"):
        return

    @patch_method(kernel, "pre_handler_hook")
    def set_handlers(original: Any) -> None:
        original()
        for signal_number in (signal.SIGINT, signal.SIGVTALRM):
            signal.signal(signal_number, _raise_outside_output)

    @patch_method(kernel, "post_handler_hook")
    def cancel_interrupt(original: Any) -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        original()
