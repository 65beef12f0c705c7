"""The format of result.json. Released results must keep opening: add keys, never change one."""

from typing import Literal

from grader.models.assessment import Basis, Figure, Finding, Table
from grader.models.errors import GraderError
from grader.models.lms_identity import LmsIdentity
from grader.models.record import Record
from grader.models.run_record import CellError, CurvePoint


class AppliedRubricItem(Record):
    """A reusable comment as the student sees it. Its `points` are included in the criterion's."""

    id: str
    comment: str
    points: float | None = None


class CriterionScore(Record):
    id: str
    # None while a manual mark is pending, or when there is no grade.
    points: float | None
    max_points: float
    title: str
    evidence: str = ""
    basis: Basis | None = None
    # The points before any mark.
    automatic: float | None = None
    comment: str = ""
    # The 95% interval of `points` for the same agent on other episodes.
    elsewhere: tuple[float, float] | None = None
    # For a manual criterion, the points of each level.
    levels: dict[str, float] = {}
    rubric_items: list[AppliedRubricItem] = []
    # Who saved the current mark. Reports do not show it.
    marker: str = ""


class AppliedPatch(Record):
    """The changes that staff made to a copy of the submission, as the student sees them."""

    diff: str
    deduction: float = 0
    comment: str = ""


# Fewer training steps than this, in a run with an error, count as a crash before training.
_MIN_TRAINING_STEPS = 500

Status = Literal["graded", "needs_review", "not_gradable", "grader_error"]
Outcome = Literal["succeeded", "fell-short", "stopped-at-budget", "error", "not-trained"]
KerasPath = Literal["fast", "mixed", "plain", "none"]


class AttemptResult(Record):
    seed: int
    outcome: Outcome
    counted: bool
    score: float
    summary: str
    training_steps: int
    keras_path: KerasPath
    curve: list[CurvePoint] = []


class GradingResult(Record):
    """One student's result. `score` is None if the submission could not be graded."""

    format: Literal[1] = 1
    student: str
    submission: str | None
    status: Status
    score: float | None
    max_score: float
    criteria: list[CriterionScore]
    metrics: dict[str, int | float] = {}
    findings: list[Finding] = []
    attempts: list[AttemptResult] = []
    assignment: str
    title: str
    keras_path: KerasPath = "none"
    confined: bool = True
    errors: list[CellError] = []
    # The names of the essays that are copied into the student's `essays` directory.
    attachments: list[str] = []
    tables: list[Table] = []
    figures: list[Figure] = []
    sender: LmsIdentity | None = None
    # How each submitted file was used, and a digest of them all.
    files: list[str] = []
    work: str = ""
    lateness: str = ""
    late_penalty: float = 0
    automatic_late_penalty: float = 0
    # Whether staff overrode the score, and their comment to the student.
    score_was_set: bool = False
    comment: str = ""
    # Empty in a result from a release that did not record it.
    rubric_version: str = ""
    # Earlier values of `student`, under the same LMS id.
    previous_names: list[str] = []
    reference_curve: list[CurvePoint] = []
    patch: AppliedPatch | None = None

    @property
    def is_fix_candidate(self) -> bool:
        """Whether an error before training cost most of the automatic points."""
        automatic = [c for c in self.criteria if c.basis != "manual"]
        return (
            "cell-error" in self.codes
            and self.metrics.get("training_steps", 0) < _MIN_TRAINING_STEPS
            and 2 * sum(c.automatic or 0 for c in automatic) < sum(c.max_points for c in automatic)
        )

    @property
    def pending_points(self) -> float:
        pending = [criterion for criterion in self.criteria if criterion.points is None]
        return 0 if self.score_was_set else sum(criterion.max_points for criterion in pending)

    @property
    def manual_criteria(self) -> list[CriterionScore]:
        return [criterion for criterion in self.criteria if criterion.basis == "manual"]

    @property
    def criteria_total(self) -> float:
        """The sum of the criteria after penalties, which is the score unless staff set one."""
        deduction = self.patch.deduction if self.patch else 0
        points = sum(criterion.points or 0 for criterion in self.criteria)
        return round(max(0, points - self.late_penalty - deduction), 2)

    @property
    def final_score(self) -> float | None:
        """None until nothing is left to mark or review."""
        return self.score if self.status == "graded" and not self.pending_points else None

    def scale_final_score(self, max_points: float | None) -> float:
        """Return the final score out of an LMS's `max_points`, or as it is without them.

        Raises:
            GraderError: The result is not final, or its rubric has no points to scale.
        """
        if self.final_score is None:
            raise GraderError("the result is not final.")
        if max_points and self.max_score <= 0:
            raise GraderError("the rubric has no points.")
        return round(self.final_score * (max_points / self.max_score if max_points else 1), 2)

    @property
    def points(self) -> dict[str, float | None]:
        """The points by criterion id. None for a criterion that is not marked yet."""
        return {criterion.id: criterion.points for criterion in self.criteria}

    @property
    def codes(self) -> set[str]:
        """The codes of all findings."""
        return {finding.code for finding in self.findings}

    @property
    def unmet_criteria(self) -> list[CriterionScore]:
        """The automatic criteria that are not met in full."""
        return [c for c in self.criteria if c.basis != "manual" and c.points != c.max_points]

    @property
    def review_findings(self) -> list[Finding]:
        """The findings that staff must review."""
        return [finding for finding in self.findings if finding.needs_review or self.score is None]
