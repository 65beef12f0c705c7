"""One student's submitted files and LMS identity."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass

from grader.models.lms_identity import LmsIdentity
from grader.submissions.file_entries import FileEntry, UnreadableFileError


@dataclass(frozen=True)
class SubmittedFiles:
    student: str
    entries: tuple[FileEntry, ...]
    # Files next to a top-level notebook that are not submissions themselves.
    sibling_files: tuple[FileEntry, ...] = ()
    # The files of sibling directories that the notebook names. All are copied into the sandbox.
    packages: tuple[FileEntry, ...] = ()
    sender: LmsIdentity | None = None
    # The names of files that the LMS added.
    receipts: tuple[str, ...] = ()
    # The student's name and ids on the instructor's roster.
    roster_names: tuple[str, ...] = ()

    def compute_digest(self) -> str:
        """Hash the set of file contents, so that a rename or a duplicate upload has no effect."""
        digests = set()
        for entry in self.entries:
            content = str(entry.size).encode()
            with suppress(UnreadableFileError, OSError):
                content = entry.read()
            digests.add(hashlib.sha256(content).digest())
        # The prefix keeps a spreadsheet from parsing the digest as a number.
        return f"w{hashlib.sha256(b''.join(sorted(digests))).hexdigest()[:16]}"
