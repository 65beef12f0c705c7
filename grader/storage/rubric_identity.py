"""Identify the rubric that an output directory belongs to, and its version."""

import hashlib
import json
from typing import Literal

from grader.models.record import Record
from grader.models.result import GradingResult


def compute_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


class RubricIdentity(Record):
    """The format of .rubric.json. Add keys, never change one."""

    format: Literal[1] = 1
    assignment: str
    # Distinguishes the tasks of an assignment type that accepts any environment.
    environment: str
    title: str
    # A digest of everything in the rubric that can change a grade.
    version: str

    def is_same_task(self, other: RubricIdentity) -> bool:
        return (self.assignment, self.environment) == (other.assignment, other.environment)

    def infer_from_result(self, result: GradingResult) -> RubricIdentity:
        """Return the identity of the rubric behind `result`, for when .rubric.json is missing."""
        # Results do not record their environment, so only the title can distinguish it.
        environment = self.environment if result.title == self.title else ""
        return RubricIdentity(
            assignment=result.assignment, environment=environment, title=result.title, version=""
        )

    def format_label(self) -> str:
        return f"{self.title!r} ({', '.join(filter(None, [self.assignment, self.environment]))})"
