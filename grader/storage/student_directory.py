"""The files of one student in an output directory, and the history of replaced results."""

import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from grader.models.assessment import Finding
from grader.models.errors import GraderError
from grader.models.result import GradingResult
from grader.storage.files import read_record, write_file_atomically

DAMAGED_RESULT = "damaged-result"
# Exists from when a student's result is known to be outdated until it has been replaced.
REGRADE_MARKER = ".regrade"
_VERSIONED_FILES = ("result.json", "marks.json", REGRADE_MARKER)
_ARCHIVED_PATTERNS = ("result.json", "report.html", "executed.ipynb", "essays/*")
# A student's directory must not collide with a class-level file, such as index.html.
_CLASS_FILE_SUFFIXES = (".html", ".csv", ".zip")


def get_directory_name(student: str) -> str:
    return f"{student} (student)" if student.lower().endswith(_CLASS_FILE_SUFFIXES) else student


def get_student_name(directory: Path) -> str:
    return directory.name.removesuffix(" (student)")


def read_file_versions(
    directory: Path, names: Iterable[str] = _VERSIONED_FILES
) -> dict[str, tuple[int, int, int]]:
    """Return the modification time, inode and size of each file that a result depends on."""
    versions = {}
    for name in names:
        with suppress(FileNotFoundError, NotADirectoryError):
            status = (directory / name).stat()
            versions[name] = status.st_mtime_ns, status.st_ino, status.st_size
    return versions


def read_stored_result(directory: Path) -> GradingResult:
    """Return result.json as stored, or a placeholder with no grade if it is unreadable."""
    try:
        return read_record(GradingResult, directory / "result.json")
    except GraderError as error:
        message = f"{error} Grade this student again; the marks are kept."
    return GradingResult(
        student=get_student_name(directory),
        submission=None,
        status="grader_error",
        score=None,
        max_score=0,
        criteria=[],
        findings=[Finding(code=DAMAGED_RESULT, message=message, staff_only=True)],
        assignment="",
        title="",
    )


def archive_result(directory: Path) -> None:
    """Copy the current result and its files to the next history directory, atomically."""
    staging_directory = directory / ".history.partial"
    shutil.rmtree(staging_directory, ignore_errors=True)
    for path in (path for pattern in _ARCHIVED_PATTERNS for path in directory.glob(pattern)):
        copy = staging_directory / path.relative_to(directory)
        copy.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(copy, path.read_bytes())
    move_to_history(staging_directory, directory)


def move_to_history(source: Path, directory: Path) -> None:
    """Rename `source` to `directory/history/N`, where N follows the highest existing number."""
    history = directory / "history"
    history.mkdir(exist_ok=True)
    numbers = [int(path.name) for path in history.iterdir() if path.name.isdecimal()]
    source.rename(history / str(max(numbers, default=0) + 1))
