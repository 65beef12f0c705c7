"""`grader review`."""

import webbrowser
from typing import Annotated

import typer

from grader.cli.marker import MarkerOption, resolve_marker
from grader.cli.parameters import ResultsArgument
from grader.cli.terminal import exit_on_failure, print_lines


def run_command(
    directory: ResultsArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in your browser.")] = True,
    marker: MarkerOption = "",
    hide_names: Annotated[
        bool, typer.Option("--hide-names", help="Show an alias for each student.")
    ] = False,
) -> None:
    """Mark essays and resolve review findings, in a page that is served on localhost only.

    Example: grader review results
    """
    from grader.reports.publisher import PublishingResultStore
    from grader.review.server import open_review_server

    with exit_on_failure():
        store = PublishingResultStore.open_existing(directory)
        server = open_review_server(store, port, resolve_marker(marker), hide_names=hide_names)
        with server as (url, wait_for_shutdown):
            print_lines(f"Open {url}", "Marks are saved as you make them. Ctrl-C stops.")
            if browser:
                webbrowser.open(url)
            wait_for_shutdown()
