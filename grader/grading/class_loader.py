"""Discover a class's submissions, and validate them against the roster and the late policy."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from grader.config.late_policy import LatePolicy
from grader.grading import pipeline
from grader.grading.config import GradingConfig
from grader.grading.lateness import find_extensions, get_lms_due_date
from grader.lms.matching import add_roster_metadata, match_roster
from grader.lms.roster import read_roster
from grader.models.errors import GraderError
from grader.submissions.inventory import build_inventory
from grader.submissions.submission import NotGradableError
from grader.submissions.submitted_files import SubmittedFiles


@dataclass(frozen=True)
class ClassSubmissions:
    submissions: list[SubmittedFiles]
    skipped_files: list[str]
    roster_notes: list[str]


def load_class(
    config: GradingConfig, path: Path, output_directory: Path | None, roster_path: Path | None
) -> ClassSubmissions:
    """Discover the submissions to grade. No student code is run.

    Args:
        config: The rubric and assignment.
        path: An LMS download, a directory, or one file.
        output_directory: The results directory, which is excluded from discovery.
        roster_path: A gradebook export to match the students against.

    Returns:
        The submissions, the files that belong to none, and notes for the instructor.

    Raises:
        GraderError: There are no submissions, or the roster or an extension is invalid.
    """
    discovered = pipeline.discover_class(config, path, output_directory)
    submissions, notes = discovered.submissions, []
    if not submissions:
        raise GraderError(f"{path} contains no notebooks, scripts or student directories.")
    if roster_path:
        roster = read_roster(roster_path)
        notes += match_roster({files.student: files.sender for files in submissions}, roster).notes
        submissions = [
            # The API's upload times are exact, and a roster's are not.
            replace(matched, entries=files.entries)
            if files.sender and files.sender.pull
            else matched
            for files, matched in zip(
                submissions, add_roster_metadata(submissions, roster), strict=True
            )
        ]
    if config.rubric.late:
        notes += _validate_late_policy(config.rubric.late, submissions)
    return ClassSubmissions(submissions, discovered.skipped_files, notes)


def _validate_late_policy(policy: LatePolicy, submissions: list[SubmittedFiles]) -> Iterator[str]:
    if untimed_count := sum(files.sender is None for files in submissions):
        yield f"Not from an LMS, and so not checked against the due date: {untimed_count}."
    due_dates = filter(None, map(get_lms_due_date, submissions))
    rubric_due = policy.convert_to_utc(policy.due)
    if count := sum(due.replace(second=0) > rubric_due for due in due_dates):
        yield f"Due later in the LMS than late.due, so the LMS's date applies: {count}."
    extensions = [(files.student, find_extensions(policy, files)) for files in submissions]
    for key in policy.extensions:
        students = [student for student, keys in extensions if key in keys]
        if len(students) > 1:
            names = " and ".join(students)
            raise GraderError(f"late.extensions: {key!r} fits {names}. Use one of those.")
        if not students:
            yield f"The extension for {key!r} matches no submission."


def preview_submission(config: GradingConfig, submitted_files: SubmittedFiles) -> list[str]:
    """Describe what grading would do with each of a student's files."""
    submission, errors = None, []
    try:
        submission = pipeline.load_submission(config, submitted_files)
    except NotGradableError as error:
        errors = [f"Not gradable. {error}"]
    inventory = build_inventory(submitted_files, submission)
    lateness = pipeline.assess_lateness(config, submitted_files, submission, inventory)
    return [
        *errors,
        *inventory.files,
        *filter(None, [lateness.explanation, lateness.review_reason]),
    ]
