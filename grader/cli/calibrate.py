"""`grader calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from grader.cli.parameters import RepositoryArgument, UnconfinedOption
from grader.cli.terminal import exit_on_failure, print_lines
from grader.models.text import replace_unprintable

if TYPE_CHECKING:
    from grader.models.assessment import Attempt


def run_command(
    directory: RepositoryArgument = Path(),
    seeds: Annotated[
        int, typer.Option(min=3, max=1000, help="Runs with the current and the proposed settings.")
    ] = 20,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Concurrent runs. By default, one per core.")
    ] = None,
    unconfined: UnconfinedOption = False,
) -> None:
    """Propose the budget, attempts and score bands from runs of the reference solution.

    Prints TOML, and never edits the rubric. Exits 1 if the runs support no proposal.

    Example: grader calibrate my-course --seeds 30
    """
    from grader.course.calibration import summary
    from grader.course.calibration.output import write_calibration_files
    from grader.course.calibration.procedure import NoProposalError, calibrate_repository

    with exit_on_failure():
        try:
            calibration = calibrate_repository(
                directory, seeds, _print_progress, jobs=jobs, confined=not unconfined
            )
        except NoProposalError as error:
            _print_status(str(error))
            raise typer.Exit(1) from None
        for text in (
            *summary.describe_failure_rates(calibration),
            *summary.list_caveats(calibration),
        ):
            print_lines(*summary.format_comment(text))
        print_lines("", *summary.format_proposal(calibration))
        for path in write_calibration_files(calibration, directory):
            _print_status(f"Wrote {path}")


def _print_progress(trial_name: str, run: Attempt) -> None:
    outcome = "succeeded" if run.assessment.succeeded else "failed"
    _print_status(
        f"{trial_name}, seed {run.seed}: {outcome} after {run.training.steps:,} steps. "
        f"{run.assessment.summary}"
    )


def _print_status(message: str) -> None:
    """Print to stderr, so that stdout is valid TOML."""
    typer.echo(replace_unprintable(message), err=True)
