"""Parse the sender and the upload time from the file names in an LMS download."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from os.path import commonprefix
from zoneinfo import ZoneInfo

from dateutil import parser

from grader.models.lms_identity import LmsIdentity
from grader.submissions.file_entries import FileEntry, UnreadableFileError

# The file name for an online text submission. Its HTML is also valid Markdown.
TEXT_ENTRY = "text entry.md"
MOODLE_DEFAULT_GROUP_ID = "0"

_BRIGHTSPACE = re.compile(
    r"(?P<prefix>(?P<id>\d+)-\d+ - (?P<sender>[^/]+?)) - "
    r"(?P<day>(?:(?! - )[^/])*\d{4},?) (?P<hour>\d{1,2}):?(?P<minute>\d\d)(?P<meridiem>\s?[AP]M)?"
    r"(?: - |/)(?P<file>.+)",
    re.IGNORECASE,
)
_CANVAS = re.compile(
    r"(?P<prefix>(?:(?P<anonymous>(?:LATE_)?anon)_(?P<code>[^\W_]+)"
    r"|(?P<name>[^/\s]*?)(?:_LATE)?_(?P<id>\d+))"
    r"_(?:(?P<attachment>\d+)_|(?=(?:text|link)\.html$)))(?P<file>[^/]+)"
)
# The directory of Moodle's default group has no id.
_MOODLE = re.compile(
    r"(?P<prefix>(?P<name>[^/]+?)(?:_(?P<id>\d+))?_assignsubmission_(?P<kind>[a-z]+)(?:_?/|_))"
    r"(?P<file>.+)"
)
_BLACKBOARD = re.compile(
    r"(?P<stem>(?P<head>[^/]+?_[^/]+?)_attempt_(?P<time>\d{4}(?:-\d\d){5}))(?:_(?P<file>.+)|\.txt)"
)
_RECEIPT_NAME = re.compile(r"^[^:\n]+: (.+) \(([^()\n]+)\)\s*$", re.MULTILINE)

type _Matches = list[tuple[FileEntry, re.Match[str]]]


@dataclass(frozen=True)
class LmsFile:
    entry: FileEntry
    sender: LmsIdentity
    # The path that the student gave it, or None for a file that the LMS added.
    submitted_path: str | None
    time: datetime | None = None
    is_late: bool = False


# dateutil dominates the discovery of a class, which the review page repeats for each fix.
@lru_cache(maxsize=20_000)
def parse_timestamp(text: str) -> datetime | None:
    """Parse a date with an English month name or a leading year. Others are ambiguous."""
    with suppress(ValueError, OverflowError):
        if re.search(r"[A-Za-z]{3}|^\d{4}-", text):
            return parser.parse(text, ignoretz=True)
    return None


def _match_paths(pattern: re.Pattern[str], entries: list[FileEntry]) -> _Matches:
    return [(entry, match) for entry in entries if (match := pattern.fullmatch(str(entry.path)))]


def _read_head(entry: FileEntry) -> str:
    with suppress(UnreadableFileError):
        return entry.read()[:2000].decode("utf-8-sig", errors="replace")
    return ""


def _parse_brightspace_names(entries: list[FileEntry]) -> Iterator[LmsFile]:
    for entry, match in _match_paths(_BRIGHTSPACE, entries):
        fields = match["sender"].split(" - ")
        # A name has a space, and a username or student number has none.
        name = " - ".join(field for field in fields if " " in field) or fields[0]
        sender = LmsIdentity(
            lms="brightspace",
            id=match["id"],
            name=name,
            other_ids=[field for field in fields if " " not in field and field != name],
            feedback_prefix=f"{match['prefix']}/",
        )
        time = f"{match['day']} {match['hour']}:{match['minute']}{match['meridiem'] or ''}"
        yield LmsFile(entry, sender, match["file"], parse_timestamp(time))


def _find_canvas_files(entries: list[FileEntry]) -> _Matches:
    """Return the pattern's matches, without the filenames that Canvas cannot have generated."""
    matches = _match_paths(_CANVAS, entries)
    user_names, attachment_stems = defaultdict(set), defaultdict(set)
    for _, match in matches:
        user_names[match["id"]].add(match["name"])
        # A local copy, such as `work (1).ipynb` or `work.py`, is still the same attachment.
        attachment_stems[match["attachment"]].add(re.split(r"\.| \(\d+\)", match["file"])[0])
    # Canvas lowercases names and never pads ids. A user has one name, and so has an attachment.
    return [
        (entry, match)
        for entry, match in matches
        if (match["anonymous"] or match["name"] == match["name"].lower())
        and not any((match[key] or "").startswith("0") for key in ("id", "attachment"))
        and len(user_names[match["id"]]) == 1
        and (not match["attachment"] or len(attachment_stems[match["attachment"]]) == 1)
    ]


