"""The requests that gym-task's evaluator sends to its probe."""

from grader.models.record import Record
from grader.models.requests import DqnComponentCounts, Request

ADAPTER_FILE = "gym_adapter.py"


class LearningEvidence(Record):
    counts: DqnComponentCounts = DqnComponentCounts()
    # Whether the selected agent has queried a network.
    uses_network: bool = False


class RunAdapter(Request[None]):
    """Run an adapter, and make the agent that it defines the only candidate."""

    timeout_seconds = 120
    source: str


class GetLearningEvidence(Request[LearningEvidence]):
    """Get the evidence for the learning criteria, once the selected agent has played."""
