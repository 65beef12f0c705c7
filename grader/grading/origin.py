"""Where a student's result came from, so that the review page can grade it again."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

from grader.assignments.registry import list_assignment_names
from grader.grading.cache_key import identify_rubric
from grader.grading.class_loader import load_class
from grader.grading.config import GradingConfig, load_config
from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.storage.files import read_record, write_file_atomically
from grader.storage.result_store import ResultStore
from grader.submissions.submitted_files import SubmittedFiles

_ORIGINS_FILE = ".origins.json"
_REMEDY = "Run `grader grade` into this results directory again, then retry."


class Origin(Record):
    """The arguments of `grader grade`, with absolute paths."""

    rubric: str
    path: Path
    roster: Path | None
    attempts: int | None
    fast_keras: bool | None

    @classmethod
    def from_arguments(
        cls,
        rubric: str,
        path: Path,
        roster: Path | None,
        attempts: int | None,
        fast_keras: bool | None,
    ) -> Self:
        return cls(
            rubric=rubric if rubric in list_assignment_names() else str(Path(rubric).absolute()),
            path=path.absolute(),
            roster=roster and roster.absolute(),
            attempts=attempts,
            fast_keras=fast_keras,
        )


class _Origins(Record):
    students: dict[str, Origin] = {}


def _read_origins(store: ResultStore) -> dict[str, Origin]:
    try:
        return read_record(_Origins, store.directory / _ORIGINS_FILE).students
    except FileNotFoundError, GraderError:
        # Grading again recreates it.
        return {}


def save_origin(store: ResultStore, students: Iterable[str], origin: Origin) -> None:
    origins = _Origins(students=_read_origins(store) | dict.fromkeys(students, origin))
    write_file_atomically(store.directory / _ORIGINS_FILE, origins.model_dump_json())


def load_origin(store: ResultStore, result: GradingResult) -> tuple[GradingConfig, SubmittedFiles]:
    """Load the rubric and the files that gave `result`.

    Raises:
        GraderError: Either is unknown, has moved or has changed.
    """
    origin = _read_origins(store).get(result.student)
    if origin is None or not origin.path.exists():
        raise GraderError(f"The submitted files were not found. {_REMEDY}")
    config = load_config(origin.rubric, attempts=origin.attempts, fast_keras=origin.fast_keras)
    if identify_rubric(config).version != result.rubric_version:
        raise GraderError(f"The rubric has changed since this result. {_REMEDY}")
    for files in load_class(config, origin.path, store.directory, origin.roster).submissions:
        if files.student == result.student and files.compute_digest() == result.work:
            return config, files
    raise GraderError(f"The submitted files have changed since this result. {_REMEDY}")
