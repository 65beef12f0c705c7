"""Cache attempts, so that a regrade reruns only what has changed.

An entry that is missing, damaged or from another release is a cache miss.
"""

import json
from pathlib import Path
from typing import Literal

from nbformat import NotebookNode

from grader.models.assessment import Attempt
from grader.models.errors import GraderError
from grader.models.record import Record
from grader.storage.files import read_executed_notebook, read_record, write_file_atomically
from grader.storage.result_store import ResultStore

# These depend on the machine's state as much as on the notebook.
_TRANSIENT_CAUSES = {"limit", "died"}


class _CacheEntry(Record):
    format: Literal[1] = 1
    key: str
    attempt: Attempt


class AttemptCache:
    """One student's attempts, by attempt number. Only entries saved under `key` are hits."""

    def __init__(self, store: ResultStore, student: str, key: str, notebook_index: int = 0) -> None:
        directory = store.get_student_directory(student) / ".attempts"
        self._directory = directory / f"notebook-{notebook_index}" if notebook_index else directory
        self._key = key

    def load(self, number: int) -> Attempt | None:
        try:
            entry = read_record(_CacheEntry, self._directory / f"{number}.json")
        except OSError, GraderError:
            return None
        is_reproducible = _TRANSIENT_CAUSES.isdisjoint(e.cause for e in entry.attempt.errors)
        is_valid = entry.key == self._key and self._get_notebook_path(number).exists()
        return entry.attempt if is_valid and is_reproducible else None

    def save(self, number: int, attempt: Attempt, executed: NotebookNode) -> None:
        entry_path = self._directory / f"{number}.json"
        self._directory.mkdir(parents=True, exist_ok=True)
        # In this order, an entry is never paired with another run's notebook.
        entry_path.unlink(missing_ok=True)
        write_file_atomically(self._get_notebook_path(number), json.dumps(executed))
        entry = _CacheEntry(key=self._key, attempt=attempt)
        write_file_atomically(entry_path, entry.model_dump_json())

    def load_executed_notebook(self, number: int) -> NotebookNode:
        return read_executed_notebook(self._get_notebook_path(number))

    def _get_notebook_path(self, number: int) -> Path:
        return self._directory / f"{number}.ipynb"
