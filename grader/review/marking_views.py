"""The routes of the marking page: one student's marks, and the rubric items."""

import threading
from collections import Counter
from typing import Any

from flask import Blueprint, render_template, request

from grader.models.errors import GraderError
from grader.models.result import GradingResult
from grader.review.document_views import prefetch_essays
from grader.review.session import ReviewSession, format_grade
from grader.storage import marks
from grader.storage.comment_shortcuts import assign_comment_shortcuts
from grader.storage.marker_split import MarkerSplit, load_split
from grader.storage.rubric_items import RubricItemConflictError, RubricItemInput, save_rubric_item

_MAX_REUSABLE_COMMENTS = 30
_PREFETCH_DELAY_SECONDS = 0.3


class _MarkRequest(marks.MarkInput):
    # The revision of this key that the page last read; 0 if it had no mark.
    revision: int = 0


def create_marking_blueprint(session: ReviewSession) -> Blueprint:
    blueprint, store = Blueprint("marking", __name__), session.store

    @blueprint.get("/student/<student>/")
    def get_marking_page(student: str) -> str:
        result, results = store.load_result(student), session.list_results()
        saved_marks, split = store.load_readable_marks(result), load_split(store.directory)
        navigation = _build_navigation(student, results, split, session.marker)
        arguments = store, navigation["links"].values()
        threading.Timer(_PREFETCH_DELAY_SECONDS, prefetch_essays, arguments).start()
        return render_template(
            "marking.html",
            result=result,
            summary=_summarize_grade(result),
            items=marks.list_markable_items(result),
            marks=saved_marks,
            stale_keys=marks.find_stale_keys(result, saved_marks),
            is_closed=marks.is_review_closed(result, saved_marks),
            split=split,
            comments=_list_reusable_comments(session, results),
            rubric_items=store.load_readable_rubric_items(),
            item_counts=Counter(i.id for r in results for c in r.criteria for i in c.rubric_items),
            **navigation,
        )

    @blueprint.post("/student/<student>/")
    def post_mark(student: str) -> tuple[dict[str, object], int]:
        posted = _MarkRequest.model_validate_json(request.get_data())
        fields = posted.model_dump(exclude={"revision", "source", "marker"})
        mark_input = marks.MarkInput(**fields, marker=session.marker)
        try:
            # Held until the revision is read, so that it is this write's.
            with store.lock_student(student):
                result = store.save_marks(student, [mark_input], {posted.key: posted.revision})
                revision = store.load_marks(student).get_revision(posted.key)
        except marks.MarkConflictError as conflict:
            return _summarize_grade(store.load_result(student)) | {
                "message": str(conflict),
                "revision": conflict.revision,
                "saved": conflict.saved.model_dump(include={*marks.MARK_FIELDS, "marker"}),
            }, 409
        finally:
            session.on_change()
        return _summarize_grade(result) | {"message": "Saved.", "revision": revision}, 200

    @blueprint.post("/student/<student>/rubric-items")
    def post_rubric_item(student: str) -> tuple[dict[str, object], int]:
        posted = RubricItemInput.model_validate_json(request.get_data())
        criteria = {criterion.id: criterion for criterion in store.load_result(student).criteria}
        if posted.criterion not in criteria:
            raise GraderError(f"There is no criterion {posted.criterion!r}.")
        try:
            item = save_rubric_item(
                store.directory, posted, criteria[posted.criterion], session.marker
            )
        except RubricItemConflictError as conflict:
            return {"message": str(conflict), "revision": conflict.revision}, 409
        session.on_change()
        return {"message": "Saved.", "id": item.id}, 200

    return blueprint


def _summarize_grade(result: GradingResult) -> dict[str, object]:
    """Return the texts of the page that change when a mark is saved."""
    notice = (
        "A final score is set, so other marks do not change the grade. "
        f"They add up to {result.criteria_total:g}."
    )
    totals = {
        c.id: f"With rubric items: {c.points:g} / {c.max_points:g}"
        for c in result.criteria
        if c.rubric_items and c.points is not None
    }
    return {
        "grade": format_grade(result),
        "final_score_notice": notice if result.score_was_set else "",
        "totals": totals,
    }


def _build_navigation(
    student: str, results: list[GradingResult], split: MarkerSplit, marker: str
) -> dict[str, Any]:
    """Link to the students with the requested finding, or else to those of `marker`."""
    finding = request.args.get("finding", "")
    if finding:
        group = [result for result in results if finding in result.codes]
    else:
        group = split.list_students(results, marker) or results
    members = {student, *(result.student for result in group)}
    group = [result for result in results if result.student in members]
    index = next(index for index, result in enumerate(group) if result.student == student)
    following = [*group[index + 1 :], *group[:index]]
    unmarked = (r for r in following if r.pending_points and not split.is_done(r, marker))
    return {
        "finding_code": finding,
        "position": f"{index + 1} of {len(group)}",
        "links": {
            ("p", "Previous"): group[index - 1] if index else None,
            ("n", "Next"): group[index + 1] if index + 1 < len(group) else None,
            ("u", "Next unmarked"): next(unmarked, None),
            ("q", "Next to review"): next((r for r in following if r.status != "graded"), None),
        },
    }


def _list_reusable_comments(
    session: ReviewSession, results: list[GradingResult]
) -> dict[str, dict[str, int | None]]:
    """Return the digit of each comment, if it has one, by mark key and comment."""
    counts: dict[str, Counter[str]] = {}
    for result in results:
        by_key = {marks.FINAL_SCORE_KEY: result.comment}
        by_key |= {criterion.id: criterion.comment for criterion in result.criteria}
        for key, comment in by_key.items():
            if comment:
                counts.setdefault(key, Counter())[comment] += 1
    comments = {key: [text for text, _ in counter.most_common()] for key, counter in counts.items()}
    digits = assign_comment_shortcuts(session.store.directory, comments)
    return {
        key: {
            text: digits[key].get(text)
            for text in sorted(digits[key], key=digits[key].__getitem__)
            + texts[:_MAX_REUSABLE_COMMENTS]
        }
        for key, texts in comments.items()
    }
