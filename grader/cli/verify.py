"""`grader verify`."""

from pathlib import Path
from typing import Annotated

import typer

from grader.cli.parameters import RepositoryArgument, UnconfinedOption
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    directory: RepositoryArgument = Path(),
    junit: Annotated[Path | None, typer.Option(help="By default, DIR/junit.xml.")] = None,
    unconfined: UnconfinedOption = False,
) -> None:
    """Check each assignment's rubric, reference, starter and samples. Exits 1 if any fails.

    Example: grader verify my-course
    """
    from grader.course.ci_output import write_ci_reports
    from grader.course.verify import verify_repository

    checks = []
    with exit_on_failure():
        for check in verify_repository(directory, confined=not unconfined):
            checks.append(check)
            if check.failure:
                print_lines(f"FAILS  {check.name}. {check.failure}")
            else:
                print_lines(f"ok     {check.name}")
            if check.warning:
                print_lines(f"Warning: {check.warning}")
        for annotation in write_ci_reports(checks, directory, junit or directory / "junit.xml"):
            typer.echo(annotation)
    raise typer.Exit(1 if any(check.failure for check in checks) else 0)
