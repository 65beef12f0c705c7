"""Export marks to a CSV file for editing in a spreadsheet, and import the edits."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from grader.models.errors import GraderError
from grader.models.result import GradingResult
from grader.storage.files import write_file_atomically
from grader.storage.marks import (
    FINAL_SCORE_KEY,
    LATE_PENALTY_KEY,
    REVIEW_KEY,
    Mark,
    MarkInput,
    Marks,
    append_mark,
    find_stale_keys,
    list_markable_items,
)
from grader.storage.result_store import ResultStore
from grader.storage.rubric_identity import compute_digest
from grader.storage.spreadsheets import Sheet, format_csv, format_number, read_sheet

# A criterion id cannot contain "_", so these cannot collide with one.
_STALE_COLUMN, _CONFIRM_COLUMN, _REVISION_COLUMN = "stale_marks", "confirm_marks", "mark_revision"
_TRAILING_COLUMNS = ("rubric_items", "work", _STALE_COLUMN, _CONFIRM_COLUMN, _REVISION_COLUMN)
_REVISION = re.compile(r"r(?P<length>\d{1,9})-(?P<history>[0-9a-f]+)-(?P<scale>[0-9a-f]+)")
_CONFIRM_VALUES = {"yes": True, "y": True, "x": True, "true": True, "no": False, "false": False}
_REMEDY = "Write a new sheet with --write, and enter it there."

type _Value = float | str | None
# By column name: the mark key and the field.
type _Columns = dict[str, tuple[str, str]]
# By mark key and field.
type _RowValues = dict[str, dict[str, _Value]]


def _list_columns(results: list[GradingResult]) -> _Columns:
    """Return the mark columns, with those of manual criteria first."""
    is_manual = {c.id: c.basis == "manual" for result in results for c in result.criteria}
    columns = {}
    for key in sorted(
        [*is_manual, FINAL_SCORE_KEY, LATE_PENALTY_KEY], key=lambda key: not is_manual.get(key)
    ):
        columns[key] = key, "points"
        if key != LATE_PENALTY_KEY:
            columns[f"{key} comment"] = key, "comment"
        if not is_manual.get(key):
            columns[f"{key} reason"] = key, "reason"
    return columns | {f"{REVIEW_KEY} reason": (REVIEW_KEY, "reason")}


def write_mark_sheet(store: ResultStore, path: Path) -> None:
    """Write one row for each student to `path`. Raise GraderError if `path` exists."""
    if path.exists():
        raise GraderError(f"{path} already exists and may contain marks; pass a different path.")
    results = store.list_summaries()
    columns = _list_columns(results)
    rows = [["student", "status", *columns, *_TRAILING_COLUMNS]]
    for result in results:
        marks = store.load_readable_marks(result)
        current = marks.current
        values = [getattr(current.get(key), field, None) for key, field in columns.values()]
        cells = [value if isinstance(value, str) else format_number(value) for value in values]
        history = marks.history
        revision = f"r{len(history)}-{_hash_history(history)}-{_hash_scale(result)}"
        stale = " ".join(find_stale_keys(result, marks))
        trailing_cells = [_describe_rubric_items(result), result.work, stale, "", revision]
        rows.append([result.student, result.status, *cells, *trailing_cells])
    # Without a byte-order mark, Excel does not decode the file as UTF-8.
    write_file_atomically(path, "\ufeff" + format_csv(rows))


def _describe_rubric_items(result: GradingResult) -> str:
    return "; ".join(
        f"{criterion.id} {item.points or 0:+g}: {item.comment}"
        for criterion in result.criteria
        for item in criterion.rubric_items
    )


def import_mark_sheet(store: ResultStore, path: Path, marker: str = "") -> int:
    """Save the marks that were edited in the sheet at `path`, as made by `marker`.

    Returns:
        The number of marks saved.

    Raises:
        GraderError: A row is invalid, or conflicts with a newer mark. Nothing is saved.
    """
    sheet = read_sheet(
        path, lambda row, _: "student" in map(str.casefold, row), "a `student` column"
    )
    results = {result.student: result for result in store.list_summaries()}
    columns = _list_columns(list(results.values()))
    known_names = [*columns, "student", "status", *_TRAILING_COLUMNS]
    names = [_resolve_column(name, known_names) for name in sheet.header]
    for name in names:
        if name not in known_names or names.count(name) > 1:
            raise GraderError(
                f"{path}: the column {name!r} is unknown or duplicated. Use `student` and any "
                f"of: {', '.join(columns)}."
            )
    current_names = {old: r.student for r in results.values() for old in r.previous_names}
    changes: dict[str, tuple[list[MarkInput], dict[str, int]]] = {}
    errors = []
    for row_number, row in sheet.rows.items():
        cells = {n: unicodedata.normalize("NFC", text) for n, text in zip(names, row, strict=True)}
        name = row[names.index("student")]
        name = name if name in results else cells["student"]
        student = name if name in results else current_names.get(name, name)
        if student in changes:
            raise sheet.build_error(row_number, f"{name!r} is in more than one row.")
        if student not in results:
            raise sheet.build_error(row_number, f"{name!r} has no result in {store.directory}.")
        values = _parse_values(sheet, row_number, cells, columns)
        try:
            changes[student] = _merge_row(store, results[student], path, cells, values)
        except (GraderError, ValueError) as error:
            errors.append(str(sheet.build_error(row_number, str(error))))
    if errors:
        raise GraderError("\n".join([*errors, "No marks were saved."]))
    for student, (mark_inputs, revisions) in changes.items():
        if mark_inputs:
            signed = [mark.model_copy(update={"marker": marker}) for mark in mark_inputs]
            store.save_marks(student, signed, revisions)
    return sum(len(mark_inputs) for mark_inputs, _ in changes.values())


def _resolve_column(header: str, known_names: list[str]) -> str:
    """Return the known name that differs from `header` only in case and word separators."""
    name = header.casefold()
    words = re.split(r"[-_ ]+", name)
    matches = [known for known in known_names if re.split(r"[-_ ]+", known) == words]
    return matches[0] if len(matches) == 1 else name


def _hash_history(history: list[Mark]) -> str:
    return compute_digest([[m.key, m.points, m.comment, m.reason, m.work] for m in history])


def _hash_scale(result: GradingResult) -> str:
    return compute_digest({key: item.out_of for key, item in list_markable_items(result).items()})


def _parse_values(
    sheet: Sheet, row_number: int, cells: dict[str, str], columns: _Columns
) -> _RowValues:
    """Return the row's non-empty cells, by mark key and field."""
    values: _RowValues = {}
    for index, (name, text) in enumerate(cells.items()):
        if name in columns and text:
            key, field = columns[name]
            value = sheet.parse_number(row_number, index) if field == "points" else text
            values.setdefault(key, {})[field] = value
    return values


