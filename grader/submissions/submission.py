"""The notebook that is graded, with the files that it needs."""

import enum
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from grader.models.notebook import Notebook
from grader.submissions.file_entries import Upload


class Relevance(enum.IntEnum):
    """How closely source code resembles a solution to an assignment."""

    UNRELATED = 0
    BLANK = 1
    SOLUTION = 2


class NotGradableError(Exception):
    """No notebook or script can be read. The message is for the student."""


@dataclass(frozen=True)
class Submission:
    path: PurePosixPath
    notebook: Notebook
    student: str = ""
    # The source of the student's own modules that the notebook imports.
    modules: dict[PurePosixPath, str] = field(default_factory=dict)
    files: dict[PurePosixPath, bytes] = field(default_factory=dict)
    # The student's copies of provided modules: which module each is, and its source.
    provided_copies: dict[PurePosixPath, tuple[str, str]] = field(default_factory=dict)
    # Other notebooks that are equally likely to be the solution.
    alternatives: list[PurePosixPath] = field(default_factory=list)
    # For each file that was not used, the rest of a sentence that says why.
    skipped_files: dict[PurePosixPath, str] = field(default_factory=dict)
    unreadable_files: list[PurePosixPath] = field(default_factory=list)
    # The first upload that contained this code.
    upload: Upload = field(default_factory=Upload)
    download_path: PurePosixPath | None = None
    disk_path: Path | None = None
    relevance: Relevance = Relevance.SOLUTION
    # Files that the code names and did not receive, because their owner is unknown.
    withheld_files: list[PurePosixPath] = field(default_factory=list)
    # A file that tests the trained agent. Its cells end `notebook`, from `first_test_cell` on.
    test_file: PurePosixPath | None = None
    first_test_cell: int | None = None
    # The code of the student's other programs, which are not run with `notebook`.
    other_programs: dict[PurePosixPath, str] = field(default_factory=dict)
    # The numbers of the protected cells whose originals replace the student's edits.
    restored_cells: list[int] = field(default_factory=list)

    @property
    def all_code(self) -> str:
        return "\n".join([self.notebook.code, *self.modules.values()])
