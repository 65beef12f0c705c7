"""The RPC requests of zombie-maze. Both the evaluator and the probe import this."""

from typing import Any

from grader.models.requests import Request

# An action for each test observation, or None where the agent's choice is random.
type PolicySample = list[int | None]


class SamplePolicy(Request[PolicySample]):
    timeout_seconds = 30
    observations: list[dict[str, Any]]