def _normalize_value(value: _Value) -> str:
    """Remove the differences that a round trip through a spreadsheet introduces."""
    text = value if isinstance(value, str) else format_number(value)
    return " ".join(unicodedata.normalize("NFC", text).split())


@dataclass(frozen=True)
class _RowBase:
    """What a row contained when it was written, for a three-way merge."""

    marks: Marks
    # The length of the history at that time, or None if the row has no valid revision.
    length: int | None
    source: str
    # Whether `--write` produced the row. Otherwise each of its cells was typed deliberately.
    is_generated: bool

    def is_edited(self, key: str, field: str, value: _Value) -> bool:
        """Return whether to apply the cell. Raise GraderError if it conflicts with a mark."""
        history = [mark for mark in self.marks.history if mark.key == key]
        # Index 0 is the state before the first mark.
        states = ["", *(_normalize_value(getattr(mark, field)) for mark in history)]
        cell, saved = _normalize_value(value), states[-1]
        imports = [i for i, mark in enumerate(history, start=1) if mark.source == self.source]
        if cell == saved:
            return False
        if self.length is None:
            if cell not in states and (
                not saved or not self.is_generated or len(history) in imports
            ):
                return True
        else:
            written = sum(mark.key == key for mark in self.marks.history[: self.length])
            # Importing this file advances its base, so that it can be edited and read again.
            base = max([written, *(i for i in imports if states[i] != states[i - 1])])
            if cell == states[base]:
                return False
            if cell != states[written] and set(states[base:]) == {saved}:
                return True
        raise GraderError(
            f"{key} {field} is {cell!r} in the sheet, but the saved mark is {saved!r} and may be "
            f"newer. Empty the cell to keep it, or edit a new sheet from --write."
        )


def _merge_row(
    store: ResultStore, result: GradingResult, path: Path, cells: dict[str, str], values: _RowValues
) -> tuple[list[MarkInput], dict[str, int]]:
    """Return the marks to save, and the revisions that they replace."""
    confirmation = cells.get(_CONFIRM_COLUMN) or "no"
    if (is_confirmed := _CONFIRM_VALUES.get(confirmation.casefold())) is None:
        raise GraderError(f"{_CONFIRM_COLUMN} must be yes or empty, got {confirmation!r}.")
    if not values and not is_confirmed:
        return [], {}
    marks, token = store.load_marks(result.student), cells.get(_REVISION_COLUMN, "")
    revision, length = _REVISION.fullmatch(token), None
    if revision and revision["history"] == _hash_history(marks.history[: int(revision["length"])]):
        length = int(revision["length"])
    source = compute_digest([str(path.resolve()), token])
    base = _RowBase(marks, length, source, is_generated=bool(token or cells.get("work")))
    work, edits = cells.get("work") or result.work, {}
    for key, fields in values.items():
        if edited := {f: value for f, value in fields.items() if base.is_edited(key, f, value)}:
            edits[key] = edited
    for key in find_stale_keys(result, marks) if is_confirmed else ():
        points = (values.get(key, {}) | edits.get(key, {})).get("points")
        is_seen = key in edits or points == marks.current[key].points
        if work != result.work or not is_seen:
            raise GraderError(
                f"cannot confirm {key}: the row does not show the current work and mark. {_REMEDY}"
            )
        edits.setdefault(key, {})
    if edits and revision and revision["scale"] != _hash_scale(result):
        raise GraderError(f"the rubric's points changed after the sheet was written. {_REMEDY}")
    mark_inputs = []
    for key, edited in edits.items():
        saved = marks.get_fields(key)
        mark_inputs.append(MarkInput(key=key, work=work, source=source, **saved | edited))
        append_mark(marks, result, mark_inputs[-1])
    return mark_inputs, {key: marks.get_revision(key) for key in edits}
