"""Findings about the submitted files."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from grader.models.assessment import Assessment, Finding
from grader.submissions.program_analysis import find_code_in_markdown
from grader.submissions.submission import Relevance, Submission


def diagnose_submitted_files(submission: Submission) -> Iterator[Finding]:
    """Report ambiguous, withheld and skipped files, and code in a Markdown cell."""
    paths = [submission.path, *submission.alternatives, *submission.skipped_files]
    common_directory = Path(os.path.commonpath([path.parent for path in paths]))

    def shorten_path(path: PurePosixPath) -> str:
        return str(path.relative_to(common_directory))

    graded_name = shorten_path(submission.path)
    if submission.alternatives:
        others = ", ".join(map(shorten_path, submission.alternatives[:10]))
        yield Finding(
            code="several-notebooks",
            message=f"{graded_name} counts, as it scores no less than the other candidates: "
            f"{others}.",
            advice="Submit one notebook only.",
            minor=True,
        )
    if submission.test_file:
        yield Finding(
            code="test-file-appended",
            message=f"{graded_name} ran first, and then {submission.test_file.name}, which starts "
            f"at cell {submission.first_test_cell}.",
            cell=submission.first_test_cell,
            minor=True,
        )
    if cell := next(find_code_in_markdown(submission.notebook, submission.modules.values()), None):
        yield Finding(
            code="code-in-markdown",
            message="A Markdown cell contains code that the notebook needs. Only code cells run.",
            advice="Change the cell's type to Code, then restart the kernel and run all cells.",
            snippet="\n".join(cell.source.strip().splitlines()[:5])[:500],
        )
    if submission.withheld_files:
        names = ", ".join(path.name for path in submission.withheld_files[:10])
        yield Finding(
            code="file-withheld",
            message=f"{graded_name} did not receive these files beside it, because their owner is "
            f"unknown: {names}. If they are the student's, put them with the notebook in a "
            "directory named after the student. If they are the course's, list them in the "
            "rubric's `data_files`. Then grade again.",
            needs_review=True,
            staff_only=True,
        )
    if submission.skipped_files:
        reasons = [
            f"{shorten_path(path)} {reason}" for path, reason in submission.skipped_files.items()
        ]
        suffix = f"; and {len(reasons) - 10} more" if len(reasons) > 10 else ""
        yield Finding(
            code="files-passed-over",
            minor=True,
            message=f"{graded_name} was graded. Skipped: {'; '.join(reasons[:10])}{suffix}.",
            needs_review=bool(submission.unreadable_files),
        )


def diagnose_blank_submission(submission: Submission, assessment: Assessment) -> Iterator[Finding]:
    """Report a notebook that looks like the starter and produced no agent."""
    if submission.relevance is Relevance.BLANK and not assessment.shows_attempt:
        yield Finding(
            code="unfilled-stub",
            message="The notebook has no code that trains an agent, as if the task were left "
            "blank.",
            advice="Fill in the marked part, or check that you submitted the right file.",
        )
