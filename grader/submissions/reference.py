"""Load the reference solution, which is kept beside the rubric."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from grader.models.errors import GraderError
from grader.models.notebook import Notebook
from grader.submissions.file_entries import (
    FileEntry,
    UnreadableFileError,
    create_file_entry,
    decode_text,
    walk_directory,
)
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.setting_markers import apply_settings, apply_settings_to_notebook
from grader.submissions.submission import Submission

REFERENCE_DIRECTORY = "reference"


@dataclass(frozen=True)
class ReferenceSolution:
    path: Path
    notebook: Notebook
    # The other files of the notebook's directory, by relative path.
    files: dict[PurePosixPath, FileEntry]

    def build_submission(self) -> Submission:
        """Return the notebook with every file. Raise GraderError if one is unreadable."""
        with _report_unreadable_file(self.path.parent):
            contents = {path: entry.read() for path, entry in self.files.items()}
        return Submission(PurePosixPath(self.path.name), self.notebook, files=contents)


def find_reference_notebook(rubric_directory: Path) -> Path:
    directory = rubric_directory / REFERENCE_DIRECTORY
    notebooks = sorted(directory.glob("*.ipynb"))
    if len(notebooks) != 1:
        raise GraderError(f"{directory} must contain exactly one notebook, got {len(notebooks)}.")
    return notebooks[0]


def load_reference_solution(
    rubric_directory: Path, settings: Mapping[str, Any]
) -> ReferenceSolution:
    """Read the reference notebook and its modules, with `settings` at their markers.

    Raises:
        GraderError: There is not exactly one notebook, or it or a module is unreadable.
    """
    path = find_reference_notebook(rubric_directory)
    entries = (e for e in walk_directory(path.parent, path.parent) if e.disk_path != path)
    with _report_unreadable_file(path.parent):
        notebook = read_notebook(create_file_entry(path, path.parent))
        files = {entry.path: _configure_module(entry, settings) for entry in entries}
    return ReferenceSolution(path, apply_settings_to_notebook(notebook, settings), files)


def _configure_module(entry: FileEntry, settings: Mapping[str, Any]) -> FileEntry:
    if entry.suffix != ".py":
        return entry
    return entry.replace_content(apply_settings(decode_text(entry.read()), settings).encode())


@contextmanager
def _report_unreadable_file(directory: Path) -> Iterator[None]:
    try:
        yield
    except UnreadableFileError as error:
        raise GraderError(f"A file in {directory} {error}.") from None
