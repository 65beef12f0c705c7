"""The routes for many students at once: the overview, the split, and the groups by finding."""

from collections import Counter

from flask import Blueprint, render_template, request

from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.review.session import ReviewSession
from grader.storage import marks
from grader.storage.marker_split import SplitMode, load_split, save_split
from grader.storage.rubric_identity import compute_digest
from grader.storage.rubric_items import RubricItem


class _SplitRequest(Record):
    # One name on each line.
    markers: str
    by: SplitMode


class _GroupRequest(Record):
    # The `_compute_state_digest` that the page showed, by the student's label.
    students: dict[str, str]
    rubric_item: str = ""
    # If not empty, the review is closed with this reason.
    reason: str = ""


def create_class_blueprint(session: ReviewSession) -> Blueprint:
    blueprint, store = Blueprint("class", __name__), session.store

    @blueprint.get("/")
    def get_overview() -> str:
        results, split = session.list_results(), load_split(store.directory)
        shares = {marker: split.list_students(results, marker) for marker in split.markers}
        own_results = shares.get(session.marker) or results
        unfinished = (r for r in own_results if not split.is_done(r, session.marker))
        return render_template(
            "overview.html",
            results=results,
            first_result=next(unfinished, own_results[0]),
            split=split,
            progress={
                marker: (sum(split.is_done(result, marker) for result in share), len(share))
                for marker, share in shares.items()
            },
            finding_counts=Counter(c for r in results for c in sorted(r.codes)).most_common(),
        )

    @blueprint.post("/split")
    def post_split() -> dict[str, str]:
        posted = _SplitRequest.model_validate_json(request.get_data())
        markers = [line.strip() for line in posted.markers.splitlines() if line.strip()]
        save_split(store.directory, session.list_results(), markers, posted.by)
        return {"message": "Saved the split." if markers else "The class is not split."}

    @blueprint.get("/findings/<path:code>")
    def get_finding_group(code: str) -> str:
        return render_template(
            "finding_group.html",
            code=code,
            results=[result for result in session.list_results() if code in result.codes],
            rubric_items=store.load_readable_rubric_items().values(),
            compute_state_digest=_compute_state_digest,
        )

    @blueprint.post("/group-marks")
    def post_group_marks() -> tuple[dict[str, str], int]:
        posted = _GroupRequest.model_validate_json(request.get_data())
        item = store.load_readable_rubric_items().get(posted.rubric_item)
        if posted.rubric_item and not item:
            raise GraderError("There is no such rubric item. Reload the page.")
        if not posted.students or not (item or posted.reason.strip()):
            raise GraderError("Select at least one student, and a rubric item or a review note.")
        results, failures = session.index_results(), []
        for label, digest in posted.students.items():
            if label not in results:
                failures.append(f"{label}: This student was renamed or removed.")
                continue
            try:
                _mark_member(session, results[label].student, digest, item, posted.reason.strip())
            except (GraderError, OSError) as error:
                failures.append(f"{label}: {session.names.redact_text(str(error), results[label])}")
        session.on_change()
        summary = f"Saved for {len(posted.students) - len(failures)} of {len(posted.students)}."
        return {"message": " ".join([summary, *failures])}, 409 if failures else 200

    return blueprint


def _compute_state_digest(result: GradingResult) -> str:
    return compute_digest([result.work, sorted(result.codes)])


def _mark_member(
    session: ReviewSession, student: str, digest: str, item: RubricItem | None, reason: str
) -> None:
    """Add `item` and close the review, and keep everything else in the student's marks."""
    store = session.store
    with store.lock_student(student):
        result, saved = store.load_result(student), store.load_marks(student)
        if _compute_state_digest(result) != digest:
            raise GraderError("The work or its findings have changed. Reload the page.")
        changes: dict[str, dict[str, object]] = {}
        if item:
            if item.criterion in marks.find_stale_keys(result, saved):
                raise GraderError("Confirm the earlier mark on this student's page first.")
            mark = saved.current.get(item.criterion)
            item_ids = dict.fromkeys([*(mark.rubric_items if mark else ()), item.id])
            changes[item.criterion] = {"rubric_items": list(item_ids)}
        if reason and marks.can_close_review(result) and not marks.is_review_closed(result, saved):
            changes[marks.REVIEW_KEY] = {"reason": reason}
        if not changes:
            raise GraderError("There is no open review that a note can close.")
        mark_inputs = [
            marks.MarkInput(
                key=key, work=result.work, marker=session.marker, **saved.get_fields(key) | change
            )
            for key, change in changes.items()
        ]
        store.save_marks(student, mark_inputs)
