"""Send only the last frame of a cell that animates its output with `clear_output`."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from grader.runtime.patching import patch_method

_MAX_SENT_FRAMES = 10
# A frame with more writes than this is ordinary output, which must not accumulate in memory.
_MAX_PENDING_CALLS = 2000
_MAX_PENDING_LENGTH = 1_000_000


class FrameBuffer:
    """Defers the output of the IPython `shell` once a cell has cleared it repeatedly.

    Attributes:
        is_active: Whether output is being deferred.
    """

    def __init__(self, shell: Any) -> None:
        self.is_active = False
        self._frame_count = self._pending_length = 0
        self._pending_calls: list[Callable[[], object]] = []
        self._is_clear_pending = False
        self._publisher = shell.display_pub
        self._streams = (sys.stdout, sys.stderr)
        patch_method(self._publisher, "clear_output", per_step=True)(self._clear_output)
        shell.events.register("post_run_cell", self._end_cell)
        # A traceback or a cell's value follows the last frame.
        for owner, name in ((shell, "_showtraceback"), (shell.displayhook, "start_displayhook")):
            patch_method(owner, name)(self._call_after_flush)

    def defer_call(self, call: Callable[[], object], length: int = 0) -> None:
        """Add `call`, which outputs `length` characters, to the current frame."""
        if self._is_clear_pending:
            self._discard_frame()
        self._pending_calls.append(call)
        self._pending_length += length
        is_full = len(self._pending_calls) > _MAX_PENDING_CALLS
        if is_full or self._pending_length > _MAX_PENDING_LENGTH:
            self._flush_frame()

    def _clear_output(self, original: Any, wait: bool = False) -> None:
        self._frame_count += 1
        if self.is_active and wait:
            self._is_clear_pending = True
        elif self.is_active:
            self._discard_frame()
        elif self._frame_count <= _MAX_SENT_FRAMES:
            original(wait)
        else:
            original(False)
            # Instance attributes shadow the methods, so output costs nothing extra when inactive.
            self.is_active = True
            self._publisher.publish = partial(self._defer_display, self._publisher.publish)
            for stream in self._streams:
                write = partial(self._defer_write, stream.write)
                vars(stream).update(write=write, flush=lambda: None)

    def _defer_write(self, write: Callable[[str], object], text: str) -> int:
        self.defer_call(partial(write, text), len(text))
        return len(text)

    def _defer_display(self, publish: Any, data: Any, *args: Any, **kwargs: Any) -> None:
        self.defer_call(partial(publish, data, *args, **kwargs), len(str(data)))

    def _discard_frame(self) -> None:
        self._pending_calls, self._pending_length, self._is_clear_pending = [], 0, False

    def _flush_frame(self) -> None:
        if not self.is_active:
            return
        self.is_active = False
        del self._publisher.publish
        for stream in self._streams:
            del stream.write, stream.flush
        calls = self._pending_calls
        self._discard_frame()
        for call in calls:
            call()

    def _call_after_flush(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        self._flush_frame()
        return original(*args, **kwargs)

    def _end_cell(self, _result: Any) -> None:
        self._flush_frame()
        self._frame_count = 0
