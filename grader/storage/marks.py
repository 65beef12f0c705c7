"""Manual marks and overrides. They are stored apart from the result, to survive a regrade."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from grader.models.assessment import Finding
from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import AppliedRubricItem, CriterionScore, GradingResult, Status
from grader.storage.rubric_items import RubricItem

# The keys of markable items other than criteria. A criterion id never contains "_".
LATE_PENALTY_KEY, FINAL_SCORE_KEY, REVIEW_KEY = "late_penalty", "final_score", "review_closed"
STALE_MARK = "mark-on-changed-work"
OUTDATED_RUBRIC = "outdated-rubric"
REGRADE_INCOMPLETE = "regrade-incomplete"
DAMAGED_MARKS = "damaged-marks"
MISSING_RUBRIC_ITEM = "missing-rubric-item"
STORAGE_CODES = (OUTDATED_RUBRIC, REGRADE_INCOMPLETE, DAMAGED_MARKS, MISSING_RUBRIC_ITEM)
# These findings are recomputed on each load. Closing a review does not clear them.
DERIVED_CODES = (STALE_MARK, *STORAGE_CODES)
MARK_FIELDS = {"points", "comment", "reason", "note", "rubric_items"}
_UNGRADED_STATUSES: dict[str, Status] = {
    "not-gradable": "not_gradable",
    "grader-error": "grader_error",
}


class MarkInput(Record):
    key: str
    # None leaves the automatic points, or a manual criterion pending.
    points: float | None = None
    # The student sees the comment, and never the reason.
    comment: str = Field("", max_length=10_000)
    reason: str = Field("", max_length=10_000)
    # The digest of the submission that was marked.
    work: str
    # A staff-only note on a review. Unlike `reason`, it does not close the review.
    note: str = Field("", max_length=10_000)
    # Identifies the mark sheet that the mark was imported from, if any.
    source: str = ""
    # The ids of the rubric items that apply.
    rubric_items: list[str] = []
    # Empty in a mark from a release that did not record it.
    marker: str = ""


class Mark(MarkInput):
    at: datetime
    automatic: float | None
    out_of: float
    # The codes of the findings that required a review when the mark was saved.
    doubts: list[str] = []


class Marks(Record):
    """The format of marks.json. Released marks must keep opening: add keys, never change one."""

    format: Literal[1] = 1
    history: list[Mark] = []

    @property
    def current(self) -> dict[str, Mark]:
        return {mark.key: mark for mark in self.history}

    @property
    def rubric_item_ids(self) -> set[str]:
        return {item_id for mark in self.current.values() for item_id in mark.rubric_items}

    def get_fields(self, key: str) -> dict[str, Any]:
        """Return what was entered for `key`, as arguments for a MarkInput that replaces it."""
        return self.current[key].model_dump(include=MARK_FIELDS) if key in self.current else {}

    def get_revision(self, key: str) -> int:
        return sum(mark.key == key for mark in self.history)


class MarkConflictError(GraderError):
    """The mark changed after the writer read it."""

    def __init__(self, key: str, marks: Marks) -> None:
        super().__init__(f"The mark for {key!r} was changed elsewhere.")
        self.saved = marks.current[key]
        self.revision = marks.get_revision(key)


def check_revision(marks: Marks, mark_input: MarkInput, expected_revision: int) -> None:
    """Raise MarkConflictError if `entered` would replace a value that its writer has not seen."""
    saved = marks.current.get(mark_input.key)
    if marks.get_revision(mark_input.key) == expected_revision or saved is None:
        return
    fields = {*MARK_FIELDS, "work"}
    if saved.model_dump(include=fields) != mark_input.model_dump(include=fields):
        raise MarkConflictError(mark_input.key, marks)


@dataclass(frozen=True)
class MarkableItem:
    title: str
    automatic: float | None
    out_of: float
    is_manual: bool = False


def list_markable_items(result: GradingResult) -> dict[str, MarkableItem]:
    criteria = {
        c.id: MarkableItem(c.title, c.automatic, c.max_points, is_manual=c.basis == "manual")
        for c in result.criteria
    }
    is_graded = _get_ungraded_status(result) is None
    automatic = round(sum(c.automatic or 0 for c in result.criteria), 2) if is_graded else None
    other_items = [
        (LATE_PENALTY_KEY, "Late penalty", result.automatic_late_penalty),
        (FINAL_SCORE_KEY, "Final score", automatic),
        (REVIEW_KEY, "Review", automatic),
    ]
    return criteria | {
        key: MarkableItem(title, points, result.max_score) for key, title, points in other_items
    }


def append_mark(marks: Marks, result: GradingResult, mark_input: MarkInput) -> Marks:
    """Return `marks` with `mark_input` appended. Raise GraderError if it is invalid."""
    item = list_markable_items(result).get(mark_input.key)
    if item is None:
        raise GraderError(f"There is no criterion {mark_input.key!r}.")
    if mark_input.points is not None and not 0 <= mark_input.points <= item.out_of:
        raise GraderError(f"{item.title}: points must be between 0 and {item.out_of:g}.")
    if mark_input.points is not None and not item.is_manual and not mark_input.reason.strip():
        raise GraderError(f"{item.title}: give a reason for overriding the points.")
    mark = Mark(
        **mark_input.model_dump(),
        at=datetime.now(UTC).replace(microsecond=0),
        automatic=item.automatic,
        out_of=item.out_of,
        doubts=_list_review_codes(result),
    )
    previous = marks.current.get(mark.key)
    ignored = {"at", "marker"}
    if previous and previous.model_dump(exclude=ignored) == mark.model_dump(exclude=ignored):
        return marks
    return Marks(history=[*marks.history, mark])


def check_rubric_items(
    marks: Marks, mark_input: MarkInput, rubric_items: Mapping[str, RubricItem]
) -> None:
    """Raise GraderError if `mark_input` adds a rubric item that its criterion does not have."""
    saved = marks.current.get(mark_input.key)
    known_ids = {item.id for item in rubric_items.values() if item.criterion == mark_input.key}
    if set(mark_input.rubric_items) - known_ids - set(saved.rubric_items if saved else ()):
        raise GraderError(f"{mark_input.key} has no such rubric item. Reload the page.")


def find_stale_keys(result: GradingResult, marks: Marks) -> list[str]:
    """Return the keys marked for other work, on another scale, or before automatic grading."""
    items = list_markable_items(result)
    return [
        key
        for key, mark in marks.current.items()
        if key in items
        and (mark.points is not None or mark.rubric_items)
        and (
            (mark.work, mark.out_of) != (result.work, items[key].out_of)
            or (mark.automatic is None and items[key].automatic is not None)
        )
    ]


def can_close_review(result: GradingResult) -> bool:
    return result.score is not None and bool(_list_review_codes(result))


def is_review_closed(result: GradingResult, marks: Marks) -> bool:
    """Return whether a mark with a reason covers the current work and review findings."""
    return any(
        mark.reason
        and mark.work == result.work
        and set(_list_review_codes(result)) <= set(mark.doubts)
        for key, mark in marks.current.items()
        if key == REVIEW_KEY or (key == FINAL_SCORE_KEY and mark.points is not None)
    )


def _apply_criterion_mark(
    criterion: CriterionScore, mark: Mark | None, rubric_items: Mapping[str, RubricItem]
) -> CriterionScore:
    points = criterion.automatic if mark is None or mark.points is None else mark.points
    applied = [
        AppliedRubricItem(id=item.id, comment=item.comment, points=item.points)
        for item in rubric_items.values()
        if mark and item.id in mark.rubric_items
    ]
    if adjustments := [item.points for item in applied if item.points is not None]:
        if points is None and criterion.basis == "manual":
            points = criterion.max_points
        if points is not None:
            points = round(min(max(0.0, points + sum(adjustments)), criterion.max_points), 2)
    return criterion.model_copy(
        update={
            "points": points,
            "comment": mark.comment if mark else "",
            "marker": mark.marker if mark else "",
            "rubric_items": applied,
        }
    )


def apply_marks(
    result: GradingResult, marks: Marks, rubric_items: Mapping[str, RubricItem]
) -> GradingResult:
    """Return `result` with the points, score and status that `marks` imply. Idempotent."""
    current = marks.current

    def get_points(key: str, automatic: float | None) -> float | None:
        mark = current.get(key)
        return automatic if mark is None or mark.points is None else mark.points

    criteria = [_apply_criterion_mark(c, current.get(c.id), rubric_items) for c in result.criteria]
    penalty = get_points(LATE_PENALTY_KEY, result.automatic_late_penalty) or 0
    final_score = get_points(FINAL_SCORE_KEY, None)
    result = result.model_copy(update={"criteria": criteria, "late_penalty": penalty})
    score = result.criteria_total if final_score is None else final_score
    findings = [finding for finding in result.findings if finding.code not in DERIVED_CODES]
    if stale_keys := find_stale_keys(result, marks):
        titles = ", ".join(list_markable_items(result)[key].title for key in stale_keys)
        message = f"The work or the rubric has changed since this was marked: {titles}."
        findings.append(_create_review_finding(STALE_MARK, message))
    is_review_open = _list_review_codes(result) and not is_review_closed(result, marks)
    is_fully_marked = final_score is not None or all(c.points is not None for c in criteria)
    ungraded_status = None if is_fully_marked else _get_ungraded_status(result)
    return result.model_copy(
        update={
            "status": ungraded_status
            or ("needs_review" if stale_keys or is_review_open else "graded"),
            "score": None if ungraded_status else score,
            "findings": findings,
            "score_was_set": final_score is not None,
            "comment": current[FINAL_SCORE_KEY].comment if FINAL_SCORE_KEY in current else "",
        }
    )


def block_result(result: GradingResult, messages: dict[str, str]) -> GradingResult:
    """Keep `result` from being final, with one finding for each code in `messages`."""
    if not messages:
        return result
    findings = [finding for finding in result.findings if finding.code not in messages]
    findings += [_create_review_finding(code, message) for code, message in messages.items()]
    status = "needs_review" if result.status == "graded" else result.status
    return result.model_copy(update={"findings": findings, "status": status})


def _create_review_finding(code: str, message: str) -> Finding:
    return Finding(code=code, message=message, needs_review=True, staff_only=True)


def _list_review_codes(result: GradingResult) -> list[str]:
    return sorted({f.code for f in result.findings if f.needs_review} - {*DERIVED_CODES})


def _get_ungraded_status(result: GradingResult) -> Status | None:
    statuses = (_UNGRADED_STATUSES.get(finding.code) for finding in result.findings)
    return next(filter(None, statuses), None)
