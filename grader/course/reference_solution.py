"""Present an assignment's reference solution as a student's files."""

from pathlib import Path

import nbformat

from grader.grading.config import GradingConfig
from grader.student.local_files import collect_local_files
from grader.submissions.reference import load_reference_solution
from grader.submissions.submitted_files import SubmittedFiles

REFERENCE_NAME = "the reference solution"


def collect_reference_files(config: GradingConfig, directory: Path) -> SubmittedFiles:
    """Return the files of the reference that `grader check` would use. No file is modified."""
    reference = load_reference_solution(directory, config.assignment.get_notebook_settings())
    files = collect_local_files(reference.path)
    notebook_json = nbformat.writes(reference.notebook.to_nbformat())
    # `reference.files` omits symlinks.
    return SubmittedFiles(
        REFERENCE_NAME,
        (files.entries[0].replace_content(notebook_json.encode()),),
        tuple(reference.files.get(entry.path, entry) for entry in files.sibling_files),
        tuple(reference.files.get(entry.path, entry) for entry in files.packages),
    )
