"""Build the CSV file that an LMS imports: identity columns, one grade column, final grades."""

import html
import re
from collections.abc import Mapping

from grader.lms.matching import ANONYMOUS_REASON, RosterMatch, split_words
from grader.lms.roster import GradeColumn, Roster
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsName
from grader.models.result import GradingResult
from grader.storage.spreadsheets import format_csv, format_number
from grader.submissions.lms_file_names import is_anonymous

_EXCUSED = "EX"
_END_OF_LINE = "End-of-Line Indicator"
_POINTS_POSSIBLE = "Points Possible"
_ROSTER_REQUIRED = {
    "moodle": "the grading worksheet: without it, a group's id cannot be told from a student's",
    "blackboard": "the Grade Center's download: without its column id, an import adds a new column",
}


def build_grade_file(
    results: Mapping[str, GradingResult],
    roster: Roster,
    roster_match: RosterMatch,
    grade_column: GradeColumn,
) -> tuple[str, list[str]]:
    """Return the CSV text, and messages for the instructor. `results` must all be final."""
    sheet = roster.sheet
    messages = [f"Filled in the column {sheet.header[grade_column.index]!r}."]
    for max_score in {result.max_score for result in results.values()} - {grade_column.out_of}:
        messages.append(
            f"Scores out of {max_score:g} were scaled to its {grade_column.out_of:g} points."
            if grade_column.out_of
            else f"The roster gives no maximum for it, so scores are out of {max_score:g}."
        )
    columns = {**roster.identity_columns, sheet.header[grade_column.index]: grade_column.index}
    if roster.modified_column:
        columns[sheet.header[roster.modified_column]] = roster.modified_column
    if roster.comment_column and any(result.comment for result in results.values()):
        columns[sheet.header[roster.comment_column]] = roster.comment_column

    rows = {}
    for student, people in roster_match.recipients.items():
        if (result := results.get(student)) is None:
            continue
        grade = format_number(result.scale_final_score(grade_column.out_of))
        for person in people:
            cells = list(sheet.rows[person.row])
            if cells[grade_column.index].upper() == _EXCUSED:
                messages.append(f"Left excused: {person}.")
                continue
            cells[grade_column.index] = grade
            if roster.comment_column and result.comment:
                cells[roster.comment_column] = _convert_to_html(result.comment)
            rows[person.row] = ["" if i is None else cells[i] for i in columns.values()]
    header, body = list(columns), [rows[number] for number in sorted(rows)]
    return _format_csv(roster.lms, header, body, grade_column.out_of), messages


def build_minimal_grade_file(
    results: Mapping[str, GradingResult], lms: LmsName, title: str
) -> tuple[str, list[str]]:
    """Like `build_grade_file`, but from the download's ids, for when there is no roster."""
    if lms in _ROSTER_REQUIRED:
        raise GraderError(f"Pass --roster {_ROSTER_REQUIRED[lms]}.")
    rows, messages = [], []
    for student, result in results.items():
        sender, grade = result.sender, format_number(result.final_score)
        if not sender or sender.lms != lms or (lms == "brightspace" and not sender.other_ids):
            messages.append(f"Omitted, because only --roster has the required id: {student}.")
        elif is_anonymous(sender):
            messages.append(f"Omitted: {student}, because {ANONYMOUS_REASON}.")
        elif lms == "canvas":
            rows.append([sender.name, sender.id, "", grade])
        else:
            rows.append([sender.other_ids[0], grade])
    messages.append(
        "No --roster was given, so the grade file is a new one, and not your gradebook's own. "
        "A group assignment needs --roster and --groups."
    )
    header = ["Username", f"{title} Points Grade"]
    if lms == "canvas":
        header = ["Student", "ID", "Section", title]
    max_score = next((result.max_score for result in results.values()), None)
    return _format_csv(lms, header, rows, max_score), messages


def _convert_to_html(comment: str) -> str:
    """Moodle shows a comment as HTML, including the `'` with which a CSV file guards a formula."""
    escaped = "<br>".join(html.escape(comment, quote=False).splitlines())
    return re.sub(r"^\s*([-+=@])", lambda match: f"&#{ord(match[1])};", escaped)


def _format_csv(
    lms: LmsName, header: list[str], rows: list[list[str]], max_score: float | None
) -> str:
    if lms == "brightspace":
        header, rows = [*header, _END_OF_LINE], [[*row, "#"] for row in rows]
    if lms == "canvas" and max_score:
        rows = [[_POINTS_POSSIBLE, *[""] * (len(header) - 2), format_number(max_score)], *rows]
    return format_csv([header, *rows], quote_all=lms == "blackboard")


def select_column(roster: Roster, requested: str | None, rubric_title: str) -> GradeColumn:
    """Return the column that `requested` names or, without it, that the rubric's title names."""
    columns, headers = roster.grade_columns, roster.sheet.header
    if not columns:
        raise GraderError(f"{roster.sheet.path} has no grade column. Export it with one.")
    # A Moodle worksheet belongs to one assignment, and does not name it.
    if roster.lms == "moodle":
        return columns[0]
    name = (requested or rubric_title).casefold()
    matches = [c for c in columns if name in (c.title.casefold(), headers[c.index].casefold())]
    if not matches and requested:
        matches = [column for column in columns if _contains_words(column.title, name)]
    elif not matches:
        matches = [column for column in columns if _contains_words(name, column.title)]
    if len(matches) != 1:
        titles = ", ".join(repr(column.title) for column in columns)
        if len({column.title for column in columns}) < len(columns):
            titles = ", ".join(repr(headers[column.index]) for column in columns)
        raise GraderError(
            f"No single column of {roster.sheet.path} matches {requested or rubric_title!r}. "
            f"Pass --column with one of: {titles}."
        )
    header = headers[matches[0].index]
    if roster.lms == "blackboard" and not re.search(r"\|\s*\d+$", header):
        raise GraderError(
            f"The column {header!r} has no `|ID`, so an import would add a new column. "
            "Download the Grade Center again."
        )
    return matches[0]


def _contains_words(text: str, phrase: str) -> bool:
    return f" {' '.join(split_words(phrase))} " in f" {' '.join(split_words(text))} "
