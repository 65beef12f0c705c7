"""Record each Canvas submission's attachments, whose names Canvas gives to feedback files."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath

from grader.lms.report_formats import REPORT_CONVERTERS
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.storage.files import read_record, write_file_atomically
from grader.submissions.submitted_files import SubmittedFiles

_FILE_NAME = ".canvas-attachments.json"


class CanvasAttachments(Record):
    # The file names in the download, by Canvas user id.
    file_names: dict[str, list[str]] = {}

    def select_feedback_name(self, result: GradingResult) -> str | None:
        """Name the report after the attachment whose format suits it best, if any can hold it."""
        assert result.sender
        # A result that no `grade` command recorded still names the graded attachment.
        graded_names = PurePosixPath(result.submission or "").parts[:1]
        pattern = re.compile(rf"((?:.*?_)?{re.escape(result.sender.id)}_\d+_).+")
        names = {
            suffix: f"{match[1]}report{suffix}"
            for name in self.file_names.get(result.sender.id, graded_names)
            if (match := pattern.fullmatch(name))
            for suffix in [PurePosixPath(name).suffix.lower()]
        }
        return next((names[suffix] for suffix in REPORT_CONVERTERS if suffix in names), None)


def load_canvas_attachments(output_directory: Path) -> CanvasAttachments:
    path = output_directory / _FILE_NAME
    return read_record(CanvasAttachments, path) if path.exists() else CanvasAttachments()


def save_canvas_attachments(output_directory: Path, submissions: Iterable[SubmittedFiles]) -> None:
    """Store the attachments of `submissions`, and keep those of other students."""
    file_names = {
        files.sender.id: sorted({e.download_path.name for e in files.entries if e.download_path})
        for files in submissions
        if files.sender and files.sender.lms == "canvas"
    }
    if file_names:
        previous_names = load_canvas_attachments(output_directory).file_names
        record = CanvasAttachments(file_names=previous_names | file_names)
        write_file_atomically(output_directory / _FILE_NAME, record.model_dump_json())
