"""Read the file that lists the members of each group."""

from collections import defaultdict
from pathlib import Path

from grader.lms.matching import PersonIndex
from grader.lms.roster import Person, Roster
from grader.storage.spreadsheets import read_sheet

_GROUP_HEADERS = ("group", "group name", "group_name", "group code")
_ID_HEADERS = (
    *("canvas_user_id", "login_id", "user_id", "id", "sis login id", "sis user id"),
    *("orgdefinedid", "username", "user name", "student id"),
)


def read_groups(path: Path, roster: Roster) -> dict[str, list[Person]]:
    """Return the members of each group, by group name."""
    sheet = read_sheet(path, _is_header, "`Group` and one of `ID`, `Username` or `OrgDefinedId`")
    group_column = sheet.find_column(*_GROUP_HEADERS)
    assert group_column is not None
    id_columns = sheet.find_columns(*_ID_HEADERS).values()
    people_by_id = PersonIndex(roster)
    group_by_row: dict[int, str] = {}
    groups: dict[str, list[Person]] = defaultdict(list)
    for row, cells in sheet.rows.items():
        if not (group := cells[group_column]):
            continue
        ids = [cells[index] for index in id_columns if cells[index]]
        matches = (people_by_id.find(value) for value in ids)
        if not (member := next((people[0] for people in matches if len(people) == 1), None)):
            raise sheet.build_error(
                row, f"none of the ids {ids} identifies one student on the roster."
            )
        if group_by_row.setdefault(member.row, group) != group:
            raise sheet.build_error(row, f"{member} is already in {group_by_row[member.row]!r}.")
        if member not in groups[group]:
            groups[group].append(member)
    return dict(groups)


def _is_header(row: list[str], _next_row: list[str]) -> bool:
    names = {name.casefold() for name in row}
    return not (names.isdisjoint(_GROUP_HEADERS) or names.isdisjoint(_ID_HEADERS))
