"""Detect a submission that contains one of the published reference solutions."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from grader.config.resources import get_resource_path
from grader.models.assessment import Finding
from grader.models.notebook import strip_comments
from grader.similarity.pairs import iterate_ngrams
from grader.submissions.file_entries import create_file_entry
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.solution_regions import find_solution_regions
from grader.submissions.submission import Submission

_NGRAM_LENGTH = 8
_MIN_OVERLAP = 0.8


def _extract_ngrams(code: str) -> set[tuple[str, ...]]:
    return set(iterate_ngrams(re.findall(r"\w+|\S", strip_comments(code)), _NGRAM_LENGTH))


def _get_path(assignment: str) -> Path:
    return get_resource_path("reference_solutions") / f"{assignment}.ipynb"


@cache
def load_reference_code(assignment: str) -> str:
    path = _get_path(assignment)
    return read_notebook(create_file_entry(path, path.parent)).code if path.exists() else ""


def diagnose_reference_match(assignment: str, submission: Submission) -> Iterator[Finding]:
    regions = find_solution_regions(load_reference_code(assignment))
    if not regions or (
        submission.disk_path and submission.disk_path.samefile(_get_path(assignment))
    ):
        return
    solution = {ngram for region in regions for ngram in _extract_ngrams(region)}
    overlap = len(solution & _extract_ngrams(submission.all_code)) / len(solution)
    if overlap >= _MIN_OVERLAP:
        yield Finding(
            code="matches-reference-solution",
            message=f"{overlap:.0%} of the published reference solution appears verbatim.",
            needs_review=True,
            staff_only=True,
        )
