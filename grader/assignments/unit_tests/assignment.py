"""The unit-tests assignment. It has no agent: the pipeline runs the tests, as for any rubric."""

from grader.assignments.base import Assignment
from grader.evaluation.criteria import measure_error_free_run
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import Assessment
from grader.models.record import Record
from grader.submissions.submission import Submission


class Settings(Record):
    pass


class UnitTestsAssignment(Assignment[Settings, None]):
    settings_type = Settings
    measured_criteria = ()
    probe = "grader.runtime.probe"

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[None]:
        return runner(submission.notebook, lambda _client: None)

    def assess(self, run: NotebookRun[None], submission: Submission) -> Assessment:
        measurement = measure_error_free_run(submission, run.errors)
        succeeded, summary = bool(measurement.fraction), measurement.evidence
        return Assessment(measurements={}, succeeded=succeeded, trained=False, summary=summary)


ASSIGNMENT = UnitTestsAssignment
