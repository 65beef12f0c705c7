"""Write index.html and grades.csv from all stored results, including those of earlier runs."""

from contextlib import suppress
from typing import Literal

import filelock

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.reports.pages import render_class_page
from grader.reports.publisher import PublishingResultStore
from grader.storage.files import read_record, write_file_atomically
from grader.storage.spreadsheets import format_csv, format_number


class ClassNotes(Record):
    """The format of .class.json: what the class page shows besides the results."""

    format: Literal[1] = 1
    passed_over: list[str] = []
    about_roster: list[str] = []
    similar_pairs: int = 0


def write_class_files(store: PublishingResultStore, notes: ClassNotes | None = None) -> None:
    """Write the class page and grades.csv, and refresh outdated reports.

    Args:
        store: The output directory.
        notes: The notes of this grading run. None keeps the stored notes.
    """
    # Without the lock, a slower process could overwrite these files with older results.
    with filelock.FileLock(store.directory / ".class.lock"):
        _write_class_files(store, notes)
        store.refresh_reports()


def _write_class_files(store: PublishingResultStore, notes: ClassNotes | None) -> None:
    path = store.directory / ".class.json"
    with suppress(FileNotFoundError, GraderError):
        notes = notes or read_record(ClassNotes, path)
    notes = notes or ClassNotes()
    write_file_atomically(path, notes.model_dump_json())
    if not (results := store.list_summaries()):
        return
    criteria = list({criterion.id: None for result in results for criterion in result.criteria})
    late_columns = ["late_penalty"] if any(result.late_penalty for result in results) else []
    rows = [["student", "status", "score", "max_score", *criteria, *late_columns]]
    for result in results:
        points = {c.id: c.points for c in result.criteria} | {"late_penalty": result.late_penalty}
        numbers = [result.score, result.max_score, *map(points.get, criteria + late_columns)]
        rows.append([result.student, result.status, *map(format_number, numbers)])
    write_file_atomically(store.directory / "grades.csv", format_csv(rows))
    write_file_atomically(store.directory / "index.html", render_class_page(results, notes))
