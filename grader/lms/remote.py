"""The interface between `pull` and `push` and a platform's API."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from grader.models.lms_identity import LmsName, Recipient

REPORT_NAME_PATTERN = r"report-[0-9a-f]{12}\.html"


def compute_digest(*values: object) -> str:
    """Return 12 hexadecimal digits that identify `values`, which are JSON-like."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class RemoteFile:
    path: str
    submitted_at: datetime
    # Changes whenever the content does.
    version: str
    read: Callable[[], bytes]


@dataclass(frozen=True)
class Submitter:
    """A student, or in a group assignment a group."""

    id: str
    name: str
    user_ids: frozenset[int]


@dataclass(frozen=True)
class RemoteSubmission:
    submitter: Submitter
    recipients: list[Recipient] = field(default_factory=list)
    files: list[RemoteFile] = field(default_factory=list)
    # Why the submission cannot be pulled, or empty.
    skip_reason: str = ""


@dataclass(frozen=True)
class Feedback:
    grade: float
    comment: str
    report: str

    @property
    def report_name(self) -> str:
        """Depends on the content, so that the LMS itself shows whether it has this feedback."""
        return f"report-{compute_digest(self.grade, self.comment, self.report)}.html"


@dataclass(frozen=True)
class StudentState:
    """What the LMS has for one student now."""

    version: str
    due: datetime | None
    attempt: int
    grade: float | None
    has_feedback: bool
    # The comment that sending feedback would replace, with normalized whitespace.
    replaceable_comment: str = ""
    # Why nothing may be sent, or empty.
    skip_reason: str = ""
    has_lms_late_penalty: bool = False


# Receives a user id, and the feedback to compare with the LMS's.
type StateReader = Callable[[int, Feedback], StudentState]


class RemoteAssignment(Protocol):
    """One assignment in an LMS. Its methods are thread-safe."""

    lms: LmsName
    url: str
    title: str
    max_points: float
    # Whether the LMS copies one member's grade to the rest of the group.
    propagates_group_grades: bool
    # The number of students or groups that may be sent at once.
    max_concurrent_sends: int

    def list_submitters(self) -> list[Submitter]: ...

    def list_submissions(self) -> list[RemoteSubmission]:
        """Return one item for each submitter, including those who submitted nothing."""

    def validate_push_settings(self) -> list[str]:
        """Return warnings. Raise GraderError if the assignment cannot take grades in points."""

    def read_state(self, user_id: int, feedback: Feedback) -> StudentState: ...

    def create_preview_reader(self) -> StateReader:
        """Return a `read_state` for a whole class, which may answer from a snapshot."""

    def send_feedback(self, user_id: int, state: StudentState, feedback: Feedback) -> None:
        """Send the parts of `feedback` that `state` lacks."""
