"""Interpret the JSON of a Canvas submission."""

import re
from datetime import datetime
from typing import Any

from grader.lms.remote import REPORT_NAME_PATTERN, Feedback, StudentState, compute_digest
from grader.models.lms_identity import Recipient

type _Json = dict[str, Any]


def _compute_version(submission: _Json) -> str:
    file_ids = sorted(file["id"] for file in submission.get("attachments") or [])
    return compute_digest(submission.get("attempt"), submission.get("submitted_at"), file_ids)


def _get_due_date(submission: _Json) -> datetime | None:
    """Return the student's own due date. Work that staff marked as not late is due on arrival."""
    dates = [submission.get("cached_due_date")]
    if submission.get("late_policy_status") in ("none", "extended"):
        dates.append(submission.get("submitted_at"))
    return max((datetime.fromisoformat(date) for date in dates if date), default=None)


def get_submitter_id(submission: _Json) -> str:
    """Return the id of the group that made `submission`, or else of its student."""
    group_id = (submission.get("group") or {}).get("id")
    return f"group-{group_id}" if group_id else str(submission["user_id"])


def build_recipient(submission: _Json) -> Recipient:
    user = submission["user"]
    return Recipient(
        user_id=submission["user_id"],
        name=user["name"],
        other_ids=[str(user[key]) for key in ("login_id", "sis_user_id") if user.get(key)],
        version=_compute_version(submission),
        due=_get_due_date(submission),
    )


def build_state(
    submission: _Json, feedback: Feedback, *, deducts_late_points: bool
) -> StudentState:
    report_names = [
        match[1]
        for comment in sorted(submission["submission_comments"], key=lambda c: int(c["id"]))
        if comment.get("author_id") != submission["user_id"]
        and (match := re.search(rf"Report: ({REPORT_NAME_PATTERN})\s*$", comment["comment"]))
    ]
    return StudentState(
        version=_compute_version(submission),
        due=_get_due_date(submission),
        attempt=submission.get("attempt") or 0,
        # `score` is net of Canvas's late deduction.
        grade=submission.get("entered_score", submission.get("score")),
        has_feedback=report_names[-1:] == [feedback.report_name],
        skip_reason="excused in Canvas" if submission.get("excused") else "",
        has_lms_late_penalty=deducts_late_points and bool(submission.get("late")),
    )
