"""Group an LMS download by student, and restore the original file names."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PurePosixPath

from pydantic import AwareDatetime

from grader.models.errors import GraderError
from grader.models.lms_identity import LmsIdentity
from grader.models.record import Record
from grader.submissions.archives import ARCHIVE_SUFFIXES
from grader.submissions.essays import ESSAY_SUFFIXES
from grader.submissions.file_entries import FileEntry, Upload, create_file_entry
from grader.submissions.lms_file_names import FILE_NAME_PARSERS, TEXT_ENTRY, LmsFile
from grader.submissions.submitted_files import SubmittedFiles

# Describes a directory that `grader pull` wrote.
PULL_MANIFEST = ".lms-pull.json"
# The suffix that Canvas or a browser appends to a duplicate file name.
_DUPLICATE_SUFFIX = re.compile(r"(-[1-7]|-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}| ?\(\d+\))+$")
_NEVER_OPENED_BY_NAME = (".ipynb", ".html", *ARCHIVE_SUFFIXES, *ESSAY_SUFFIXES)


class PulledFile(Record):
    # Relative to the manifest's directory.
    stored_path: str
    submitted_path: str
    time: AwareDatetime


class PulledSubmission(Record):
    sender: LmsIdentity
    files: list[PulledFile]


class PullManifest(Record):
    assignment_url: str
    submissions: list[PulledSubmission] = []


def read_pull_manifest(directory: Path) -> PullManifest:
    path = directory / PULL_MANIFEST
    try:
        return PullManifest.model_validate_json(path.read_bytes())
    except ValueError:
        raise GraderError(f"{path} is damaged; run `grader pull` with a new --out.") from None


def load_pulled_submissions(directory: Path) -> list[SubmittedFiles]:
    """Return the files of each student or group in a directory that `grader pull` wrote."""
    submissions = [
        _build_submitted_files(
            [_load_pulled_file(directory, submission.sender, file) for file in submission.files]
        )
        for submission in read_pull_manifest(directory).submissions
    ]
    return sorted(submissions, key=lambda files: (files.student.casefold(), files.student))


def _load_pulled_file(directory: Path, sender: LmsIdentity, file: PulledFile) -> LmsFile:
    path = directory / file.stored_path
    if not path.is_file():
        raise GraderError(f"{path} is missing; run `grader pull` again.")
    due = sender.pull.due if sender.pull else None
    is_late = due is not None and file.time.replace(second=0, microsecond=0) > due
    entry = create_file_entry(path, directory)
    return LmsFile(entry, sender, file.submitted_path, file.time, is_late)


def parse_download(entries: list[FileEntry]) -> tuple[list[SubmittedFiles], list[FileEntry]]:
    """Return each student's files, and the entries whose names match no LMS format."""
    parses = (list(parse(entries)) for parse in FILE_NAME_PARSERS)
    lms_files = next(filter(None, parses), [])
    uploads = defaultdict(list)
    for file in lms_files:
        uploads[file.sender.id].append(file)
    parsed_ids = {id(file.entry) for file in lms_files}
    remaining = [entry for entry in entries if id(entry) not in parsed_ids]
    return [_build_submitted_files(files) for files in uploads.values()], remaining


def _format_student_name(sender: LmsIdentity) -> str:
    """Include the id, so that another student with the same name cannot replace a result."""
    label = f"{sender.name[:50]} ({sender.id[:40]})" if sender.name else sender.id[:60]
    return unicodedata.normalize("NFC", label).replace("/", " ").strip(". ") or "unnamed"


def _build_submitted_files(files: list[LmsFile]) -> SubmittedFiles:
    files.sort(key=lambda f: (f.time.timestamp() if f.time else 0, f.submitted_path != TEXT_ENTRY))
    sender = files[-1].sender
    student = _format_student_name(sender)
    times = [file.time for file in files]
    # nbgrader's directories are different assignments, and not uploads of one.
    is_ordered = all(times) and sender.lms != "nbgrader"
    ranks = {time: index for index, time in enumerate(times) if is_ordered}
    entries: dict[PurePosixPath, FileEntry] = {}
    for number, file in reversed(list(enumerate(files, start=1))):
        if not file.submitted_path:
            continue
        upload = Upload(file.time, file.is_late, ranks.get(file.time, 0))
        entry = replace(file.entry, upload=upload, download_path=file.entry.path)
        for name in _list_path_variants(PurePosixPath(file.submitted_path)):
            path = student / name
            if path in entries:
                path = PurePosixPath(student, f"upload {number}", name)
            entries[path] = replace(entry, path=path)
    receipts = tuple(file.entry.path.name for file in files if not file.submitted_path)
    return SubmittedFiles(student, tuple(entries.values()), sender=sender, receipts=receipts)


def _list_path_variants(file: PurePosixPath) -> list[PurePosixPath]:
    """Return the paths under which a notebook may open `file`."""
    stem = _DUPLICATE_SUFFIX.sub("", file.stem)
    if not stem or stem == file.stem or file.suffix.lower() in _NEVER_OPENED_BY_NAME:
        return [file]
    # A module cannot be imported under such a name, but data may really have been given it.
    return [file.with_stem(stem)] if file.suffix == ".py" else [file, file.with_stem(stem)]
