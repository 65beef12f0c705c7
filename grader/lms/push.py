"""Plan and send the final grades, comments and reports of a results directory."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from grader.lms.concurrency import map_concurrently
from grader.lms.http_session import LmsUnavailableError
from grader.lms.push_journal import PushJournal
from grader.lms.remote import Feedback, RemoteAssignment, StateReader, StudentState
from grader.models.errors import GraderError
from grader.models.lms_identity import Recipient
from grader.models.result import GradingResult
from grader.reports.publisher import PublishingResultStore
from grader.storage.spreadsheets import format_number

_REMEDY = "pull and grade again"


@dataclass(frozen=True)
class Change:
    recipient: Recipient
    state: StudentState
    grade: float
    report_name: str

    def format_line(self) -> str:
        old, new = format_number(self.state.grade) or "no grade", format_number(self.grade)
        grade = f"{new} (unchanged)" if old == new else f"{old} -> {new}"
        feedback = "" if self.state.has_feedback else ", with feedback"
        return f"{_format_recipient(self.recipient)}: {grade}{feedback}"


@dataclass
class PushPlan:
    # By the result's student name, which may be a group's.
    changes: dict[str, list[Change]] = field(default_factory=dict)
    unchanged_count: int = 0
    # Results that are not final yet.
    omissions: list[str] = field(default_factory=list)
    # Final results that cannot be sent.
    conflicts: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SendOutcome:
    is_sent: bool
    message: str


def _format_recipient(recipient: Recipient) -> str:
    return f"{recipient.name} ({recipient.user_id})"


class GradePusher:
    """Sends the results of `store`, whose lock the caller holds, to `assignment`."""

    def __init__(self, store: PublishingResultStore, assignment: RemoteAssignment) -> None:
        self._store, self._assignment = store, assignment
        self._journal = PushJournal(store.directory, assignment.url)
        self._members: dict[str, frozenset[int]] = {}

    def build_plan(self) -> PushPlan:
        """Compare every result with the LMS, which is only read."""
        results = self._store.list_summaries()
        if not any(map(self._get_recipients, results)):
            raise GraderError(
                f"No result in {self._store.directory} was pulled from {self._assignment.url}. "
                "Check the URL, or use `grader export` for a downloaded zip."
            )
        self._refresh_members()
        id_counts = Counter(r.sender.id for r in results if r.sender and self._get_recipients(r))
        plan, read_state = PushPlan(), self._assignment.create_preview_reader()
        for result in results:
            student = result.student
            if result.final_score is None:
                reason = "a mark is pending" if result.status == "graded" else result.status
                plan.omissions.append(f"Not final: {student} ({reason.replace('_', ' ')}).")
            elif result.sender and id_counts[result.sender.id] > 1:
                plan.conflicts.append(f"Not sent: {student}: another result has the same LMS id.")
            else:
                self._plan_result(student, plan, read_state)
        return plan

    def send_changes(self, plan: PushPlan) -> Iterator[SendOutcome]:
        """Send each change of `plan` that is still exact, and verify it by reading it back."""
        self._refresh_members()
        # No user is a recipient of two results, so their requests are independent.
        for outcomes in map_concurrently(
            lambda student: list(self._send_result(student, plan.changes[student])),
            plan.changes,
            self._assignment.max_concurrent_sends,
        ):
            yield from outcomes

    def _send_result(self, student: str, approved: list[Change]) -> Iterator[SendOutcome]:
        # The confirmation prompt may have been open for a long time.
        feedback = self._plan_result(student, current := PushPlan())
        if feedback is None or current.changes.get(student) != approved:
            yield SendOutcome(False, f"Not sent: {student}: changed since the preview.")
            return
        for change in approved:
            self._journal.record_intent(change.recipient.user_id, change.state, feedback)
        for change in approved:
            name = _format_recipient(change.recipient)
            try:
                self._send_change(change, feedback, is_first=change is approved[0])
            except LmsUnavailableError:
                raise
            except GraderError as error:
                yield SendOutcome(False, f"Failed: {name}: {error}")
            else:
                yield SendOutcome(True, f"Sent: {name}.")

    def _send_change(self, change: Change, feedback: Feedback, *, is_first: bool) -> None:
        user_id, state = change.recipient.user_id, change.state
        if not is_first:
            # The LMS may have copied the previous member's grade.
            state = self._read_state(user_id, feedback)
            expected = [change.state, replace(change.state, grade=feedback.grade)]
            if state not in expected:
                raise GraderError("changed in the LMS since the preview.")
        self._assignment.send_feedback(user_id, state, feedback)
        state = self._read_state(user_id, feedback)
        if state.version != change.state.version:
            raise GraderError(f"the submission was replaced while its grade was sent; {_REMEDY}.")
        if state.grade != feedback.grade:
            stored = format_number(state.grade) or "no grade"
            raise GraderError(f"sent {feedback.grade:g}, but the LMS has {stored}.")
        if not state.has_feedback:
            raise GraderError("the LMS has the grade, but not the comment or the report.")

    def _plan_result(
        self, student: str, plan: PushPlan, read_state: StateReader | None = None
    ) -> Feedback | None:
        """Add a result's changes and conflicts to `plan`. Return None if it cannot be sent.

        Without `read_state`, each recipient's current state is requested from the LMS.
        """
        with self._store.lock_student(student):
            result, report = self._store.load_result(student), self._store.render_report(student)
        try:
            feedback = self._build_feedback(result, report)
            recipients = self._validate_recipients(result)
            states = [self._read_state(r.user_id, feedback, read_state) for r in recipients]
            for recipient, state in zip(recipients, states, strict=True):
                _validate_submission(result, recipient, state)
        except LmsUnavailableError:
            raise
        except GraderError as error:
            plan.conflicts.append(f"Not sent: {student}: {error}")
            return None
        changes, conflicts = [], []
        for recipient, state in zip(recipients, states, strict=True):
            if state.grade == feedback.grade and state.has_feedback and not state.skip_reason:
                plan.unchanged_count += 1
            elif reason := self._find_conflict(result, recipient.user_id, state, feedback):
                conflicts.append(f"Not sent: {_format_recipient(recipient)}: {reason}.")
            else:
                changes.append(Change(recipient, state, feedback.grade, feedback.report_name))
        plan.conflicts += conflicts
        sets_grade = any(change.state.grade != change.grade for change in changes)
        if conflicts and sets_grade and self._assignment.propagates_group_grades:
            plan.conflicts.append(
                f"Not sent: {student}: the LMS would change every member's grade."
            )
        elif changes:
            plan.changes[student] = changes
        return feedback

    def _find_conflict(
        self, result: GradingResult, user_id: int, state: StudentState, feedback: Feedback
    ) -> str:
        if state.skip_reason:
            return state.skip_reason
        if result.late_penalty and state.has_lms_late_penalty:
            return "both the rubric and the LMS would deduct a late penalty"
        if state.grade != feedback.grade and not self._journal.can_replace_grade(user_id, state):
            action = "cleared" if state.grade is None else f"set to {state.grade:g}"
            return f"the grade was {action} in the LMS, and the result is {feedback.grade:g}"
        if not self._journal.can_replace_comment(user_id, state, feedback):
            return "the feedback would replace a comment that was written in the LMS"
        return ""

    def _build_feedback(self, result: GradingResult, report: str) -> Feedback:
        max_points = self._assignment.max_points
        grade = result.scale_final_score(max_points)
        lines = [
            f"Score: {grade:g} / {max_points:g}",
            result.lateness if result.late_penalty else "",
            result.comment,
        ]
        return Feedback(grade, "\n\n".join(filter(None, lines)), report)

    def _get_recipients(self, result: GradingResult) -> list[Recipient]:
        source = result.sender and result.sender.pull
        return source.recipients if source and source.assignment_url == self._assignment.url else []

    def _validate_recipients(self, result: GradingResult) -> list[Recipient]:
        if not result.sender or not (recipients := self._get_recipients(result)):
            raise GraderError("it was not pulled from this assignment.")
        if self._members.get(result.sender.id) != frozenset(r.user_id for r in recipients):
            raise GraderError(f"the enrolment or group changed after the pull; {_REMEDY}.")
        return recipients

    def _refresh_members(self) -> None:
        self._members = {s.id: s.user_ids for s in self._assignment.list_submitters()}

    def _read_state(
        self, user_id: int, feedback: Feedback, read_state: StateReader | None = None
    ) -> StudentState:
        state = (read_state or self._assignment.read_state)(user_id, feedback)
        self._journal.confirm_pending_grade(user_id, state)
        return state


def _validate_submission(result: GradingResult, recipient: Recipient, state: StudentState) -> None:
    if state.version != recipient.version:
        raise GraderError(f"the submission was replaced after the pull; {_REMEDY}.")
    if result.late_penalty and state.due != recipient.due:
        raise GraderError(f"the due date changed after the pull; {_REMEDY}.")
