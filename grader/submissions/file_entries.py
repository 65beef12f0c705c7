"""Submitted files, on disk or inside archives, which are read lazily."""

import io
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import BinaryIO

MAX_FILE_BYTES = 100 * 2**20
# The suffix of the report that `grader check` writes.
REPORT_SUFFIX = ".report.html"
_IGNORED = {"__MACOSX", "__pycache__", "Thumbs.db", "desktop.ini", "site-packages", "node_modules"}


class UnreadableFileError(Exception):
    """The message completes a sentence that begins with the file's name."""


@dataclass(frozen=True)
class Upload:
    """The upload time and late flag that an LMS reports for a file."""

    # A naive time is in the rubric's time zone.
    time: datetime | None = None
    is_late: bool = False
    # The position in upload order. A notebook supersedes those of a lower rank.
    rank: int = 0


@dataclass(frozen=True)
class FileEntry:
    # Relative to the submissions directory. An archive counts as a directory.
    path: PurePosixPath
    size: int
    open: Callable[[], BinaryIO]
    # None inside an archive.
    disk_path: Path | None = None
    upload: Upload = Upload()
    # Its path in an LMS's download, where `path` is the one that the student gave it.
    download_path: PurePosixPath | None = None
    # True for a sibling of top-level notebooks, which may be a classmate's or the instructor's.
    owner_unknown: bool = False

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> FileEntry:
        return cls(PurePosixPath(name), len(data), lambda: io.BytesIO(data))

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def replace_content(self, data: bytes) -> FileEntry:
        return replace(self, size=len(data), open=lambda: io.BytesIO(data))

    def compute_distance(self, other: PurePosixPath) -> int:
        """Return the number of directory levels between this file and `other`."""
        return len(set(self.path.parents) ^ set(other.parents))

    def read(self) -> bytes:
        """Return the content. Raise UnreadableFileError if it is damaged or too large."""
        if self.size > MAX_FILE_BYTES:
            raise UnreadableFileError(
                f"is {self.size / 2**20:,.0f} MB, and the limit is {MAX_FILE_BYTES // 2**20} MB; "
                "clearing a notebook's outputs makes it smaller"
            )
        with self.open() as file:
            return file.read(self.size)


def is_ignored_name(name: str) -> bool:
    """Return whether `name` is a checkpoint, a cache, or a hidden or operating system file."""
    return (
        name.startswith(".")
        or name in _IGNORED
        or name.endswith(("-checkpoint.ipynb", REPORT_SUFFIX))
    )


def decode_text(data: bytes, *declared_encodings: str) -> str:
    """Decode a text file. A byte-order mark takes precedence over `declared_encodings`."""
    if set(declared_encodings) <= {"utf-8", "utf-8-sig"}:
        with suppress(UnicodeDecodeError):
            return data.decode("utf-8-sig")
    # Deferred, because it is slow to import.
    from bs4 import UnicodeDammit

    encodings = [*declared_encodings, "utf-8", "windows-1252"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""


def decode_file_name(name: str) -> str:
    return os.fsencode(name).decode(errors="backslashreplace")


def create_file_entry(file: Path, root: Path) -> FileEntry:
    path = PurePosixPath(decode_file_name(file.relative_to(root).as_posix()))
    return FileEntry(path, file.stat().st_size, lambda: file.open("rb"), file)


def walk_directory(directory: Path, root: Path) -> Iterator[FileEntry]:
    """Yield files recursively. Symlinks are skipped: one could target a classmate's work."""
    for child in sorted(directory.iterdir()):
        if is_ignored_name(child.name) or child.is_symlink():
            continue
        if child.is_dir():
            yield from walk_directory(child, root)
        elif child.is_file():
            yield create_file_entry(child, root)
