"""The record of a run. The runtime reports most of it, so it is observed and not verified."""

from typing import Literal

from pydantic import Field

from grader.models.record import Record

# The cause of a cell's error: see `grader.runtime.cell_errors`. "limit" and "died" are
# set by the trusted process.
Cause = Literal[
    "student",
    "library",
    "harmless",
    "stop",
    "seed",
    "import",
    "input",
    "sandbox",
    "grader",
    "limit",
    "died",
]


class CurvePoint(Record):
    step: int
    games: int
    win_rate: float
    mean_reward: float
    # The standard deviation of the episodes' returns, and the fraction of actions that explored.
    reward_deviation: float | None = None
    exploration_rate: float | None = None


class Symptom(Record):
    """A fault in a learner, observed while it trained. `code` is that of its finding."""

    code: str = Field(max_length=50)
    # A sentence for the student, with the measured values.
    evidence: str = Field(max_length=600)
    cell: int | None = None
    line: int | None = None


class TrainingRecord(Record):
    steps: int = 0
    budget_stop_count: int = 0
    episode_count: int = 0
    episodes_with_updates: int = 0
    updates: int = 0
    # Whether every update had the same targets, and so none came from a transition.
    has_constant_targets: bool = False
    # The step budget, with any extensions.
    final_budget: int = 0
    fast_updates: int = 0
    plain_updates: int = 0
    batch_updates: int = 0
    replays: int = 0
    fallbacks: list[str] = Field(default=[], max_length=5)
    curve: list[CurvePoint] = Field(default=[], max_length=200)
    symptoms: list[Symptom] = Field(default=[], max_length=50)


class CellError(Record):
    # Counted from 1 among the non-empty code cells, as Jupyter's "Run all" numbers them.
    cell: int
    name: str = Field(max_length=200)
    message: str = Field(max_length=2000)
    line: int | None = None
    # The cell and line where it was raised, which may be in a function that this cell called.
    raised_at: tuple[int, int] | None = None
    cause: Cause = "student"
    module: str | None = Field(default=None, max_length=200)
    traceback: str = ""

    @property
    def is_deductible(self) -> bool:
        """Whether the notebook would have failed here on the student's own machine too."""
        return self.cause not in ("harmless", "stop", "seed", "input", "sandbox", "grader")


def find_deductible_error(errors: list[CellError]) -> CellError | None:
    """Return the first error that can cost points."""
    return next((error for error in errors if error.is_deductible), None)


class RunRecord(Record):
    training: TrainingRecord = TrainingRecord()
    errors: list[CellError] = []
