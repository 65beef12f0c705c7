"""Roster parsing and matching."""

import pytest
from helpers.downloads import ROSTERS

from grader.lms.matching import match_roster
from grader.lms.roster import read_roster
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsIdentity


@pytest.fixture
def parse_roster(tmp_path):
    def parse(content):
        path = tmp_path / "roster.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_roster(path)

    return parse


def test_duplicate_names_require_a_manual_match(parse_roster):
    roster = parse_roster(ROSTERS["brightspace"].replace("Two", "One"))
    students = {
        s: LmsIdentity(lms="brightspace", id=n, name="One Sample")
        for s, n in (("a", "101"), ("b", "900"))
    }
    assert match_roster(students, roster).people == {}
    assert match_roster({"a": students["a"]}, roster).people == {}
    assert match_roster(students, parse_roster(ROSTERS["brightspace"])).people == {}
    matched = match_roster(students, roster, {"a": "900"}).people
    assert {student: person.ids for student, person in matched.items()} == {
        "a": ["900"],
        "b": ["101"],
    }


def test_name_never_overrides_id(parse_roster):
    students = {"z": LmsIdentity(lms="moodle", id="5", name="Zoë Sample"), "sample_one": None}
    assert list(match_roster(students, parse_roster(ROSTERS["moodle"])).people) == ["sample_one"]


def test_translated_moodle_worksheet_is_parsed_by_position(parse_roster):
    roster = parse_roster(
        "ID,Name,Status,Bewertung,Bestwertung,Geändert (Abgabe),Geändert (Bewertung),Kommentar\n"
        'Teilnehmer/in101,Zoë Sample,Abgegeben,,"50,00","Freitag, 6. Dezember 2024, 10:00",-,\n'
    )
    (column,), (person,) = roster.grade_columns, roster.people
    assert (column.title, column.out_of, person.ids, person.upload.time) == (
        "Bewertung",
        50,
        ["101"],
        None,
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ROSTERS["brightspace"].replace("OrgDefinedId", "Number"), "lacks `OrgDefinedId`"),
        (ROSTERS["canvas"].replace("100.00", "n/a"), "row 2: Maze .* is 'n/a'"),
        ("name,grade\nA Sample,1\n", "has no header row"),
        (ROSTERS["canvas"].replace("101", "1.01E+11"), "row 3: a spreadsheet has rounded"),
        (ROSTERS["canvas"].replace('"Sample, Zoë"', "Sample, Zoë"), "row 3: it has more cells"),
    ],
    ids=range(5),
)
def test_invalid_roster_error_names_the_cause(parse_roster, content, message):
    with pytest.raises(GraderError, match=message):
        parse_roster(content)
