"""Check a course repository: its rubric, reference solution, starter and samples."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from grader.config.rubric import RUBRIC_FILE
from grader.config.toml_loader import load_toml
from grader.course import layout
from grader.course.layout import EXPECTED_FILE, SAMPLES_DIRECTORY
from grader.course.reference_solution import REFERENCE_NAME, collect_reference_files
from grader.course.release import build_starter
from grader.grading.batch import grade_submissions
from grader.grading.config import GradingConfig
from grader.grading.executors.factory import open_executor
from grader.grading.pipeline import discover_class
from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import GradingResult, Status
from grader.submissions.file_entries import FileEntry
from grader.submissions.reference import REFERENCE_DIRECTORY, find_reference_notebook
from grader.submissions.submitted_files import SubmittedFiles

_STARTER_NAME = "the blank starter"


class ExpectedOutcome(Record):
    status: Status = "graded"
    min_score: float | None = None
    max_score: float | None = None
    findings: list[str] = []


class ExpectedOutcomes(Record):
    """The schema of expected.toml."""

    format: Literal[1]
    samples: dict[str, ExpectedOutcome] = {}


@dataclass(frozen=True)
class CheckResult:
    name: str
    # The file to fix, relative to the repository's root.
    file: str
    # Empty if the check passed.
    failure: str = ""
    # A possible problem that does not fail the check.
    warning: str = ""


def verify_repository(repository: Path, *, confined: bool) -> Iterator[CheckResult]:
    """Validate each assignment's files, then grade its reference, starter and samples.

    Args:
        repository: The course repository's root, or one assignment's directory.
        confined: Whether to run the notebooks in the sandbox.

    Yields:
        Each check as it finishes. An assignment that fails validation is not graded.

    Raises:
        GraderError: `repository` is not a directory, or the sandbox is unavailable.
    """
    if not repository.is_dir():
        raise GraderError(f"{repository} is not a directory.")
    for directory in layout.find_assignment_directories(repository):
        for check in _verify_assignment(directory, confined=confined):
            if directory == repository:
                yield check
            else:
                name = directory.name
                yield replace(check, name=f"{name}: {check.name}", file=f"{name}/{check.file}")


def _verify_assignment(repository: Path, *, confined: bool) -> Iterator[CheckResult]:
    check = CheckResult("The rubric is valid", RUBRIC_FILE)
    try:
        config = layout.load_repository_config(repository)
        yield check
        check = CheckResult("The starter follows the rubric and leaks nothing", REFERENCE_DIRECTORY)
        release = build_starter(config, repository)
        yield replace(check, warning=" ".join(release.warnings))
        check = CheckResult("Each sample has an expected outcome", EXPECTED_FILE)
        samples, expected = _load_samples(config, repository)
        yield check
    except GraderError as error:
        yield replace(check, failure=str(error))
        return
    path = find_reference_notebook(repository)
    reference = collect_reference_files(config, repository)
    entries = {name: FileEntry.from_bytes(name, data) for name, data in release.files.items()}
    starter = SubmittedFiles(_STARTER_NAME, (entries.pop(path.name),), tuple(entries.values()))
    with open_executor(config, confined=confined) as executor:
        for result in grade_submissions([reference, starter, *samples], config, executor):
            yield _check_result(result, path.relative_to(repository).as_posix(), expected)


def _load_samples(
    config: GradingConfig, repository: Path
) -> tuple[list[SubmittedFiles], dict[str, ExpectedOutcome]]:
    directory, path = repository / SAMPLES_DIRECTORY, repository / EXPECTED_FILE
    samples = discover_class(config, directory).submissions if directory.is_dir() else []
    expected = load_toml(path, ExpectedOutcomes).samples if path.is_file() else {}
    if names := ", ".join(sorted({sample.student for sample in samples} ^ expected.keys())):
        raise GraderError(f"In only one of {SAMPLES_DIRECTORY}/ and {EXPECTED_FILE}: {names}.")
    return samples, expected


def _check_result(
    result: GradingResult, reference_file: str, expected: dict[str, ExpectedOutcome]
) -> CheckResult:
    if result.status == "grader_error":
        return CheckResult(f"Grading {result.student}", reference_file, result.findings[0].message)
    if result.student == REFERENCE_NAME:
        failure = " ".join(_describe_unmet_criteria(result))
        return CheckResult("The reference earns every automatic point", reference_file, failure)
    if result.student == _STARTER_NAME:
        failure = "" if result.unmet_criteria else "It earns them all."
        return CheckResult("The blank starter does not earn every point", reference_file, failure)
    failure = " ".join(_describe_mismatches(result, expected[result.student]))
    return CheckResult(f"Sample {result.student} gets its outcome", EXPECTED_FILE, failure)


def _describe_unmet_criteria(result: GradingResult) -> Iterator[str]:
    for score in result.unmet_criteria:
        yield f"{score.title}: {score.points or 0:g} of {score.max_points:g}. {score.evidence}"
    if result.unmet_criteria and result.findings:
        yield result.findings[0].message


def _describe_mismatches(result: GradingResult, expected: ExpectedOutcome) -> Iterator[str]:
    min_score, max_score, score = expected.min_score, expected.max_score, result.score
    if result.status != expected.status:
        yield f"Expected status {expected.status}, got {result.status}."
    if min_score is not None and (score is None or score < min_score):
        yield f"Expected a score of at least {min_score:g}, got {score}."
    if max_score is not None and (score is None or score > max_score):
        yield f"Expected a score of at most {max_score:g}, got {score}."
    if missing_codes := sorted(set(expected.findings) - result.codes):
        yield f"Missing expected findings: {', '.join(missing_codes)}."
