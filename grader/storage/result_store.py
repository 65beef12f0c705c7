"""The output directory, which has one subdirectory for each student."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import filelock
from nbformat import NotebookNode

from grader.models.errors import GraderError
from grader.models.result import GradingResult
from grader.storage.files import read_executed_notebook, read_record, write_file_atomically
from grader.storage.marks import (
    DAMAGED_MARKS,
    MISSING_RUBRIC_ITEM,
    OUTDATED_RUBRIC,
    REGRADE_INCOMPLETE,
    MarkInput,
    Marks,
    append_mark,
    apply_marks,
    block_result,
    check_revision,
    check_rubric_items,
)
from grader.storage.rubric_identity import RubricIdentity
from grader.storage.rubric_items import RUBRIC_ITEMS_FILE, RubricItem, load_rubric_items
from grader.storage.student_directory import (
    DAMAGED_RESULT,
    REGRADE_MARKER,
    archive_result,
    get_directory_name,
    get_student_name,
    move_to_history,
    read_file_versions,
    read_stored_result,
)
from grader.submissions.file_entries import FileEntry, UnreadableFileError

_DIRECTORY_MARKER = ".rl-grader"
_SOURCE_FILE = ".code.txt"
_RUBRIC_FILE = ".rubric.json"
_EMPTY_DETAILS = dict.fromkeys(("attempts", "errors", "tables", "figures", "files"), ())


def _get_grading_key(result: GradingResult) -> object:
    """Return a key that is equal for results that differ only in marks or presentation."""
    points = [criterion.automatic for criterion in result.criteria]
    return result.work, result.rubric_version, points, result.automatic_late_penalty


def _find_intact_result(results: list[GradingResult]) -> GradingResult | None:
    return next((result for result in results if DAMAGED_RESULT not in result.codes), None)


@dataclass(frozen=True)
class _CachedSummary:
    version: object
    result: GradingResult
    # Whether result.json, and so report.html, reflects the marks and the rubric version.
    is_published: bool


class ResultStore:
    """Loads and saves results and marks.

    As a context manager, it holds the lock that excludes a second grading process. Marking and
    exporting do not need that lock.

    Args:
        directory: The output directory. It is created if it does not exist.

    Raises:
        GraderError: `directory` is neither empty nor an output directory.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        if not (directory / _DIRECTORY_MARKER).exists():
            if directory.exists() and (directory.is_file() or any(directory.iterdir())):
                raise GraderError(
                    f"{directory} has files that the grader did not write; pass a different --out."
                )
            directory.mkdir(parents=True, exist_ok=True)
            (directory / _DIRECTORY_MARKER).touch()
        self._grading_lock = filelock.FileLock(directory / ".grading.lock", timeout=0)
        self._summaries: dict[str, _CachedSummary] = {}

    @classmethod
    def open_existing(cls, directory: Path) -> Self:
        """Open an output directory. Raise GraderError if it contains no results."""
        if (
            not (directory / _DIRECTORY_MARKER).exists()
            or not (store := cls(directory)).list_summaries()
        ):
            raise GraderError(f"{directory} contains no results; pass the --out of `grader grade`.")
        return store

    def __enter__(self) -> Self:
        try:
            self._grading_lock.acquire()
        except filelock.Timeout:
            raise GraderError(
                f"Another grader is writing to {self.directory}. Wait for it to finish."
            ) from None
        return self

    def __exit__(self, *_: object) -> None:
        self._grading_lock.release()

    def set_rubric(self, rubric: RubricIdentity) -> None:
        """Make `rubric` the current version. Raise GraderError if it is for another task."""
        if result := _find_intact_result(self.list_summaries()):
            stored = self._read_rubric() or rubric.infer_from_result(result)
            if not stored.is_same_task(rubric):
                raise GraderError(
                    f"Output directory {self.directory} contains results for rubric "
                    f"{stored.format_label()}, not {rubric.format_label()}; "
                    "pass a different --out."
                )
        write_file_atomically(self.directory / _RUBRIC_FILE, rubric.model_dump_json(indent=1))

    def get_student_directory(self, student: str) -> Path:
        return self.directory / get_directory_name(student)

    def list_summaries(self) -> list[GradingResult]:
        """Return all results sorted by student, without the fields that only a report needs."""
        summaries = {}
        items_version = read_file_versions(self.directory, [RUBRIC_ITEMS_FILE])
        class_version = self._get_rubric_version(), items_version
        for directory in self.directory.iterdir():
            file_versions = read_file_versions(directory)
            if "result.json" not in file_versions:
                continue
            version, cached = (class_version, file_versions), self._summaries.get(directory.name)
            with suppress(FileNotFoundError):
                if not cached or cached.version != version:
                    stored = read_stored_result(directory)
                    result = self._apply_state(stored, directory)
                    summary = result.model_copy(update=_EMPTY_DETAILS)
                    cached = _CachedSummary(version, summary, is_published=result == stored)
                summaries[directory.name] = cached
        self._summaries = summaries
        results = [cached.result for cached in summaries.values()]
        if intact_result := _find_intact_result(results):
            shared = intact_result.model_dump(include={"assignment", "title", "max_score"})
            results = [
                result.model_copy(update=shared) if DAMAGED_RESULT in result.codes else result
                for result in results
            ]
        return sorted(results, key=lambda result: (result.student.casefold(), result.student))

    def load_result(self, student: str) -> GradingResult:
        """Return the result with its marks applied. Raise FileNotFoundError if there is none."""
        directory = self.get_student_directory(student)
        return self._apply_state(read_stored_result(directory), directory)

    def load_marks(self, student: str) -> Marks:
        path = self.get_student_directory(student) / "marks.json"
        return read_record(Marks, path) if path.exists() else Marks()

    def load_readable_marks(self, result: GradingResult) -> Marks:
        """Return the marks of `result`, or no marks if it reports marks.json as damaged."""
        return Marks() if DAMAGED_MARKS in result.codes else self.load_marks(result.student)

    def load_readable_rubric_items(self) -> dict[str, RubricItem]:
        """Return the rubric items, or none if their file is damaged."""
        with suppress(GraderError):
            return load_rubric_items(self.directory)
        return {}

    def load_executed_notebook(self, student: str) -> NotebookNode | None:
        path = self.get_student_directory(student) / "executed.ipynb"
        with suppress(FileNotFoundError, ValueError):
            return read_executed_notebook(path)
        return None

    def begin_regrade(self, student: str) -> None:
        """Keep the student's result from being final until `save` has replaced it."""
        write_file_atomically(self.get_student_directory(student) / REGRADE_MARKER, "")

    def save(
        self,
        result: GradingResult,
        executed: NotebookNode | None,
        essays: Mapping[str, FileEntry] | None = None,
        code: str | None = None,
    ) -> GradingResult:
        """Store a result, and archive the previous one if its grade or work differs.

        Args:
            result: The automatic result.
            executed: The executed notebook of the counted attempt, if any.
            essays: The files to attach, by file name.
            code: The submission's source, for the similarity check.

        Returns:
            The result with the student's marks applied.
        """
        student, directory = result.student, self.get_student_directory(result.student)
        result = result.model_copy(update={"rubric_version": self._get_rubric_version()})
        directory.mkdir(exist_ok=True)
        with self.lock_student(student):
            if (directory / "result.json").exists():
                result = self._supersede(self.load_result(student), result)
            for name, entry in (essays or {}).items():
                try:
                    content = entry.read()
                except UnreadableFileError, PermissionError:
                    continue
                (directory / "essays").mkdir(exist_ok=True)
                write_file_atomically(directory / "essays" / name, content)
            notebook_json = json.dumps(executed) if executed else None
            for name, text in [("executed.ipynb", notebook_json), (_SOURCE_FILE, code)]:
                if text:
                    write_file_atomically(directory / name, text)
                else:
                    (directory / name).unlink(missing_ok=True)
            result = self._apply_state(result, directory, is_saving=True)
            self._publish(result, executed)
            (directory / REGRADE_MARKER).unlink(missing_ok=True)
            return result

    def save_marks(
        self,
        student: str,
        mark_inputs: Iterable[MarkInput],
        expected_revisions: Mapping[str, int] | None = None,
    ) -> GradingResult:
        """Append marks to the student's history: all of them, or none.

        Args:
            student: The student's name in this store.
            mark_inputs: The marks to append.
            expected_revisions: The revision that the writer last read, by key, or None.

        Returns:
            The result with the marks applied.

        Raises:
            MarkConflictError: A mark has changed since its expected revision.
            GraderError: A mark is invalid, or a stored file is damaged.
        """
        directory = self.get_student_directory(student)
        with self.lock_student(student):
            result, marks = self.load_result(student), self.load_marks(student)
            if DAMAGED_RESULT in result.codes:
                raise GraderError(result.findings[0].message)
            rubric_items = load_rubric_items(self.directory)
            for mark_input in mark_inputs:
                check_rubric_items(marks, mark_input, rubric_items)
                if expected_revisions is not None:
                    check_revision(marks, mark_input, expected_revisions[mark_input.key])
                marks = append_mark(marks, result, mark_input)
            write_file_atomically(directory / "marks.json", marks.model_dump_json(indent=1))
            result = self._apply_state(result, directory)
            self._publish(result, self.load_executed_notebook(student))
            return result

    def rename_student(self, old_name: str, new_name: str) -> None:
        """Move the results and marks of `old_name` to `new_name`, which may have its own."""
        source, target = self.get_student_directory(old_name), self.get_student_directory(new_name)
        with self.lock_student(old_name):
            if (target / "result.json").exists():
                with self.lock_student(new_name):
                    old_marks, new_marks = self.load_marks(old_name), self.load_marks(new_name)
                    inherited = [m for m in old_marks.history if m.key not in new_marks.current]
                    merged = Marks(history=[*new_marks.history, *inherited])
                    write_file_atomically(target / "marks.json", merged.model_dump_json(indent=1))
                    move_to_history(source, target)
            else:
                # Without a result, the target holds only what an interrupted run can recreate.
                if target.exists():
                    move_to_history(target, source)
                source.rename(target)

    def load_sources(self) -> dict[str, str]:
        """Return the source of each student's notebook and modules, for the similarity check."""
        paths = [
            self.get_student_directory(result.student) / _SOURCE_FILE
            for result in self.list_summaries()
            if not result.codes & {"not-gradable", REGRADE_INCOMPLETE}
        ]
        return {
            path.parent.name: path.read_text("utf-8") for path in sorted(paths) if path.exists()
        }

    def lock_student(self, student: str) -> filelock.BaseFileLock:
        """Return a lock that excludes other threads and processes, and is reentrant."""
        path = self.get_student_directory(student).absolute() / ".lock"
        return filelock.FileLock(path, is_singleton=True)

    def _read_rubric(self) -> RubricIdentity | None:
        with suppress(FileNotFoundError, GraderError):
            return read_record(RubricIdentity, self.directory / _RUBRIC_FILE)
        return None

    def _get_rubric_version(self) -> str:
        rubric = self._read_rubric()
        return rubric.version if rubric else ""

    def _apply_state(
        self, result: GradingResult, directory: Path, *, is_saving: bool = False
    ) -> GradingResult:
        """Apply the marks, and every condition that keeps the result from being final."""
        if DAMAGED_RESULT in result.codes:
            return result
        if get_directory_name(result.student) != directory.name:
            # A rename is one atomic move of the directory, so its name is authoritative.
            names = [*result.previous_names, result.student]
            student = get_student_name(directory)
            result = result.model_copy(update={"student": student, "previous_names": names})
        messages = {}
        try:
            marks = self.load_marks(result.student)
            rubric_items = self.load_readable_rubric_items() if marks.rubric_item_ids else {}
            result = apply_marks(result, marks, rubric_items)
            if marks.rubric_item_ids - rubric_items.keys():
                messages[MISSING_RUBRIC_ITEM] = (
                    f"A mark uses a rubric item that cannot be read from {RUBRIC_ITEMS_FILE}. "
                    "Restore that file from a backup, or move it away and enter the mark again."
                )
        except GraderError as error:
            messages[DAMAGED_MARKS] = (
                f"{error} Restore it from a backup, or move it away and enter the marks again."
            )
        if result.rubric_version != self._get_rubric_version():
            messages[OUTDATED_RUBRIC] = (
                "This result is from an earlier version of the rubric. Grade this student again."
            )
        if not is_saving and (directory / REGRADE_MARKER).exists():
            messages[REGRADE_INCOMPLETE] = (
                "A regrade of this student has not finished. If it was interrupted, run it again."
            )
        return block_result(result, messages)

    def _supersede(self, previous: GradingResult, result: GradingResult) -> GradingResult:
        """Archive `previous` if it would be lost, and return `result` with what it inherits."""
        is_changed = _get_grading_key(previous) != _get_grading_key(result)
        if is_changed:
            self.begin_regrade(result.student)
        # With damaged marks, result.json has the only other copy of the marked points.
        if is_changed or DAMAGED_MARKS in previous.codes:
            archive_result(self.get_student_directory(result.student))
        attachments = list(dict.fromkeys([*result.attachments, *previous.attachments]))
        return result.model_copy(
            update={"attachments": attachments, "previous_names": previous.previous_names}
        )

    def _publish(self, result: GradingResult, executed: NotebookNode | None) -> None:
        """Write result.json. A subclass may also derive files from `executed`."""
        directory = self.get_student_directory(result.student)
        write_file_atomically(directory / "result.json", result.model_dump_json(indent=1))
