"""`grader release`."""

from pathlib import Path
from typing import Annotated

import typer

from grader.cli.parameters import RepositoryArgument
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    directory: RepositoryArgument = Path(),
    out: Annotated[Path | None, typer.Option(help="By default, DIR/release.")] = None,
) -> None:
    """Generate the students' starter directory from the reference solution.

    If DIR has no rubric.toml, each assignment in it is released, to its own release/ or OUT/NAME.

    Example: grader release my-course
    """
    from grader.course import layout
    from grader.course.release import build_starter, write_release

    with exit_on_failure():
        sources = layout.find_assignment_directories(directory)
        # All are built first, so that nothing is written if one is invalid.
        starters = {
            source: build_starter(layout.load_repository_config(source), source)
            for source in ([directory] if directory in sources else sources)
        }
        for source, starter in starters.items():
            output_directory = (
                out / source.relative_to(directory) if out else source / layout.RELEASE_DIRECTORY
            )
            write_release(starter.files, output_directory)
            print_lines(
                f"Give students {output_directory}, which contains: "
                + ", ".join(sorted(starter.files)),
                *(f"Warning: {warning}" for warning in starter.warnings),
            )
