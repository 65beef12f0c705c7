"""Reusable comments that carry points. A mark stores only their ids, so an edit applies to all."""

import secrets
from datetime import UTC, datetime
from pathlib import Path
from string import ascii_uppercase
from typing import Literal

import filelock
from pydantic import Field

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import CriterionScore
from grader.storage.files import read_record, write_file_atomically

RUBRIC_ITEMS_FILE = ".rubric-items.json"


class RubricItemInput(Record):
    # Empty for a new item.
    id: str = ""
    criterion: str
    comment: str = Field(max_length=10_000)
    # Added to the criterion's points, so a deduction is negative. None is only a comment.
    points: float | None = None
    # A retired item stays on the students who have it, and is not offered for others.
    is_retired: bool = False
    # The number of times that the item had been saved when the writer read it.
    revision: int = 0


class RubricItem(RubricItemInput):
    # A letter that is never reassigned. Empty once a criterion has used all 26.
    shortcut: str
    marker: str
    at: datetime


class _RubricItemHistory(Record):
    """The format of .rubric-items.json. The last entry of each id applies."""

    format: Literal[1] = 1
    history: list[RubricItem] = []


class RubricItemConflictError(GraderError):
    """The item changed after the writer read it."""

    def __init__(self, saved: RubricItem) -> None:
        points = "no" if saved.points is None else f"{saved.points:+g}"
        super().__init__(
            f"{saved.marker or 'Another marker'} changed this item to {saved.comment!r} "
            f"({points} points). Save again to replace that."
        )
        self.revision = saved.revision


def _read_history(output_directory: Path) -> list[RubricItem]:
    path = output_directory / RUBRIC_ITEMS_FILE
    return read_record(_RubricItemHistory, path).history if path.exists() else []


def load_rubric_items(output_directory: Path) -> dict[str, RubricItem]:
    """Return the items by id, oldest first. Raise GraderError if the file is damaged."""
    return {item.id: item for item in _read_history(output_directory)}


def save_rubric_item(
    output_directory: Path, entered: RubricItemInput, criterion: CriterionScore, marker: str
) -> RubricItem:
    """Create or change an item of `criterion`.

    Raises:
        RubricItemConflictError: The item has changed since `entered.revision`.
        GraderError: `entered` is invalid, or the file is damaged.
    """
    if not entered.comment.strip():
        raise GraderError("A rubric item needs a comment.")
    if abs(entered.points or 0) > (limit := criterion.max_points):
        raise GraderError(f"Points must be between -{limit:g} and {limit:g}.")
    with filelock.FileLock(output_directory / ".rubric-items.lock"):
        history = _read_history(output_directory)
        siblings = {item.id: item for item in history if item.criterion == criterion.id}
        saved = siblings.get(entered.id)
        if entered.id and not saved:
            raise GraderError(f"{criterion.title} has no such rubric item. Reload the page.")
        if saved and saved.revision != entered.revision:
            raise RubricItemConflictError(saved)
        item = RubricItem(
            id=entered.id or secrets.token_hex(6),
            criterion=criterion.id,
            comment=entered.comment.strip(),
            points=entered.points,
            is_retired=entered.is_retired,
            revision=saved.revision + 1 if saved else 1,
            shortcut=saved.shortcut if saved else ascii_uppercase[len(siblings) :][:1],
            marker=marker,
            at=datetime.now(UTC).replace(microsecond=0),
        )
        content = _RubricItemHistory(history=[*history, item]).model_dump_json(indent=1)
        write_file_atomically(output_directory / RUBRIC_ITEMS_FILE, content)
    return item
