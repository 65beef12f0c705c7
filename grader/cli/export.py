"""`grader export`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from grader.cli.parameters import ResultsArgument
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    directory: ResultsArgument,
    to: Annotated[
        Literal["brightspace", "canvas", "moodle", "blackboard"], typer.Option(help="Your LMS.")
    ],
    roster: Annotated[
        Path | None,
        typer.Option(help="The gradebook export to fill in. By default, the one given to `grade`."),
    ] = None,
    column: Annotated[
        str | None, typer.Option(help="The assignment's name, if it is not the rubric's title.")
    ] = None,
    match: Annotated[
        list[str] | None,
        typer.Option(metavar="STUDENT=ID", help="Match a student to a row of the roster."),
    ] = None,
    groups: Annotated[
        Path | None, typer.Option(help="For a group assignment, each student's id and group.")
    ] = None,
) -> None:
    """Write the LMS's grade file and feedback zip. Results that are not final are omitted.

    Example: grader export results --to canvas --roster gradebook.csv
    """
    from grader.lms.export import export_results

    matches = {pair.rpartition("=")[0]: pair.rpartition("=")[2] for pair in match or []}
    with exit_on_failure():
        messages = export_results(
            directory,
            to,
            roster_path=roster,
            groups_path=groups,
            column=column,
            manual_matches=matches,
        )
    print_lines(*messages)
