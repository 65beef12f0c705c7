"""Download an assignment's submissions into a directory that `grader grade` reads."""

import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from grader.lms.concurrency import map_concurrently
from grader.lms.http_session import LmsUnavailableError
from grader.lms.remote import RemoteAssignment, RemoteFile, RemoteSubmission, compute_digest
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsIdentity, PullSource
from grader.storage.files import write_file_atomically
from grader.submissions.file_entries import is_ignored_name
from grader.submissions.lms_download import (
    PULL_MANIFEST,
    PulledFile,
    PulledSubmission,
    PullManifest,
    read_pull_manifest,
)

_MAX_NAME_BYTES = 200


@dataclass
class PullSummary:
    pulled_count: int = 0
    failure_count: int = 0
    messages: list[str] = field(default_factory=list)


def pull_submissions(assignment: RemoteAssignment, directory: Path) -> PullSummary:
    """Download the files that `directory` lacks, then replace its manifest.

    Raises:
        GraderError: `directory` has other content, or the LMS is unavailable.
    """
    _prepare_directory(directory, assignment.url)
    summary, pulled = PullSummary(), []
    store_files = partial(_store_files, directory)
    for submission, files in map_concurrently(store_files, assignment.list_submissions()):
        name = submission.submitter.name
        if isinstance(files, GraderError):
            summary.failure_count += 1
            summary.messages.append(f"Failed: {name}. {files}")
            continue
        if not files:
            summary.messages.append(f"Not pulled: {name} ({submission.skip_reason or 'no files'}).")
            continue
        source = PullSource(assignment_url=assignment.url, recipients=submission.recipients)
        sender = LmsIdentity(lms=assignment.lms, id=submission.submitter.id, name=name, pull=source)
        pulled.append(PulledSubmission(sender=sender, files=files))
    _write_manifest(directory, PullManifest(assignment_url=assignment.url, submissions=pulled))
    summary.pulled_count = len(pulled)
    return summary


def _prepare_directory(directory: Path, assignment_url: str) -> None:
    if (directory / PULL_MANIFEST).exists():
        if (stored_url := read_pull_manifest(directory).assignment_url) != assignment_url:
            raise GraderError(f"{directory} was pulled from {stored_url}; pass a different --out.")
    elif directory.exists() and (directory.is_file() or any(directory.iterdir())):
        raise GraderError(f"{directory} has files that were not pulled; pass a different --out.")
    else:
        directory.mkdir(parents=True, exist_ok=True)
        _write_manifest(directory, PullManifest(assignment_url=assignment_url))


def _write_manifest(directory: Path, manifest: PullManifest) -> None:
    write_file_atomically(directory / PULL_MANIFEST, manifest.model_dump_json(indent=1))


def _store_files(
    directory: Path, submission: RemoteSubmission
) -> tuple[RemoteSubmission, list[PulledFile] | GraderError]:
    """Return `submission` with its files, or with an error that affects no other submission."""
    try:
        files = [_store_file(directory, submission, file) for file in submission.files]
    except LmsUnavailableError:
        raise
    except GraderError as error:
        return submission, error
    return submission, list(filter(None, files))


def _store_file(
    directory: Path, submission: RemoteSubmission, file: RemoteFile
) -> PulledFile | None:
    """Download `file` unless it is stored. Return None for a file that grading ignores."""
    parts = [_sanitize_name(p) for p in re.split(r"[/\\]", file.path) if p not in ("", ".", "..")]
    if not parts or any(map(is_ignored_name, parts)):
        return None
    # Each version has its own path, so that a later pull replaces no file.
    version = compute_digest(file.version, file.path)
    stored_path = PurePosixPath(submission.submitter.id, version, parts[-1])
    if not (path := directory / stored_path).exists():
        content = file.read()
        path.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(path, content)
    return PulledFile(
        stored_path=str(stored_path), submitted_path="/".join(parts), time=file.submitted_at
    )


def _sanitize_name(name: str) -> str:
    """Replace control characters, and keep the end of a long name, which has its suffix."""
    encoded = re.sub(r"[\x00-\x1f]", "_", name).encode(errors="replace")
    return encoded[-_MAX_NAME_BYTES:].decode(errors="ignore")
