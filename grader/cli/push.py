"""`grader push`."""

from typing import Annotated

import typer

from grader.cli.parameters import ResultsArgument
from grader.cli.pull import AssignmentUrlArgument
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    directory: ResultsArgument,
    url: AssignmentUrlArgument,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the changes.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Send without confirmation.")] = False,
) -> None:
    """Send final grades, comments and reports to Canvas or Moodle, after showing the changes.

    The API token is read from GRADER_CANVAS_TOKEN or GRADER_MOODLE_TOKEN.

    Example: grader push results https://canvas.example.edu/courses/1/assignments/2
    """
    from grader.lms.connection import open_assignment
    from grader.lms.push import GradePusher
    from grader.reports.publisher import PublishingResultStore

    with (
        exit_on_failure(),
        PublishingResultStore.open_existing(directory) as store,
        open_assignment(url) as assignment,
    ):
        warnings = assignment.validate_push_settings()
        print_lines(f"{assignment.title}, out of {assignment.max_points:g} points.", *warnings)
        pusher = GradePusher(store, assignment)
        plan = pusher.build_plan()
        lines = [change.format_line() for changes in plan.changes.values() for change in changes]
        print_lines(*lines, *plan.omissions, *plan.conflicts)
        print_lines(f"{len(lines)} to send, {plan.unchanged_count} up to date.")
        has_failure = bool(plan.conflicts)
        if lines and not dry_run:
            if not yes:
                typer.confirm("Students may see these at once. Send them?", abort=True)
            sent_count = 0
            for outcome in pusher.send_changes(plan):
                print_lines(outcome.message)
                sent_count += outcome.is_sent
            print_lines(f"Sent {sent_count} of {len(lines)}.")
            has_failure |= sent_count < len(lines)
    raise typer.Exit(1 if has_failure else 0)
