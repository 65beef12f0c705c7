"""`grader marks`."""

from pathlib import Path
from typing import Annotated

import typer

from grader.cli.marker import MarkerOption, resolve_marker
from grader.cli.parameters import ResultsArgument
from grader.cli.terminal import exit_on_failure, print_lines
from grader.models.errors import GraderError


def run_command(
    directory: ResultsArgument,
    write: Annotated[Path | None, typer.Option(help="A new CSV file to fill in.")] = None,
    read: Annotated[Path | None, typer.Option(help="A CSV file that you filled in.")] = None,
    marker: MarkerOption = "",
) -> None:
    """Export marks to a spreadsheet, or import them from one.

    Example: grader marks results --write marks.csv
    """
    from grader.reports.class_files import write_class_files
    from grader.reports.publisher import PublishingResultStore
    from grader.storage.mark_sheet import import_mark_sheet, write_mark_sheet

    with exit_on_failure():
        store = PublishingResultStore.open_existing(directory)
        if write and not read:
            write_mark_sheet(store, write)
            print_lines(f"Fill in {write}, then run: grader marks {directory} --read {write}")
        elif read and not write:
            change_count = import_mark_sheet(store, read, resolve_marker(marker))
            print_lines(f"Marks that changed: {change_count}")
        else:
            raise GraderError("Pass exactly one of --write and --read.")
        write_class_files(store)
