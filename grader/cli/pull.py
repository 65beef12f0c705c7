"""`grader pull`."""

from pathlib import Path
from typing import Annotated

import typer

from grader.cli.terminal import exit_on_failure, print_lines

AssignmentUrlArgument = Annotated[
    str, typer.Argument(metavar="URL", help="The assignment's page in Canvas or Moodle.")
]


def run_command(
    url: AssignmentUrlArgument,
    out: Annotated[Path, typer.Option(help="Directory for the submissions.")],
) -> None:
    """Download submissions, times, extensions and groups from Canvas or Moodle.

    The API token is read from GRADER_CANVAS_TOKEN or GRADER_MOODLE_TOKEN.

    Example: grader pull https://canvas.example.edu/courses/1/assignments/2 --out submissions
    """
    from grader.lms.connection import open_assignment
    from grader.lms.pull import pull_submissions
    from grader.models.text import format_count

    with exit_on_failure(), open_assignment(url) as assignment:
        print_lines(f"Pulling {assignment.title}.")
        summary = pull_submissions(assignment, out)
    print_lines(
        *summary.messages,
        f"Pulled {format_count(summary.pulled_count, 'submission')}. "
        f"Grade with: grader grade {out} --rubric RUBRIC --out results",
    )
    raise typer.Exit(1 if summary.failure_count else 0)
