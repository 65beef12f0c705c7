"""The state that the routes of one review server share."""

from collections.abc import Callable
from dataclasses import dataclass
from urllib.parse import quote, urlencode

from grader.models.result import GradingResult
from grader.reports.publisher import PublishingResultStore
from grader.review.aliases import StudentNames


@dataclass(frozen=True)
class ReviewSession:
    store: PublishingResultStore
    # Called after each attempt to save.
    on_change: Callable[[], None]
    marker: str
    names: StudentNames

    def list_results(self) -> list[GradingResult]:
        """Return the summaries, sorted by the name that is shown."""
        return sorted(self.store.list_summaries(), key=lambda r: self.names.get_label(r).casefold())

    def index_results(self) -> dict[str, GradingResult]:
        """Return the summaries by the name that is shown."""
        return {self.names.get_label(result): result for result in self.store.list_summaries()}

    def build_student_url(self, result: GradingResult, finding: str = "") -> str:
        """Return the marking page's URL. With `finding`, its links stay within that group."""
        query = f"?{urlencode({'finding': finding})}" if finding else ""
        return f"/student/{quote(self.names.get_label(result), safe='')}/{query}"


def format_grade(result: GradingResult) -> str:
    status = result.status.replace("_", " ")
    if result.score is None:
        return f"No grade: {status}"
    pending = f", {result.pending_points:g} to mark" if result.pending_points else ""
    status_suffix = f", {status}" if result.status != "graded" else ""
    return f"{result.score:g} / {result.max_score:g}{pending}{status_suffix}"
