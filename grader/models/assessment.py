"""The measurements and findings of an attempt, before scoring."""

from typing import Literal

from pydantic import Field

from grader.models.record import Record
from grader.models.run_record import CellError, TrainingRecord

# verified: computed by the evaluator. observed: recorded in the sandbox. read: from the source.
Basis = Literal["verified", "observed", "read", "manual"]


class Measurement(Record):
    fraction: float = Field(ge=0, le=1)
    evidence: str
    basis: Basis
    # The 95% interval of `fraction` for the same agent on other episodes.
    elsewhere: tuple[float, float] | None = None


class Finding(Record):
    code: str
    message: str
    advice: str = ""
    # Code to copy, such as an adapter's template.
    snippet: str = ""
    cell: int | None = None
    line: int | None = None
    # Explains no lost points, so reports de-emphasize it.
    minor: bool = False
    # The grade may be wrong, so staff must review it.
    needs_review: bool = False
    staff_only: bool = False
    # The id of the only criterion that it concerns, if its code does not determine that.
    criterion: str = ""


class Figure(Record):
    title: str
    caption: str
    # Rendered by the grader from numeric data only, so it can be embedded unescaped.
    svg: str


class Table(Record):
    title: str
    caption: str = ""
    header: list[str]
    rows: list[list[str]]
    # Whether the columns after the first hold numbers, and not code.
    is_numeric: bool = True


def build_unevaluated_measurement(basis: Basis = "verified") -> Measurement:
    return Measurement(fraction=0, evidence="No agent could be evaluated.", basis=basis)


class Assessment(Record):
    """An assignment's assessment of one attempt."""

    measurements: dict[str, Measurement]
    # Whether the agent met every target, so that no other seed could score higher.
    succeeded: bool
    # Whether a retry would change nothing, as when the agent's weights were submitted.
    is_seed_independent: bool = False
    # Whether this run trained anything. If not, the result does not depend on the seed.
    trained: bool
    # Whether a student-written agent was evaluated, which rules out a blank starter.
    has_student_agent: bool = False
    summary: str
    metrics: dict[str, int | float] = {}
    findings: list[Finding] = []
    tables: list[Table] = []
    figures: list[Figure] = []

    @property
    def shows_attempt(self) -> bool:
        return self.trained or self.succeeded or self.has_student_agent


class UnitTestAssessment(Record):
    """The outcome of a rubric's unit tests."""

    measurements: dict[str, Measurement] = {}
    findings: list[Finding] = []
    tables: list[Table] = []
    # Whether a failed case read a variable, whose value may depend on the training seed.
    may_depend_on_seed: bool = False


class Attempt(Record):
    seed: int
    assessment: Assessment
    training: TrainingRecord
    errors: list[CellError]
    # Whether the notebook's own output announced a success in this run.
    prints_success: bool = False
    # Only the first attempt runs them.
    unit_tests: UnitTestAssessment = UnitTestAssessment()
