"""Validated reads and atomic writes of stored files."""

import os
import secrets
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from grader.models.errors import GraderError
from grader.models.record import Record


def read_record[T: Record](record_type: type[T], path: Path) -> T:
    """Parse the JSON file at `path`. Raise GraderError if it is not a valid `record_type`."""
    try:
        return record_type.model_validate_json(path.read_bytes())
    except ValueError:
        raise GraderError(f"{path} is damaged or from a newer release.") from None


def read_executed_notebook(path: Path) -> NotebookNode:
    notebook: NotebookNode = nbformat.v4.reads(path.read_text("utf-8"))
    return notebook


def write_file_atomically(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content`. Neither a reader nor a crash observes a partial file."""
    data = content.encode(errors="replace") if isinstance(content, str) else content
    if path.is_file() and path.stat().st_size == len(data) and path.read_bytes() == data:
        return
    temporary_path = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        with temporary_path.open("wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