def _parse_canvas_names(entries: list[FileEntry]) -> Iterator[LmsFile]:
    matches = _find_canvas_files(entries)
    # A student's own file name can match by accident, so at least half of the names must match.
    if 2 * len(matches) < len({entry.path.parts[0] for entry in entries}):
        return
    for entry, match in matches:
        sender = LmsIdentity(
            lms="canvas",
            id=match["id"] or match["code"],
            name="anonymous" if match["anonymous"] else match["name"],
            feedback_prefix=match["prefix"],
        )
        is_text_entry = match["file"] in ("text.html", "link.html")
        is_late = "LATE" in match["prefix"].split("_")
        submitted_path = TEXT_ENTRY if is_text_entry else match["file"]
        yield LmsFile(entry, sender, submitted_path, is_late=is_late)


def _parse_moodle_names(entries: list[FileEntry]) -> Iterator[LmsFile]:
    for entry, match in _match_paths(_MOODLE, entries):
        sender = LmsIdentity(
            lms="moodle",
            id=match["id"] or MOODLE_DEFAULT_GROUP_ID,
            name=match["name"],
            feedback_prefix=match["prefix"],
        )
        is_text_entry = match["file"] == "onlinetext.html"
        yield LmsFile(entry, sender, TEXT_ENTRY if is_text_entry else match["file"])


def _parse_blackboard_names(entries: list[FileEntry]) -> Iterator[LmsFile]:
    matches = _match_paths(_BLACKBOARD, entries)
    # The assignment's name and a username may both hold "_". A receipt tells them apart.
    receipts = {
        match["head"]: receipt.groups()
        for entry, match in matches
        if not match["file"]
        and (receipt := _RECEIPT_NAME.search(_read_head(entry)))
        and match["head"].endswith(f"_{receipt[2]}")
    }
    heads = [head.removesuffix(username) for head, (_, username) in receipts.items()]
    common_prefix = commonprefix(heads or [match["head"] for _, match in matches])  # noqa: RUF071
    for entry, match in matches:
        inferred_username = match["head"][common_prefix.rfind("_") + 1 :]
        name, username = receipts.get(match["head"], ("", inferred_username))
        sender = LmsIdentity(
            lms="blackboard", id=username, name=name, feedback_prefix=f"{match['stem']}_"
        )
        year, month, day, *clock = match["time"].split("-")
        time = parse_timestamp(f"{year}-{month}-{day} {':'.join(clock)}")
        yield LmsFile(entry, sender, match["file"], time)


def _parse_nbgrader_names(entries: list[FileEntry]) -> Iterator[LmsFile]:
    submitted = [(e, e.path.parts[1:]) for e in entries if e.path.parts[0] == "submitted"]
    if not any(len(parts) > 2 for _, parts in submitted):
        # When the root is `submitted` itself, only its timestamp files identify it.
        has_timestamps = any(entry.path.parts[2:] == ("timestamp.txt",) for entry in entries)
        submitted = [(entry, entry.path.parts) for entry in entries if has_timestamps]
    times = {
        parts[:2]: _read_timestamp(e) for e, parts in submitted if parts[2:] == ("timestamp.txt",)
    }
    for entry, parts in submitted:
        if len(parts) > 1:
            file = None if parts[2:] == ("timestamp.txt",) else "/".join(parts[1:])
            sender = LmsIdentity(lms="nbgrader", id=parts[0])
            yield LmsFile(entry, sender, file, times.get(parts[:2]))


def _read_timestamp(entry: FileEntry) -> datetime | None:
    with suppress(ValueError, KeyError, OSError):
        day, clock, *zone = _read_head(entry).split()
        return datetime.fromisoformat(f"{day} {clock}").replace(tzinfo=ZoneInfo(*zone or ["UTC"]))
    return None


def is_anonymous(sender: LmsIdentity) -> bool:
    """Whether `sender.id` is a Canvas anonymous id, which no gradebook export contains."""
    return sender.lms == "canvas" and sender.feedback_prefix.startswith(("anon_", "LATE_anon_"))


def accepts_feedback_file(sender: LmsIdentity) -> bool:
    """Whether `sender.feedback_prefix` has the ids that the LMS's feedback import matches on."""
    if sender.pull:
        return False
    if sender.lms == "canvas":
        # A text or URL submission has no attachment id.
        return _CANVAS.fullmatch(f"{sender.feedback_prefix}report.html") is not None
    return (sender.lms, sender.id) != ("moodle", MOODLE_DEFAULT_GROUP_ID)


# The least ambiguous first.
FILE_NAME_PARSERS = (
    _parse_moodle_names,
    _parse_blackboard_names,
    _parse_brightspace_names,
    _parse_nbgrader_names,
    _parse_canvas_names,
)
