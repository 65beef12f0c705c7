"""`grader grade`."""

import gc
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from grader.cli.parameters import RubricOption, UnconfinedOption
from grader.cli.terminal import console, exit_on_failure, print_lines
from grader.models.errors import GraderError


def run_command(
    path: Annotated[Path, typer.Argument(help="An LMS download, a directory, or one file.")],
    rubric: RubricOption,
    out: Annotated[Path | None, typer.Option(help="Directory for results and reports.")] = None,
    roster: Annotated[
        Path | None, typer.Option(help="Your gradebook export, to list missing submissions.")
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only list the students and files to be graded.")
    ] = False,
    jobs: Annotated[
        int | None, typer.Option(min=1, help="Concurrent attempts. By default, one per core.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    attempts: Annotated[
        int | None, typer.Option(min=1, max=100, help="Maximum training runs per submission.")
    ] = None,
    fast_keras: Annotated[
        bool | None, typer.Option(help="Override the rubric's training.fast_keras.")
    ] = None,
    compare_with: Annotated[
        list[Path] | None,
        typer.Option(exists=True, help="An earlier class's submissions, for the similarity check."),
    ] = None,
    unconfined: UnconfinedOption = False,
) -> None:
    """Grade a class, and write a report for each student.

    Example: grader grade download.zip --rubric treasure-maze --out results
    """
    from grader.grading import class_results
    from grader.grading.batch import grade_submissions
    from grader.grading.class_loader import load_class, preview_submission
    from grader.grading.config import get_rubric_secret_path, load_config
    from grader.grading.executors.factory import open_executor
    from grader.grading.origin import Origin, save_origin
    from grader.lms.canvas_attachments import save_canvas_attachments

    # Parsing notebooks triggers many garbage collections, which need not scan imported modules.
    gc.freeze()
    with exit_on_failure():
        config = load_config(rubric, attempts=attempts, fast_keras=fast_keras)
        loaded_class = load_class(config, path, out, roster)
        submissions = loaded_class.submissions
        for name in loaded_class.skipped_files:
            print_lines(f"Skipped, as it belongs to no submission: {name}")
        print_lines(*loaded_class.roster_notes)
        if dry_run:
            for submission in submissions:
                preview = preview_submission(config, submission)
                print_lines(submission.student, *(f"  {line}" for line in preview))
            print_lines(f"{len(submissions):,} would be graded. Nothing was run or written.")
            return
        if out is None:
            raise GraderError("Missing option --out: the directory for the results.")
        statuses: Counter[str] = Counter()
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
        # The rubric's directory has the hidden tests and the reference solution.
        rubric_directory = Path(rubric).parent if Path(rubric).is_file() else None
        secret_path = get_rubric_secret_path(rubric)
        paths = (path, out, roster, rubric_directory, secret_path, *(compare_with or []))
        with (
            open_executor(
                config,
                scheduler,
                jobs=jobs,
                confined=not unconfined,
                private_paths=filter(None, paths),
            ) as executor,
            class_results.open_class_store(config, out, roster) as store,
        ):
            origin = Origin.from_arguments(rubric, path, roster, attempts, fast_keras)
            save_origin(store, [files.student for files in submissions], origin)
            save_canvas_attachments(out, submissions)
            results = grade_submissions(submissions, config, executor, store)
            with (
                class_results.write_class_files_on_error(store),
                Progress(*columns, console=console) as progress,
            ):
                for result in progress.track(results, len(submissions), description="Grading"):
                    statuses[result.status] += 1
                    score = "no grade" if result.score is None else f"{result.score:g} points"
                    print_lines(f"{result.student}: {result.status}, {score}")
                    if result.score is None:
                        print_lines(f"  {result.findings[0].message}")
            class_results.write_class_summary(config, store, loaded_class, compare_with or [])
            print_lines(*class_results.describe_blocked_results(store))

    print_lines(", ".join(f"{count} {status}" for status, count in sorted(statuses.items())))
    print_lines(f"Open {out / 'index.html'}, or mark with: grader review {out}")
    raise typer.Exit(1 if statuses["grader_error"] else 0)
