"""Match students to a roster: by id, and by name only where the match is unambiguous."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

from grader.lms.roster import Person, Roster
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsIdentity
from grader.submissions.lms_file_names import is_anonymous
from grader.submissions.submitted_files import SubmittedFiles

ANONYMOUS_REASON = (
    "Canvas's anonymous ids are in no gradebook; turn anonymous grading off and download again"
)


@dataclass(frozen=True)
class RosterMatch:
    people: dict[str, Person]
    # The reason for each student who has no roster row.
    unmatched: dict[str, str]
    missing: list[Person]
    # The members of each group submission. `people` has only individual submissions.
    groups: dict[str, list[Person]]
    # The unmatched submissions that appear to be a group's.
    unresolved_groups: list[str]

    @property
    def recipients(self) -> dict[str, list[Person]]:
        return {student: [person] for student, person in self.people.items()} | self.groups

    @property
    def notes(self) -> list[str]:
        notes = [
            f"Not matched to the roster: {name}, as {reason}."
            for name, reason in self.unmatched.items()
        ]
        return notes + [f"On the roster, but matched to no submission: {p}." for p in self.missing]


def _normalize_id(text: str) -> str:
    # A spreadsheet drops leading zeros, and may add a decimal.
    return text.removeprefix("#").removesuffix(".0").casefold().lstrip("0")


def split_words(name: str) -> list[str]:
    """Return the words of `name`, without case, accents or punctuation."""
    decomposed = unicodedata.normalize("NFKD", name)
    unaccented = "".join(c for c in decomposed if not unicodedata.combining(c))
    return re.findall(r"[^\W_]+", re.sub("['\u2019]", "", unaccented).casefold())


def _normalize_name(name: str) -> str:
    return " ".join(sorted(split_words(name)))


def _compact_name(name: str) -> str:
    """An LMS removes spaces or punctuation from a name when it builds a filename."""
    return "".join(split_words(name))


class PersonIndex:
    """Looks up a roster's people by any of their ids."""

    def __init__(self, roster: Roster) -> None:
        self._people = defaultdict(list)
        for person in roster.people:
            for key in set(map(_normalize_id, person.ids)):
                self._people[key].append(person)

    def find(self, person_id: str) -> list[Person]:
        return self._people.get(_normalize_id(person_id), [])


def match_roster(
    students: Mapping[str, LmsIdentity | None],
    roster: Roster,
    manual_matches: Mapping[str, str] | None = None,
    groups: Mapping[str, list[Person]] | None = None,
) -> RosterMatch:
    """Assign each submission to one roster row, or to the rows of one group.

    Args:
        students: Each student's LMS identity, or None if the submission is not from a download.
        roster: The gradebook export.
        manual_matches: Roster ids by student, which override automatic matching.
        groups: The members of each group by name. It implies a group assignment.

    Returns:
        The matches, and the reason for each submission that has none.

    Raises:
        GraderError: A manual match names an unknown student, or does not identify one row.
    """
    manual_matches, groups = manual_matches or {}, groups or {}
    by_id = PersonIndex(roster)
    by_download_id, by_name, roster_groups = defaultdict(list), defaultdict(list), defaultdict(list)
    for person in roster.people:
        by_download_id[_normalize_id(person.download_id or "")].append(person)
        by_name[_normalize_name(person.name) or None].append(person)
        for name in set(person.group_names):
            roster_groups[name].append(person)
    for student, person_id in manual_matches.items():
        if student not in students or len(by_id.find(person_id)) != 1:
            raise GraderError(
                f"--match {student}={person_id}: give a student as grades.csv names them, and one "
                "row's id."
            )
    groups_by_name = defaultdict(list)
    for name, members in (groups or roster_groups).items():
        groups_by_name[_compact_name(name)].append(members)
    group_by_row = {member.row: members for members in groups.values() for member in members}

    candidates: dict[str, list[Person]] = {}
    name_keys: dict[str, str] = {}
    group_members: dict[str, list[Person]] = {}
    unmatched: dict[str, str] = {}
    unresolved_groups = []
    for student, sender in students.items():
        if student in manual_matches:
            candidates[student] = by_id.find(manual_matches[student])
        elif sender and is_anonymous(sender):
            unmatched[student] = ANONYMOUS_REASON
        elif named_group := _find_named_group(student, sender, groups_by_name):
            group_members[student] = named_group
        elif sender and sender.lms == roster.lms != "brightspace":
            # Here an id that differs is another person, whatever the name.
            matches = by_download_id[_normalize_id(sender.id)]
            # Canvas puts a member's id on a group's files, and Moodle the group's own id.
            if all(
                _is_own_name(sender, person)
                or (sender.lms == "canvas" and person.row in group_by_row)
                for person in matches
            ):
                candidates[student] = matches
            else:
                unmatched[student] = f"its id is that of {matches[0]}, but its name is not"
                unresolved_groups.append(student)
        else:
            # Brightspace's user id is in no export, and could equal someone else's student number.
            ids = [student, *(sender.other_ids if sender else [])]
            candidates[student] = next(filter(None, map(by_id.find, ids)), [])
            if not candidates[student]:
                name = sender.name if sender and sender.name else student
                name_keys[student] = _normalize_name(name)
    matched_rows = {person.row for matches in candidates.values() for person in matches}
    for student, key in name_keys.items():
        candidates[student] = [person for person in by_name[key] if person.row not in matched_rows]

    row_counts = Counter(matches[0].row for matches in candidates.values() if len(matches) == 1)
    people = {}
    for student, matches in candidates.items():
        if len(matches) == 1 and row_counts[matches[0].row] == 1:
            people[student] = matches[0]
        else:
            unmatched[student] = _describe_mismatch(matches)
    # A member's submission is the group's, unless every member has a submission of their own.
    for student, person in list(people.items()):
        if not all(row_counts[member.row] for member in group_by_row.get(person.row, [])):
            group_members[student] = group_by_row[person.row]
            del people[student]
    row_counts = Counter(person.row for person in people.values())
    row_counts.update(member.row for members in group_members.values() for member in members)
    for student, members in list(group_members.items()):
        if duplicates := [member for member in members if row_counts[member.row] > 1]:
            unmatched[student] = _describe_mismatch(duplicates[:1])
            unresolved_groups.append(student)
            del group_members[student]

    # Outside a group assignment, a submission with no row is a student who has left the course.
    downloaded = [s for s in candidates if (sender := students[s]) and sender.lms == roster.lms]
    if groups or group_members or not any(candidates[student] for student in downloaded):
        unresolved_groups += [student for student in downloaded if not candidates[student]]
    matched = {person.row for person in chain(people.values(), *group_members.values())}
    missing = [person for person in roster.people if person.row not in matched]
    return RosterMatch(people, unmatched, missing, group_members, unresolved_groups)


