"""The edits that staff made to a copy of a submission, stored apart to survive a regrade."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from grader.models.record import Record
from grader.storage.files import read_record, write_file_atomically

_PATCHES_FILE = "patches.json"

type _Source = Annotated[str, Field(max_length=500_000)]


class Patch(Record):
    # The digest of the submission that was edited.
    work: str
    # The notebook or script to grade, as `Submission.path`.
    file: str
    # The new source of each edited code cell, by its number.
    cells: dict[int, _Source] = {}
    # The digest of each edited cell before the edit, since the rubric can renumber cells.
    originals: dict[int, str] = {}
    # The content of the assignment's adapter file, if staff wrote one.
    adapter: _Source = ""
    deduction: float = Field(0, ge=0)
    comment: str = Field("", max_length=10_000)


class _PatchEntry(Record):
    at: datetime
    # None records the removal of a patch.
    patch: Patch | None


class _PatchHistory(Record):
    """The format of patches.json. The last entry applies."""

    format: Literal[1] = 1
    history: list[_PatchEntry] = []


def _read_history(student_directory: Path) -> list[_PatchEntry]:
    path = student_directory / _PATCHES_FILE
    return read_record(_PatchHistory, path).history if path.exists() else []


def load_patch(student_directory: Path) -> Patch | None:
    """Return the current patch. Raise GraderError if the file is damaged."""
    history = _read_history(student_directory)
    return history[-1].patch if history else None


def save_patch(student_directory: Path, patch: Patch | None) -> None:
    entry = _PatchEntry(at=datetime.now(UTC).replace(microsecond=0), patch=patch)
    history = _PatchHistory(history=[*_read_history(student_directory), entry])
    write_file_atomically(student_directory / _PATCHES_FILE, history.model_dump_json(indent=1))
