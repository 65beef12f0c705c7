"""Apply the rubric's late policy to a submission."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from grader.config.late_policy import LatePolicy
from grader.models.text import format_count
from grader.submissions.file_entries import Upload
from grader.submissions.submitted_files import SubmittedFiles


@dataclass(frozen=True)
class Lateness:
    penalty: float = 0
    explanation: str = ""
    # Why staff must review the penalty, or empty.
    review_reason: str = ""


def find_extensions(policy: LatePolicy, files: SubmittedFiles) -> dict[str, datetime]:
    """Return the extensions whose key is one of the student's names or ids."""
    names = [files.student, *files.roster_names]
    if files.sender:
        names += [files.sender.id, files.sender.name, *files.sender.other_ids]
        for recipient in files.sender.pull.recipients if files.sender.pull else []:
            names += [recipient.name, str(recipient.user_id), *recipient.other_ids]
    folded_names = {name.casefold() for name in names}
    return {key: due for key, due in policy.extensions.items() if key.casefold() in folded_names}


def get_lms_due_date(files: SubmittedFiles) -> datetime | None:
    """Return the student's due date in the LMS, which only `grader pull` records."""
    return files.sender.pull.due if files.sender and files.sender.pull else None


def compute_lateness(
    policy: LatePolicy | None,
    files: SubmittedFiles,
    upload: Upload,
    essay_uploads: Iterable[Upload],
    max_score: float,
) -> Lateness:
    """Compute the penalty for `upload`. A later essay is reported, but not penalised."""
    if policy is None or upload.time is None:
        if any(entry.upload.is_late for entry in files.entries):
            return Lateness(
                review_reason="The LMS says that this is late. No penalty was computed."
            )
        # Canvas flags every late upload, so an unflagged one is on time.
        if policy and files.sender and files.sender.lms != "canvas":
            remedy = " Grade again with --roster." if files.sender.lms == "moodle" else ""
            return Lateness(review_reason=f"The submission time could not be read.{remedy}")
        return Lateness()
    due_dates = [policy.due, get_lms_due_date(files), *find_extensions(policy, files).values()]
    due = max(filter(None, due_dates), key=policy.convert_to_utc)
    days = policy.count_days_late(upload.time, due)
    essay_times = [essay.time for essay in essay_uploads if essay.time]
    essay_days = max((policy.count_days_late(time, due) for time in essay_times), default=0)
    penalty = round(max_score * min(policy.most_percent, days * policy.percent_per_day) / 100, 2)
    time = f"{policy.convert_to_utc(upload.time).astimezone(ZoneInfo(policy.zone)):%F %H:%M %Z}"
    explanation = f"Submitted {time}, which counts as {format_count(days, 'day')} late."
    note = f"A later document was {format_count(essay_days, 'day')} late, which was not penalised."
    return Lateness(penalty, explanation if days else "", note if essay_days > days else "")
