"""Sanitized terminal output, and the mapping from errors to exit codes."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import typer
from rich.console import Console

from grader.models.errors import GraderError
from grader.models.text import replace_unprintable

# Names and messages are untrusted, so they must not be parsed as markup.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_lines(*lines: str) -> None:
    """Print untrusted lines without control characters or GitHub Actions workflow commands."""
    for line in map(replace_unprintable, lines):
        console.print(re.sub(r"^( *):(?=:)", r"\1: ", line).replace("##[", "## ["))


@contextmanager
def exit_on_failure() -> Iterator[None]:
    """Exit with code 2 on GraderError or OSError, and with code 130 on Ctrl-C."""
    try:
        yield
    except (GraderError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from None
    except KeyboardInterrupt:
        typer.echo("Interrupted. Run the same command again to resume.", err=True)
        sys.stdout.flush()
        # The kernels have exited and all writes are atomic, so the threads need not be joined.
        os._exit(130)