def _find_named_group(
    student: str, sender: LmsIdentity | None, groups_by_name: Mapping[str, list[list[Person]]]
) -> list[Person]:
    """Return the members of the one group that the submission is named after, if any."""
    names = [student]
    if sender and sender.lms == "blackboard":
        # The assignment's name and the group's may both contain "_".
        parts = sender.feedback_prefix.partition("_attempt_")[0].split("_")
        names = ["".join(parts[index:]) for index in range(1, len(parts))]
    elif sender and sender.lms == "brightspace":
        # The member who submitted may follow the group's name.
        names = [sender.name, sender.name.rpartition(" - ")[0], *sender.other_ids]
    elif sender:
        names = [sender.name or sender.id]
    for name in names:
        if split_words(name) and (matches := groups_by_name.get(_compact_name(name))):
            return matches[0] if len(matches) == 1 else []
    return []


def _is_own_name(sender: LmsIdentity, person: Person) -> bool:
    """Whether the name in the download can be that of `person`, and so is not a group's."""
    if sender.lms == "blackboard":
        return True
    name, words = _compact_name(sender.name), split_words(person.name)
    # An earlier Moodle names each member's copy `Group-Full Name`.
    full_names = filter(None, map(_compact_name, (person.name, person.anonymous_name)))
    if name.endswith(tuple(full_names)) or sorted(name) == sorted("".join(words)):
        return True
    if person.group_names:
        return False
    # A student may have changed part of their name between the download and the export.
    long_words = tuple(word for word in words if len(word) > 2)
    return not words or name.startswith(long_words) or name.endswith(long_words)


def _describe_mismatch(candidates: list[Person]) -> str:
    if len(candidates) == 1:
        return f"another submission also matches {candidates[0]}"
    return f"{' and '.join(map(str, candidates))} all match" if candidates else "no row matches"


def add_roster_metadata(submissions: list[SubmittedFiles], roster: Roster) -> list[SubmittedFiles]:
    """Add what only the roster knows: other ids, for extensions, and Moodle's times."""
    senders = {files.student: files.sender for files in submissions}
    recipients = match_roster(senders, roster).recipients
    return [_add_person_metadata(files, recipients.get(files.student, [])) for files in submissions]


def _add_person_metadata(submitted_files: SubmittedFiles, people: list[Person]) -> SubmittedFiles:
    if not people:
        return submitted_files
    entries = submitted_files.entries
    if upload := next((p.upload for p in people if p.upload.time or p.upload.is_late), None):
        entries = tuple(replace(entry, upload=upload) for entry in entries)
    names = tuple(name for person in people for name in (person.name, *person.ids))
    return replace(submitted_files, entries=entries, roster_names=names)
