"""`grader check`."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from grader.cli.parameters import RUBRIC_HELP
from grader.cli.terminal import console, exit_on_failure, print_lines


def run_command(
    file: Annotated[Path, typer.Argument(help="Your notebook, or its directory or zip file.")],
    rubric: Annotated[str | None, typer.Option(help=f"{RUBRIC_HELP} Usually inferred.")] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Output directory. By default, only the report is written, to ./."),
    ] = None,
) -> None:
    """Check your own work before you submit it. Exits 0 if it earns every automatic point.

    Example: grader check my-notebook.ipynb
    """
    from grader.sandbox.processes import prestart_fork_server

    # NumPy's import would start threads that busy-wait, on the core that the fork server needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with exit_on_failure(), prestart_fork_server():
        with _pause_garbage_collection():
            from grader.student import local_files, self_check

            submitted_files = local_files.collect_local_files(file)
            directory = file if file.is_dir() else file.parent
            code = local_files.read_submitted_code(submitted_files)
            config = local_files.infer_config(rubric, directory, code)
        print_lines(f"Checking {file.name} as {config.rubric.title}.")
        for warning in local_files.list_submission_warnings(config, submitted_files):
            print_lines(f"Note: {warning}")
        with console.status("Starting") as status:

            def show_progress(attempt_index: int, cell: int, step_count: int) -> None:
                phase = f"cell {cell}, {step_count:,} training steps" if cell else "evaluating"
                max_attempts = config.rubric.training.attempts
                status.update(f"Attempt {attempt_index + 1} of at most {max_attempts}: {phase}")

            result, report = self_check.run_self_check(submitted_files, config, out, show_progress)
    print_lines(*self_check.format_result_lines(result), f"The full report: {report}")
    if result.score is None:
        raise typer.Exit(2)
    raise typer.Exit(1 if result.unmet_criteria else 0)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Imports create little garbage. Later collections, and the one at exit, skip their objects."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
