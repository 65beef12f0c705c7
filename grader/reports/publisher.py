"""A result store that keeps each student's report.html consistent with result.json."""

from typing import override

from nbformat import NotebookNode

from grader.models.result import GradingResult
from grader.reports.pages import render_student_report
from grader.storage.files import write_file_atomically
from grader.storage.result_store import ResultStore
from grader.storage.student_directory import DAMAGED_RESULT


class PublishingResultStore(ResultStore):
    """A ResultStore that writes report.html whenever it writes result.json."""

    def render_report(self, student: str) -> str:
        """Render from the stored result and marks, because report.html may be outdated."""
        result = self.load_result(student)
        return render_student_report(result, self.load_executed_notebook(student))

    def refresh_reports(self) -> None:
        """Rewrite each result.json and report.html that no longer reflects the stored state."""
        self.list_summaries()
        for cached in self._summaries.values():
            if not cached.is_published:
                with self.lock_student(student := cached.result.student):
                    self._publish(self.load_result(student), self.load_executed_notebook(student))

    @override
    def _publish(self, result: GradingResult, executed: NotebookNode | None) -> None:
        # A placeholder must not overwrite the damaged file.
        if DAMAGED_RESULT in result.codes:
            return
        # In this order, a current result.json implies a current report.html.
        path = self.get_student_directory(result.student) / "report.html"
        write_file_atomically(path, render_student_report(result, executed, link_essays=True))
        super()._publish(result, executed)
