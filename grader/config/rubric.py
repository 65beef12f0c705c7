"""The rubric's schema. A rubric file overrides keys of its assignment's built-in rubric."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from grader.config.late_policy import LatePolicy
from grader.models.limits import ResourceLimits
from grader.models.record import Record

RUBRIC_FILE = "rubric.toml"
RUBRIC_FORMAT = 1


class Criterion(Record):
    title: str = Field("", description="The name that reports show. By default, the id.")
    points: float = Field(ge=0, le=1e6, description="Full points. 0 disables it.")
    partial_points: float | None = Field(
        None, ge=0, description="A partial result earns this many points times its fraction."
    )
    manual: bool = Field(False, description="Whether staff mark it manually.")
    levels: dict[str, Annotated[float, Field(ge=0, le=100)]] = Field(
        {"Full": 100, "Good": 85, "Partial": 55, "Missing": 0},
        max_length=9,
        description="For a manual criterion: the percentages that `review` puts on keys 1 to 9.",
    )

    tests: str = Field("", description="A pytest file or node id, relative to the rubric.")
    hidden: bool = Field(False, description="Whether students see only how many `tests` passed.")
    hint: str = Field("", description="Shown to a student who fails any of the `tests`.")
    timeout_seconds: float = Field(10, gt=0, le=3600, description="CPU time for one test case.")

    @model_validator(mode="after")
    def _validate_tests(self) -> Self:
        if self.tests and self.manual:
            raise ValueError("a criterion with `tests` cannot be `manual`")
        if not self.tests and (self.hidden or self.hint):
            raise ValueError("`hidden` and `hint` apply only to a criterion with `tests`")
        return self

    @model_validator(mode="after")
    def _validate_partial_points(self) -> Self:
        if self.points and (self.partial_points or 0) > self.points:
            raise ValueError(
                f"partial_points ({self.partial_points:g}) must not exceed points ({self.points:g})"
            )
        return self


class TrainingConfig(Record):
    budget_steps: int = Field(ge=1, description="Training steps after which training is stopped.")
    max_budget_factor: float = Field(
        2,
        ge=1,
        le=100,
        description="While the agent improves, the budget grows up to this multiple.",
    )
    attempts: int = Field(ge=1, le=100, description="Maximum training runs; the best one counts.")
    seed: int = Field(1, ge=0, description="The first attempt's seed. Each retry adds 1.")
    fast_keras: bool = Field(
        True, description="Run small Keras and PyTorch models on compiled kernels."
    )


class Rubric(Record):
    format: Literal[1] = Field(description="The version of this file format.")
    assignment: str = Field(description="Which assignment it grades.")
    title: str = Field(description="The heading of each report.")
    data_files: list[str] = Field(
        [], description="Files that every notebook receives, as paths relative to the rubric."
    )
    training: TrainingConfig
    limits: ResourceLimits = ResourceLimits()
    late: LatePolicy | None = None
    criteria: dict[Annotated[str, StringConstraints(pattern=r"^[a-z0-9][a-z0-9-]*$")], Criterion]
    # Checked against the assignment's own schema.
    settings: dict[str, Any] = {}
