"""Restore the starter's protected cells in a student's notebook."""

import re
from collections.abc import Mapping
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from grader.models.errors import GraderError
from grader.models.notebook import Cell, Notebook, strip_comments
from grader.submissions.file_entries import UnreadableFileError, create_file_entry
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.reference import REFERENCE_DIRECTORY
from grader.submissions.setting_markers import apply_settings
from grader.submissions.solution_regions import SOLUTION_MARKER
from grader.submissions.submission import Submission

# A release has no reference solution, so it carries the originals in this file.
PROTECTED_CELLS_FILE = ".protected.json"
_MARKER = re.compile(r"\s*#+ *PROTECTED\b")
_MIN_SIMILARITY = 0.6
# A marked cell that has grown more than this holds the student's work too.
_MAX_ADDED_LINES = 15

# The source of each protected cell, by its index among the starter's code cells.
type ProtectedCells = dict[int, str]
_ADAPTER: TypeAdapter[ProtectedCells] = TypeAdapter(ProtectedCells)


def load_protected_cells(rubric_directory: Path, settings: Mapping[str, Any]) -> ProtectedCells:
    """Read the originals from the reference solution, or from a release's file."""
    notebooks = list((rubric_directory / REFERENCE_DIRECTORY).glob("*.ipynb"))
    path = notebooks[0] if len(notebooks) == 1 else rubric_directory / PROTECTED_CELLS_FILE
    try:
        if path.suffix == ".json":
            return _ADAPTER.validate_json(path.read_bytes()) if path.is_file() else {}
        cells = read_notebook(create_file_entry(path, path.parent)).code_cells
    except UnreadableFileError, ValidationError:
        raise GraderError(f"{path} cannot be read.") from None
    protected = {
        i: apply_settings(cell.source, settings)
        for i, cell in enumerate(cells)
        if _MARKER.match(cell.source)
    }
    for index, source in protected.items():
        if SOLUTION_MARKER.search(source):
            raise GraderError(f"Cell {index + 1} of {path} is protected, but holds a solution.")
    return protected


def dump_protected_cells(originals: ProtectedCells) -> bytes:
    return _ADAPTER.dump_json(originals)


def restore_protected_cells(submission: Submission, originals: ProtectedCells) -> Submission:
    """Replace each edited protected cell with its original, and insert each missing one."""
    cells = list(submission.notebook.cells)
    code = _normalize_code(submission.notebook.code)
    intact = {_normalize_code(source) for source in originals.values()}
    restored: list[Cell] = []
    for position, source in originals.items():
        original = Cell(source)
        indices = [i for i, cell in enumerate(cells) if cell.is_code and cell.source.strip()]
        if any(_normalize_code(cells[i].source) == _normalize_code(source) for i in indices):
            continue
        unclaimed = [i for i in indices if _normalize_code(cells[i].source) not in intact]
        scores = {index: _score_match(source, cells[index].source) for index in unclaimed}
        if scores and max(scores.values()) >= _MIN_SIMILARITY:
            cells[max(scores, key=scores.__getitem__)] = original
        elif _normalize_code(source) in code:
            # It was merged with other cells, as in a script.
            continue
        else:
            cells.insert(indices[position] if position < len(indices) else len(cells), original)
        restored.append(original)
    if not restored:
        return submission
    notebook = Notebook(tuple(cells), submission.notebook.is_script)
    numbers = [n for n, c in enumerate(notebook.code_cells, 1) if any(c is r for r in restored)]
    return replace(submission, notebook=notebook, restored_cells=numbers)


def _normalize_code(code: str) -> str:
    return strip_comments(code.replace("\r\n", "\n"))


def _score_match(original: str, source: str) -> float:
    """Rate how likely `source` is an edit of `original`. A marked cell always qualifies."""
    first, second = (_normalize_code(code) for code in (original, source))
    if second.count("\n") > first.count("\n") + _MAX_ADDED_LINES:
        return 0
    similarity = SequenceMatcher(None, first.split(), second.split()[:5000]).ratio()
    return similarity + _MIN_SIMILARITY * bool(_MARKER.match(source))
