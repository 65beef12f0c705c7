"""The digit that reuses each earlier comment. It is stored, so that it does not renumber."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import filelock

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.storage.files import read_record, write_file_atomically

_DIGITS = range(1, 10)


class _CommentShortcuts(Record):
    """The format of .comment-shortcuts.json."""

    format: Literal[1] = 1
    # By mark key and comment.
    digits: dict[str, dict[str, int]] = {}


def assign_comment_shortcuts(
    output_directory: Path, comments: dict[str, list[str]]
) -> dict[str, dict[str, int]]:
    """Return digits by mark key and comment. A digit is freed once no student has its comment."""
    path, stored, digits = output_directory / ".comment-shortcuts.json", _CommentShortcuts(), {}
    with filelock.FileLock(output_directory / ".comment-shortcuts.lock"):
        with suppress(FileNotFoundError, GraderError):
            stored = read_record(_CommentShortcuts, path)
        for key, texts in comments.items():
            kept = {text: n for text, n in stored.digits.get(key, {}).items() if text in texts}
            free_digits = [digit for digit in _DIGITS if digit not in kept.values()]
            new_texts = [text for text in texts if text not in kept]
            digits[key] = kept | dict(zip(new_texts, free_digits, strict=False))
        write_file_atomically(path, _CommentShortcuts(digits=digits).model_dump_json())
    return digits
