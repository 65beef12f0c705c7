"""`grader gradescope`."""

from pathlib import Path
from typing import Annotated

import typer

from grader.cli.parameters import RubricOption
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    rubric: RubricOption,
    out: Annotated[Path, typer.Option(help="The zip file to write.")] = Path("autograder.zip"),
    torch: Annotated[bool, typer.Option(help="Install PyTorch in the autograder image.")] = True,
) -> None:
    """Build an autograder for Gradescope. It contains the course secret.

    Example: grader gradescope --rubric rubric.toml
    """
    from grader.course.gradescope.package import write_autograder

    with exit_on_failure():
        write_autograder(rubric, out, torch=torch)
    print_lines(f"Upload {out}. Give it at least 1 CPU, 3 GB of memory and a 40-minute timeout.")
