"""The RPC requests of wumpus. Both the evaluator and the probe import this."""

from typing import Annotated, Literal

from pydantic import Field

from grader.models.record import Record
from grader.models.requests import DiscoveredAgent, Request

# "contract": the documented reset() and act(percept). "percepts": another method that takes a
# percept. "network": a bare network over the provided features. "loop": an episode loop over the
# student's own environment.
type AgentInterface = Literal["contract", "percepts", "network", "loop"]
type _Name = Annotated[str, Field(max_length=100)]

MAX_DIFFERENCES = 20


class DiscoveredPlayer(DiscoveredAgent):
    interface: AgentInterface | None = None
    network_names: list[str] = Field(default=[], max_length=5)
    weight_files_read: list[str] = Field(default=[], max_length=5)


class NetworkUsage(Record):
    # The fraction of actions for which the agent ran a network.
    query_rate: float = Field(0, ge=0, le=1)
    # The fraction of those that agree with the network's highest output.
    agreement_rate: float = Field(1, ge=0, le=1)
    uses_saved_weights: bool = False
    # Whether the agent ran a network that this attempt updated, or an exact copy of one.
    uses_trained_weights: bool = False
    # Whether a decision changed between two surrogate worlds that give the same percepts.
    reads_unseen_cells: bool = False


class EnvironmentReport(Record):
    """The student's own environment. `step_method` is empty if none was seen."""

    # Such as "Environment.step".
    step_method: _Name = ""
    episodes_with_updates: int = Field(0, ge=0)
    # Why its representation of worlds and actions is not known.
    problem: str = Field("", max_length=300)
    world_attributes: list[_Name] = Field(default=[], max_length=10)
    # Its coordinates for the cells (0, 0) and (1, 0).
    start_cells: tuple[tuple[int, int], tuple[int, int]] | None = None
    # Empty unless its actions are numbered.
    action_order: list[_Name] = Field(default=[], max_length=6)
    differences: list[Annotated[str, Field(max_length=300)]] = Field(
        default=[], max_length=MAX_DIFFERENCES
    )


class InspectEnvironment(Request[EnvironmentReport]):
    """Test the student's own environment against the rules."""


class RunAdapter(Request[None]):
    timeout_seconds = 120
    source: str


class FindPlayer(Request[DiscoveredPlayer]):
    """Select the agent, and the interface through which it is called."""


class GetNetworkUsage(Request[NetworkUsage]):
    """Get how far the actions so far came from a network."""
