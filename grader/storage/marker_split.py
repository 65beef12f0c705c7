"""The division of a class among markers, by student or by manual criterion."""

import zlib
from itertools import cycle
from pathlib import Path
from typing import Literal

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.storage.files import read_record, write_file_atomically

_SPLIT_FILE = ".marker-split.json"

type SplitMode = Literal["student", "criterion"]


class MarkerSplit(Record):
    """The format of .marker-split.json. Without markers, the class is not split."""

    format: Literal[1] = 1
    by: SplitMode = "student"
    markers: list[str] = []
    # The marker of each student, or of each criterion id.
    assignments: dict[str, str] = {}

    def get_marker(self, result: GradingResult, criterion_id: str = "") -> str:
        """Return the assigned marker, or an empty string if the class is not split."""
        if not self.markers:
            return ""
        keys = [*result.previous_names, result.student] if self.by == "student" else [criterion_id]
        # A hash assigns a later submission without moving any other.
        fallback = self.markers[zlib.crc32(keys[0].encode()) % len(self.markers)]
        return next((self.assignments[key] for key in keys if key in self.assignments), fallback)

    def list_criteria(self, result: GradingResult, marker: str) -> list[str]:
        """Return the ids of the manual criteria of `result` that are assigned to `marker`."""
        return [c.id for c in result.manual_criteria if self.get_marker(result, c.id) == marker]

    def list_students(self, results: list[GradingResult], marker: str) -> list[GradingResult]:
        if self.by == "criterion":
            return [result for result in results if self.list_criteria(result, marker)]
        return [result for result in results if self.get_marker(result) == marker]

    def is_done(self, result: GradingResult, marker: str) -> bool:
        """Return whether `marker` has nothing left to do for `result`."""
        if self.by == "student" or marker not in self.markers:
            return result.final_score is not None
        points = [result.points[key] for key in self.list_criteria(result, marker)]
        return result.score_was_set or None not in points


def load_split(output_directory: Path) -> MarkerSplit:
    """Return the stored split. Raise GraderError if the file is damaged."""
    path = output_directory / _SPLIT_FILE
    return read_record(MarkerSplit, path) if path.exists() else MarkerSplit()


def save_split(
    output_directory: Path, results: list[GradingResult], markers: list[str], by: SplitMode
) -> None:
    """Divide the work evenly. Raise GraderError if `markers` cannot each receive some."""
    if duplicates := [marker for marker in markers if markers.count(marker) > 1]:
        raise GraderError(f"The marker {duplicates[0]!r} is listed more than once.")
    if by == "student":
        # Unfinished students first, so that the remaining work is divided evenly too.
        keys = [r.student for r in sorted(results, key=lambda r: r.final_score is not None)]
    else:
        keys = list({c.id: None for result in results for c in result.manual_criteria})
    if len(markers) > len(keys):
        unit = "students" if by == "student" else "manual criteria"
        raise GraderError(f"There are more markers ({len(markers)}) than {unit} ({len(keys)}).")
    split = MarkerSplit(by=by, markers=markers, assignments=dict(zip(keys, cycle(markers))))
    write_file_atomically(output_directory / _SPLIT_FILE, split.model_dump_json(indent=1))
