"""Truncate output before it is sent, and limit the figures and flushes of a cell.

This is an optimisation, not a security limit: the trusted side limits whatever it receives.
"""

import re
import sys
from contextlib import nullcontext
from typing import Any

from ipykernel.iostream import OutStream
from IPython.display import display
from jupyter_client.session import Session

from grader.models.text import truncate_middle
from grader.runtime.frame_buffer import FrameBuffer
from grader.runtime.patching import patch_method
from grader.runtime.student_code import is_student_file

_MAX_TEXT_LENGTH = 50_000
_MAX_DISPLAY_LENGTH = 2_000_000
_MAX_FIGURES_PER_CELL = 20
_MAX_FLUSHES_PER_CELL = 100
# A traceback goes to the student, who needs neither wrapper frames nor the host's paths.
_GRADER_FRAME_PATTERN = re.compile(r"\s*File .*/grader/(runtime|assignments)/")
_HOST_PATH_PATTERN = re.compile(
    r"(?<=[\s\"'(])/[^\n\"']{0,200}?/(python3[.\d]*(/\w+-packages)?|run/work|ipykernel_\d+|grader/runtime)/"
)


def _truncate_content(content: dict[str, Any]) -> dict[str, Any]:
    content = dict(content)
    for key in ("text", "evalue"):
        if isinstance(content.get(key), str):
            content[key] = truncate_middle(content[key], _MAX_TEXT_LENGTH)
    if isinstance(content.get("evalue"), str):
        content["evalue"] = _HOST_PATH_PATTERN.sub("", content["evalue"])
    if isinstance(content.get("traceback"), list):
        frames = [frame for frame in content["traceback"] if not _GRADER_FRAME_PATTERN.match(frame)]
        text = truncate_middle("\n".join(frames), _MAX_TEXT_LENGTH)
        content["traceback"] = [_HOST_PATH_PATTERN.sub("", text)]
    if len(str(content.get("data", ""))) > _MAX_DISPLAY_LENGTH:
        content["data"] = {"text/plain": "[an output too large to keep]"}
    return content


def install(shell: Any) -> None:
    """Apply the limits to the output of the IPython `shell`."""

    @patch_method(Session, "serialize")
    def serialize(original: Any, session: Any, message: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(message.get("content"), dict):
            message = {**message, "content": _truncate_content(message["content"])}
        return original(session, message, *args, **kwargs)

    # IPython would keep a copy of all printed text, for an output history that is never read.
    shell._tee = lambda channel: nullcontext()

    frame_buffer = FrameBuffer(shell)
    figure_class = getattr(sys.modules.get("matplotlib.figure"), "Figure", ())
    figure_count = flush_count = 0

    def reset_counts(_info: Any) -> None:
        nonlocal figure_count, flush_count
        figure_count = flush_count = 0

    shell.events.register("pre_run_cell", reset_counts)

    @patch_method(OutStream, "flush")
    def flush_within_limit(original: Any, stream: Any) -> None:
        # A flush waits until a message is sent. The kernel flushes five times a second anyway.
        nonlocal flush_count
        # Frame 1 is in `patching`.
        caller = sys._getframe(1).f_back
        if caller and is_student_file(caller.f_code.co_filename):
            flush_count += 1
            if flush_count > _MAX_FLUSHES_PER_CELL:
                return
        original(stream)

    @patch_method(shell.display_formatter, "format")
    def format_within_limit(original: Any, value: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal figure_count
        if isinstance(value, figure_class):
            if frame_buffer.is_active:
                frame_buffer.defer_call(lambda: display(value))
                return {}, {}
            figure_count += 1
            if figure_count > _MAX_FIGURES_PER_CELL:
                return {}, {}
        return original(value, *args, **kwargs)
