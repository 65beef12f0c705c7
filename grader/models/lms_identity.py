"""A student's identity in an LMS."""

from typing import Literal

from pydantic import AwareDatetime

from grader.models.record import Record

LmsName = Literal["brightspace", "canvas", "moodle", "blackboard", "nbgrader"]


class Recipient(Record):
    """A student who receives a submission's grade, as of `grader pull`."""

    user_id: int
    name: str
    # Usernames and student numbers.
    other_ids: list[str] = []
    # Changes whenever the student's submission is replaced in the LMS.
    version: str
    # The student's own due date, including any extension.
    due: AwareDatetime | None = None


class PullSource(Record):
    """The assignment that `grader pull` read a submission from, and who submitted it."""

    assignment_url: str
    recipients: list[Recipient]

    @property
    def due(self) -> AwareDatetime | None:
        """The latest due date of any recipient."""
        return max((recipient.due for recipient in self.recipients if recipient.due), default=None)


class LmsIdentity(Record):
    """A student's identifiers in an LMS download."""

    lms: LmsName
    id: str
    name: str = ""
    # A username or student number, which some sites add.
    other_ids: list[str] = []
    # The LMS matches a feedback file to the student by this path prefix.
    feedback_prefix: str = ""
    # None unless the submission came from `grader pull`.
    pull: PullSource | None = None
