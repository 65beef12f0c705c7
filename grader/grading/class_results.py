"""Open a class's results directory, and write its class page, similarity page and grades.csv."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from grader.grading.cache_key import identify_rubric
from grader.grading.class_loader import ClassSubmissions
from grader.grading.config import GradingConfig
from grader.grading.pipeline import discover_class, load_submission
from grader.grading.reference_match import load_reference_code
from grader.reports.class_files import ClassNotes, write_class_files
from grader.reports.pages import render_similarity_page
from grader.reports.publisher import PublishingResultStore
from grader.similarity.pairs import find_similar_pairs, hash_ngrams
from grader.storage.files import write_file_atomically
from grader.storage.marks import STORAGE_CODES
from grader.submissions.solution_regions import strip_solution_regions
from grader.submissions.submission import NotGradableError


@contextmanager
def open_class_store(
    config: GradingConfig, directory: Path, roster_path: Path | None = None
) -> Iterator[PublishingResultStore]:
    """Lock a results directory for grading, and record the rubric version and the roster in it.

    Args:
        config: The rubric that the results will be for.
        directory: The results directory. It is created if necessary.
        roster_path: A gradebook export, which is copied for `grader export`.

    Yields:
        The locked store.

    Raises:
        GraderError: `directory` is locked, or contains other files or another rubric's results.
    """
    with PublishingResultStore(directory) as store:
        store.set_rubric(identify_rubric(config))
        if roster_path:
            # Deferred, because the exporters are slow to import.
            from grader.lms.export import save_roster_copy

            save_roster_copy(roster_path, directory)
        yield store


@contextmanager
def write_class_files_on_error(store: PublishingResultStore) -> Iterator[None]:
    """Keep the class page and grades.csv consistent with the results if grading is aborted."""
    try:
        yield
    except BaseException:
        with suppress(OSError):
            write_class_files(store)
        raise


def write_class_summary(
    config: GradingConfig,
    store: PublishingResultStore,
    loaded_class: ClassSubmissions,
    earlier_classes: Sequence[Path],
) -> None:
    """Write the class files, comparing the stored code with itself and with `earlier_classes`."""
    reference = load_reference_code(config.rubric.assignment)
    starter_code = f"{strip_solution_regions(reference)}\n{config.assignment.get_starter_code()}"
    starter_hashes = {*config.assignment.get_starter_hashes(), *hash_ngrams(starter_code)}
    other_sources = {"the reference solution": reference}
    for path in earlier_classes:
        for files in discover_class(config, path).submissions:
            with suppress(NotGradableError):
                code = load_submission(config, files).all_code
                other_sources[f"{files.student} (in {path.name})"] = code
    pairs = find_similar_pairs(store.load_sources(), other_sources, starter_hashes)
    write_file_atomically(store.directory / "similarity.html", render_similarity_page(pairs))
    notes = ClassNotes(
        passed_over=loaded_class.skipped_files,
        about_roster=loaded_class.roster_notes,
        similar_pairs=len(pairs),
    )
    write_class_files(store, notes)


def describe_blocked_results(store: PublishingResultStore) -> Iterator[str]:
    """Yield a line for each storage condition that keeps a result from being final."""
    for result in store.list_summaries():
        for finding in result.findings:
            if finding.code in STORAGE_CODES:
                yield f"Not final: {result.student}. {finding.message}"
