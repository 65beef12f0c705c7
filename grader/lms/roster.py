"""Read an instructor's gradebook export from Brightspace, Canvas, Moodle or Blackboard."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from grader.models.errors import GraderError
from grader.models.lms_identity import LmsName
from grader.storage.spreadsheets import Sheet, read_sheet
from grader.submissions.file_entries import Upload
from grader.submissions.lms_file_names import parse_timestamp

_PARTICIPANT = re.compile(r"[^\d,;\t]+(\d+)")
_SCIENTIFIC_NOTATION = re.compile(r"\d[.,]\d+E\+\d+")
_EXPECTED_HEADER = (
    "the columns of a gradebook export: `OrgDefinedId` or `Username` (Brightspace, Blackboard), "
    "`Student` and `ID` (Canvas), or `Identifier` (Moodle)"
)


@dataclass(frozen=True)
class Person:
    row: int
    name: str
    # The id that the LMS's download uses, if the export has it.
    download_id: str | None
    ids: list[str]
    upload: Upload = field(default_factory=Upload)
    # Moodle only: the name that blind marking shows, and the cells that may name the group.
    anonymous_name: str = ""
    group_names: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} ({self.ids[0]})".strip() if self.ids else self.name


@dataclass(frozen=True)
class GradeColumn:
    index: int
    title: str
    out_of: float | None


@dataclass(frozen=True)
class Roster:
    lms: LmsName
    sheet: Sheet
    people: list[Person]
    grade_columns: list[GradeColumn]
    # The headers that the LMS's import needs before the grade, each with its source column.
    identity_columns: Mapping[str, int | None]
    comment_column: int | None = None
    # Moodle's `Last modified (grade)`.
    modified_column: int | None = None


def read_roster(path: Path) -> Roster:
    """Read a gradebook export, and detect its platform from the header.

    Raises:
        GraderError: The file is not a gradebook export, has no students, or has a rounded id.
    """
    sheet = read_sheet(path, _select_parser, _EXPECTED_HEADER)
    parse_roster = _select_parser(sheet.header, next(iter(sheet.rows.values()), []))
    assert parse_roster
    roster = parse_roster(sheet)
    for person in roster.people:
        if rounded_id := next(filter(_SCIENTIFIC_NOTATION.fullmatch, person.ids), None):
            raise sheet.build_error(
                person.row,
                f"a spreadsheet has rounded the id {rounded_id}. Use the file as exported.",
            )
    if not roster.people:
        raise GraderError(f"{path} lists no students.")
    return roster


def _select_parser(header: list[str], next_row: list[str]) -> Callable[[Sheet], Roster] | None:
    names = {name.casefold() for name in header}
    if "id" in names and names & {"student", "lastname", "section"}:
        return _parse_canvas
    if names & {"orgdefinedid", "end-of-line indicator"} or any("points grade" in n for n in names):
        return _parse_brightspace
    # Moodle translates its headers, but two of them always end in a bracket.
    has_date_headers = sum(name.endswith(")") for name in header) > 1
    is_translated = has_date_headers and next_row and _PARTICIPANT.fullmatch(next_row[0])
    # Before Blackboard, because a site may add `Username` to Moodle's worksheet.
    if "identifier" in names or is_translated:
        return _parse_moodle
    return _parse_blackboard if "username" in names else None


def _get_cells(sheet: Sheet, row: int, *names: str) -> list[str]:
    columns = sheet.find_columns(*names).values()
    return [cell for index in columns if (cell := sheet.rows[row][index].removeprefix("#"))]


def _find_grade_columns(sheet: Sheet, pattern: str) -> list[GradeColumn]:
    """Return the columns that match `pattern`, whose groups are the title and maximum points."""
    matches = enumerate(re.match(pattern, name, re.IGNORECASE) for name in sheet.header)
    return [
        GradeColumn(index, match[1], float(match[2].replace(",", ".")) if match[2] else None)
        for index, match in matches
        if match
    ]


def _get_full_name(sheet: Sheet, row: int) -> str:
    return " ".join(_get_cells(sheet, row, "First Name", "Last Name"))


def _parse_brightspace(sheet: Sheet) -> Roster:
    if sheet.find_column("OrgDefinedId", "Username") is None:
        raise GraderError(f"{sheet.path} lacks `OrgDefinedId` and `Username`. Export it with one.")
    people = [
        Person(
            row,
            _get_full_name(sheet, row),
            None,
            _get_cells(sheet, row, "OrgDefinedId", "Username"),
        )
        for row in sheet.rows
    ]
    columns = _find_grade_columns(sheet, r"(.+) Points Grade(?:.*MaxPoints:(\d+[.,]?\d*))?")
    identity_columns = sheet.find_columns("OrgDefinedId", "Username", "Last Name", "First Name")
    return Roster("brightspace", sheet, people, columns, identity_columns)


def _parse_blackboard(sheet: Sheet) -> Roster:
    people = [
        Person(
            row,
            _get_full_name(sheet, row),
            username,
            _get_cells(sheet, row, "Username", "Student ID"),
        )
        for row in sheet.rows
        for username in _get_cells(sheet, row, "Username")
    ]
    columns = _find_grade_columns(sheet, r"(.+?) \[Total Pts: (?:up to )?(\d+[.,]?\d*)")
    identity_columns = sheet.find_columns("Last Name", "First Name", "Username", "Student ID")
    return Roster("blackboard", sheet, people, columns, identity_columns)


def _parse_canvas(sheet: Sheet) -> Roster:
    name_columns: Mapping[str, int | None] = sheet.find_columns("LastName", "FirstName")
    if len(name_columns) < 2:
        name_columns = {"Student": sheet.find_column("Student") if sheet.header[0] else 0}
    people = [
        Person(
            row,
            ", ".join(cells[index] for index in name_columns.values() if index is not None),
            user_id,
            _get_cells(sheet, row, "ID", "SIS User ID", "SIS Login ID"),
        )
        for row, cells in sheet.rows.items()
        for user_id in _get_cells(sheet, row, "ID")
    ]
    columns = _find_grade_columns(sheet, r"(.+) \(\d+\)$()")
    # The label "Points Possible" may be translated or blank. Its row has numbers but no id.
    for row, cells in sheet.rows.items():
        has_label = cells[0].casefold() == "points possible"
        has_number = any(cells[column.index][:1].isdigit() for column in columns)
        if not _get_cells(sheet, row, "ID") and (has_label or has_number):
            columns = [replace(c, out_of=sheet.parse_number(row, c.index)) for c in columns]
            break
    # The importer reads these by position, and rejects `SIS User ID` without `SIS Login ID`.
    sis_columns = sheet.find_columns("SIS User ID", "SIS Login ID")
    identity_columns = {
        **name_columns,
        "ID": sheet.find_column("ID"),
        **(sis_columns if "SIS Login ID" in sis_columns else {}),
        "Section": sheet.find_column("Section"),
    }
    return Roster("canvas", sheet, people, columns, identity_columns)


def _parse_moodle(sheet: Sheet) -> Roster:
    """Parse a grading worksheet. If its headers are translated, find columns by position."""
    header = sheet.header
    date_columns = [index for index, name in enumerate(header) if name.endswith(")")]
    constant_columns = [
        index
        for index in range(2, date_columns[0] if date_columns else 0)
        if len(values := {row[index] for row in sheet.rows.values()}) == 1
        and re.fullmatch(r"\d+[.,]?\d*", values.pop())
    ]
    inferred_max_column = constant_columns[-1] if constant_columns else None
    max_column = sheet.find_column("Maximum Grade") or inferred_max_column
    grade_column = sheet.find_column("Grade") or (max_column - 1 if max_column else None)
    if not grade_column or not date_columns:
        raise GraderError(
            f"{sheet.path} lacks `Grade` or `Last modified (grade)`. Download the grading "
            "worksheet again."
        )
    identifier_column = sheet.find_column("Identifier") or 0
    time_column: int | None
    name_column: int | None
    if sheet.find_column("Identifier") is None:
        time_column = date_columns[0]
        comment_column = date_columns[-1] + 1 if date_columns[-1] + 1 < len(header) else None
        name_column, group_columns = 1, list(range(2, grade_column))
    else:
        time_column = sheet.find_column("Last modified (submission)")
        comment_column = sheet.find_column("Feedback comments")
        name_column = sheet.find_column("Full name")
        group_columns = list(sheet.find_columns("Group").values())
    people = []
    for row, cells in sheet.rows.items():
        if not (match := _PARTICIPANT.fullmatch(cells[identifier_column])):
            raise sheet.build_error(
                row, 'it should start with an identifier such as "Participant 12".'
            )
        time = parse_timestamp(cells[time_column]) if time_column is not None else None
        is_late = bool(re.search(r"\blate\b", "".join(_get_cells(sheet, row, "Status"))))
        person = Person(
            row,
            "" if name_column is None else cells[name_column],
            match[1],
            [match[1]],
            Upload(time, is_late),
            anonymous_name=match[0].removesuffix(match[1]),
            group_names=tuple(cells[index] for index in group_columns),
        )
        people.append(person)
    out_of = sheet.parse_number(people[0].row, max_column) if max_column and people else None
    return Roster(
        "moodle",
        sheet,
        people,
        [GradeColumn(grade_column, header[grade_column], out_of)],
        {header[index]: index for index in (identifier_column, name_column) if index is not None},
        comment_column=comment_column,
        modified_column=sheet.find_column("Last modified (grade)") or date_columns[-1],
    )
