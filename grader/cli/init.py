"""`grader init`."""

from typing import Annotated

import typer

from grader.cli.parameters import RepositoryArgument
from grader.cli.terminal import exit_on_failure, print_lines

_SOURCE_HELP = "A built-in rubric's name, gym-task, unit-tests, taxi-example, or a TOML file."


def run_command(
    rubric: Annotated[str, typer.Argument(help=_SOURCE_HELP)],
    directory: RepositoryArgument,
    name: Annotated[
        str | None, typer.Option(help="Add the assignment as this subdirectory of DIR.")
    ] = None,
    environment: Annotated[
        str | None,
        typer.Option(metavar="ID", help="For gym-task: a Gymnasium id, or file.py:Class."),
    ] = None,
) -> None:
    """Create a course repository with a rubric, a reference and CI, or add an assignment to one.

    Example: grader init gym-task my-course --name hw1 --environment CartPole-v1
    """
    from grader.course.init import create_assignment

    with exit_on_failure():
        created = create_assignment(rubric, directory, name=name, environment=environment)
    print_lines(
        *created.notes,
        f"Read {created.repository / 'README.md'}, then try: grader verify {created.directory}",
    )
