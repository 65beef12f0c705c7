"""The student's report, the class page and the similarity page."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np
from nbformat import NotebookNode

from grader.models.notebook import strip_leading_blank_lines
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.reports import next_step
from grader.reports.cell_outputs import sanitize_output
from grader.reports.learning_curve import draw_learning_curve
from grader.reports.templating import templates
from grader.similarity.pairs import SimilarPair
from grader.storage.student_directory import get_directory_name

_HISTOGRAM_BINS = 10
_MAX_FINDING_CODES = 10
# These describe the grading, and not the class's work.
_ROUTINE_CODES = (
    "budget-reached",
    "files-passed-over",
    "saved-weights",
    "retrained",
    "other-agent-name",
    "evaluated-code",
    "agent-recognised",
    "adapter-used",
)


def render_student_report(
    result: GradingResult, executed: NotebookNode | None, *, link_essays: bool = False
) -> str:
    """Return a self-contained HTML report, without the findings that are for staff only.

    `link_essays` is only for a report that is stored beside the `essays` directory.
    """
    cells = [
        {
            "lines": strip_leading_blank_lines(cell.source).split("\n"),
            "outputs": [sanitize_output(output) for output in cell.outputs],
        }
        for cell in (executed.cells if executed else [])
        if cell.cell_type == "code" and cell.source.strip()
    ]
    findings = [finding for finding in result.findings if not finding.staff_only]
    major_findings = [finding for finding in findings if not finding.minor]
    current_findings = [f for f in major_findings if next_step.is_finding_current(f, result)]
    return templates.get_template("report.html").render(
        result=result,
        file_name=PurePosixPath(result.submission or "").name,
        findings=findings,
        link_essays=link_essays,
        current_findings=current_findings,
        superseded_findings=[f for f in major_findings if f not in current_findings],
        has_restored_points=next_step.has_restored_points(result),
        weakest_criterion=next_step.find_weakest_criterion(result),
        curves=[
            draw_learning_curve(attempt.curve, attempt.seed, result.reference_curve)
            for attempt in result.attempts
            if len(attempt.curve) > 1
        ],
        cells=cells,
    )


def render_class_page(results: list[GradingResult], notes: Record) -> str:
    scored = [result for result in results if result.score is not None]
    max_score = max((result.max_score - result.pending_points for result in scored), default=1)
    scores = [result.score or 0 for result in scored]
    counts, edges = np.histogram(scores, _HISTOGRAM_BINS, (0, max_score or 1))
    codes = Counter(
        code
        for result in scored
        for code in dict.fromkeys(finding.code for finding in result.findings)
        if code not in _ROUTINE_CODES
    )
    script = templates.get_template("sorting.js").render()
    return templates.get_template("class.html").render(
        results=results,
        get_directory_name=get_directory_name,
        columns={c.id: c.max_points for result in results for c in result.criteria},
        statuses=Counter(result.status for result in results),
        scored_count=len(scored),
        median=np.median(scores or [0]),
        histogram=list(zip(edges, edges[1:], counts, strict=False))[::-1],
        common_codes=codes.most_common(_MAX_FINDING_CODES),
        notes=notes,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_similarity_page(pairs: Sequence[SimilarPair]) -> str:
    return templates.get_template("similarity.html").render(pairs=pairs)
