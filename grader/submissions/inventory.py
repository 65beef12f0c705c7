"""Describe how each submitted file is used."""

from dataclasses import dataclass

from grader.submissions.archives import expand_archives
from grader.submissions.essays import find_essays
from grader.submissions.file_entries import FileEntry
from grader.submissions.submission import Submission
from grader.submissions.submitted_files import SubmittedFiles

_MAX_LISTED_FILES = 100


@dataclass(frozen=True)
class Inventory:
    essays: dict[str, FileEntry]
    # One sentence for each file, which says how it is used.
    files: list[str]


def build_inventory(submitted_files: SubmittedFiles, submission: Submission | None) -> Inventory:
    """List the essays and the use of each file. `submission` is None if nothing is gradable."""
    entries, errors = expand_archives(submitted_files.entries)
    essays = find_essays(entries, submission.path if submission else None)
    usages = {entry.path: "is attached for manual marking" for entry in essays.values()} | errors
    if submission:
        usages = {submission.path: "is graded"} | usages | submission.skipped_files
        usages |= dict.fromkeys(submission.alternatives, "is another candidate for grading")
        usages |= dict.fromkeys(submission.provided_copies, "is replaced by the provided module")
        if submission.test_file:
            usages[submission.test_file] = f"runs after {submission.path.name}"
        for path in submission.files:
            usages.setdefault(path, "is copied into the sandbox")
    for entry in entries:
        usages.setdefault(entry.path, "is not used")
    prefix = f"{submitted_files.student}/"
    files = [f"{str(path).removeprefix(prefix)} {usage}." for path, usage in usages.items()]
    files += [f"{name} was added by the LMS." for name in submitted_files.receipts]
    if len(files) > _MAX_LISTED_FILES:
        files[_MAX_LISTED_FILES:] = [f"There are {len(files) - _MAX_LISTED_FILES:,} more."]
    return Inventory(essays, files)
