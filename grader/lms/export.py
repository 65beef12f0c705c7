"""Write an LMS's grade file and feedback zip, from the results that are final."""

import io
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath

from grader.lms.canvas_attachments import load_canvas_attachments
from grader.lms.grade_file import build_grade_file, build_minimal_grade_file, select_column
from grader.lms.groups import read_groups
from grader.lms.matching import RosterMatch, match_roster
from grader.lms.report_formats import REPORT_CONVERTERS
from grader.lms.roster import read_roster
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsName
from grader.models.result import GradingResult
from grader.reports.publisher import PublishingResultStore
from grader.storage.files import write_file_atomically
from grader.storage.spreadsheets import format_csv
from grader.storage.student_directory import get_directory_name
from grader.submissions.lms_file_names import accepts_feedback_file

# Where `grade --roster` stores its copy, for `export`.
_ROSTER_COPY = "roster.csv"
_MOODLE_INSTRUCTIONS = (
    "Upload the grades first (Upload grading worksheet), and then the zip (Upload feedback files "
    "in a zip). In the other order, Moodle skips the grades as outdated.",
    "Both are off by default: in the assignment's settings, under Feedback types, select \"Offline "
    'grading worksheet" and "Feedback files".',
)


def save_roster_copy(roster_path: Path, output_directory: Path) -> None:
    """Store the roster for `export`, as UTF-8 CSV whatever its original format."""
    sheet = read_roster(roster_path).sheet
    rows = [sheet.header, *sheet.rows.values()]
    write_file_atomically(output_directory / _ROSTER_COPY, format_csv(rows))


def export_results(
    output_directory: Path,
    lms: LmsName,
    *,
    roster_path: Path | None,
    groups_path: Path | None,
    column: str | None,
    manual_matches: Mapping[str, str],
) -> list[str]:
    """Write the grade file and the feedback zip into `output_directory`.

    Args:
        output_directory: The directory that `grader grade` wrote.
        lms: The platform that will import the files.
        roster_path: A gradebook export. Defaults to the copy that `grade --roster` stored.
        groups_path: A file that lists the members of each group.
        column: The grade column's name. Defaults to the one that matches the rubric's title.
        manual_matches: Roster ids by student, which override automatic matching.

    Returns:
        Messages for the instructor.

    Raises:
        GraderError: An input is invalid, or the grade column or a group's members are ambiguous.
    """
    grades_path = output_directory / f"{lms}-grades.csv"
    feedback_path = output_directory / f"{lms}-feedback.zip"
    if grades_path.resolve() in [path.resolve() for path in (roster_path, groups_path) if path]:
        raise GraderError(f"The export replaces {grades_path}, so it cannot also be an input.")
    _remove_previous_export(output_directory, [grades_path, feedback_path])
    store = PublishingResultStore.open_existing(output_directory)
    results = store.list_summaries()
    final_results = {r.student: r for r in results if r.final_score is not None}
    if not roster_path and (output_directory / _ROSTER_COPY).exists():
        roster_path = output_directory / _ROSTER_COPY

    if roster_path:
        roster = read_roster(roster_path)
        if roster.lms != lms:
            raise GraderError(
                f"{roster_path} is an export from {roster.lms.title()}. "
                f"Pass --roster one from {lms.title()}."
            )
        target = select_column(roster, column, results[0].title)
        groups = read_groups(groups_path, roster) if groups_path else None
        senders = {result.student: result.sender for result in results}
        roster_match = match_roster(senders, roster, manual_matches, groups)
        _require_group_members(roster_match, lms)
        grades, messages = build_grade_file(final_results, roster, roster_match, target)
        messages += roster_match.notes
        if roster_match.unmatched:
            messages.append('Match one manually with --match "STUDENT=ID".')
    elif groups_path or manual_matches:
        raise GraderError("--groups and --match need --roster.")
    else:
        grades, messages = build_minimal_grade_file(final_results, lms, column or results[0].title)

    feedback, feedback_messages = _build_feedback_zip(store, final_results.values(), lms)
    write_file_atomically(feedback_path, feedback)
    write_file_atomically(grades_path, grades)
    return [
        *messages,
        *(_describe_omission(result) for result in results if result.final_score is None),
        *feedback_messages,
        f"Upload {grades_path} and {feedback_path}",
        *(_MOODLE_INSTRUCTIONS if lms == "moodle" else ()),
    ]


def _remove_previous_export(output_directory: Path, paths: list[Path]) -> None:
    """Run before anything can fail, so that a failed export leaves no outdated file to upload."""
    if any(path.exists() for path in paths):
        # Raises unless this is a results directory: elsewhere, the files are the user's own.
        PublishingResultStore(output_directory)
    for path in paths:
        path.unlink(missing_ok=True)


def _require_group_members(roster_match: RosterMatch, lms: LmsName) -> None:
    if not roster_match.unresolved_groups:
        return
    details = "".join(
        f"\n  {name!r}: {roster_match.unmatched[name]!r}" for name in roster_match.unresolved_groups
    )
    remedy = (
        "Pass --roster this assignment's grading worksheet, with its `Group` column"
        if lms == "moodle"
        else "Pass --groups a file with a `Group` column and each member's `ID` or `Username`"
    )
    raise GraderError(
        f"Nothing was exported. These may be group submissions, and their members are unknown:"
        f'{details}\n{remedy}. If one is a single student\'s, add --match "STUDENT=ID".'
    )


def _build_feedback_zip(
    store: PublishingResultStore, results: Iterable[GradingResult], lms: LmsName
) -> tuple[bytes, list[str]]:
    """Return the archive, and messages for the instructor."""
    buffer, messages = io.BytesIO(), []
    attachments = load_canvas_attachments(store.directory)
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for result in results:
            student, sender = result.student, result.sender
            name: str | None = None
            if not sender or sender.lms != lms:
                messages.append(f"Not from {lms.title()}, so send the report yourself: {student}.")
            else:
                if accepts_feedback_file(sender):
                    name = f"{sender.feedback_prefix}report.html"
                    if lms == "canvas":
                        name = attachments.select_feedback_name(result)
                if not name:
                    messages.append(
                        f"{lms.title()} cannot import a feedback file for this submission, "
                        f"so send the report yourself: {student}."
                    )
            name = name or f"{get_directory_name(student)}/report.html"
            convert_report = REPORT_CONVERTERS[PurePosixPath(name).suffix]
            archive.writestr(name, convert_report(store.render_report(student)))
    return buffer.getvalue(), messages


def _describe_omission(result: GradingResult) -> str:
    reason = "a mark is pending" if result.status == "graded" else result.status.replace("_", " ")
    detail = f" {result.review_findings[0].message}" if result.review_findings else ""
    return f"Not final, so in neither file: {result.student} ({reason}).{detail}"
