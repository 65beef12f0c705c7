"""What `grader push` has sent, to tell its own grades and comments from those made in the LMS."""

import threading
from pathlib import Path

from grader.lms.remote import Feedback, StudentState, compute_digest
from grader.models.record import Record
from grader.storage.files import read_record, write_file_atomically

_JOURNAL_FILE = ".lms-push.json"


class _Entry(Record):
    # The submission that `grade` was sent for.
    version: str = ""
    grade: float | None = None
    # Recorded before a request, which may take effect although its response is lost.
    pending_grade: float | None = None
    comment_digests: list[str] = []


class _Journal(Record):
    # By assignment URL, then by user id.
    assignments: dict[str, dict[int, _Entry]] = {}


def _compute_comment_digest(comment: str) -> str:
    return compute_digest(comment.split())


class PushJournal:
    """One assignment's journal in a results directory. The caller holds that directory's lock."""

    def __init__(self, directory: Path, assignment_url: str) -> None:
        self._path = directory / _JOURNAL_FILE
        self._journal = read_record(_Journal, self._path) if self._path.exists() else _Journal()
        self._entries = self._journal.assignments.setdefault(assignment_url, {})
        # Concurrent threads update different users, but write the same file.
        self._lock = threading.Lock()

    def can_replace_grade(self, user_id: int, state: StudentState) -> bool:
        """Whether the LMS has the grade that was last sent, or none for work not yet graded."""
        entry = self._entries.get(user_id, _Entry())
        is_new_work = state.grade is None and state.version != entry.version
        return is_new_work or state.grade == entry.grade

    def can_replace_comment(self, user_id: int, state: StudentState, feedback: Feedback) -> bool:
        digests = self._entries.get(user_id, _Entry()).comment_digests
        known = [*digests, *map(_compute_comment_digest, ("", feedback.comment))]
        return _compute_comment_digest(state.replaceable_comment) in known

    def record_intent(self, user_id: int, state: StudentState, feedback: Feedback) -> None:
        entry = self._entries.get(user_id, _Entry())
        digests = sorted({*entry.comment_digests, _compute_comment_digest(feedback.comment)})
        update: dict[str, object] = {"comment_digests": digests}
        # An equal grade that was entered in the LMS does not become the grader's own.
        if state.grade != feedback.grade:
            update |= {"grade": state.grade, "pending_grade": feedback.grade}
        self._save_entry(user_id, entry.model_copy(update=update | {"version": state.version}))

    def confirm_pending_grade(self, user_id: int, state: StudentState) -> None:
        """Record the pending grade as sent, if the LMS has it."""
        entry = self._entries.get(user_id, _Entry())
        if state.grade is not None and state.grade == entry.pending_grade:
            update = {"grade": state.grade, "pending_grade": None}
            self._save_entry(user_id, entry.model_copy(update=update))

    def _save_entry(self, user_id: int, entry: _Entry) -> None:
        with self._lock:
            self._entries[user_id] = entry
            write_file_atomically(self._path, self._journal.model_dump_json())
