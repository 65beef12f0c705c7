"""Find the student's frames on the stack, and read their scopes."""

import sys
from functools import cache
from types import FrameType
from typing import Any

from grader.runtime.student_code import is_student_file

_is_student_path = cache(is_student_file)


def list_student_frames() -> list[tuple[FrameType, int]]:
    """Return the student's frames and instruction offsets, out to the first top-level frame."""
    frames = []
    # Frames 1 and 2 are the grader's: a method, and the hook or method that called it.
    frame: FrameType | None = sys._getframe(2).f_back
    while frame:
        code = frame.f_code
        if _is_student_path(code.co_filename):
            frames.append((frame, frame.f_lasti))
            if code.co_name == "<module>":
                break
        frame = frame.f_back
    return frames


def copy_locals(frame: FrameType) -> dict[str, Any] | None:
    # Without `items`, each name would be looked up by a linear search.
    return None if _is_top_level(frame) else dict(frame.f_locals.items())


def _is_top_level(frame: FrameType) -> bool:
    return frame.f_code.co_name == "<module>"


def is_same_scope(first: FrameType, second: FrameType) -> bool:
    # IPython runs each top-level statement in a frame of its own.
    both_top_level = _is_top_level(first) and _is_top_level(second)
    return first is second or (both_top_level and first.f_globals is second.f_globals)
