"""The RPC requests and responses that assignments share. Both sides of the sandbox import this.

An assignment declares its own requests in its `protocol.py`.
"""

from dataclasses import dataclass
from types import get_original_bases
from typing import Any, ClassVar, Literal, dataclass_transform, get_args

from pydantic import ConfigDict, Field
from pydantic.alias_generators import to_snake

from grader.models.record import Record
from grader.models.run_record import RunRecord

INVALID_RESPONSE = "the response was not of the expected form"


@dataclass_transform(frozen_default=True)
class Request[Response]:
    """A call of one probe method. Each direct subclass is a frozen data class.

    `class ComputeQValues(Request[list[float]])` calls the probe's `compute_q_values`, with the
    fields as keyword arguments. Field values must be JSON-serializable.

    Attributes:
        method_name: The class name in snake case.
        response_type: The type argument, against which the client validates the response.
        timeout_seconds: The CPU time that the probe method may use.
    """

    method_name: ClassVar[str]
    response_type: ClassVar[Any]
    timeout_seconds: ClassVar[float] = 20

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.method_name = to_snake(cls.__name__)
        (cls.response_type,) = get_args(get_original_bases(cls)[0])
        dataclass(frozen=True)(cls)


class DiscoveredAgent(Record):
    """The outcome of agent discovery. `name` is None if there was no candidate."""

    name: str | None = Field(max_length=200)
    # Other candidates that fit equally well.
    alternatives: list[str] = Field(default=[], max_length=5)
    is_network: bool = False
    # The number of agents that were compared, or 0 if there was no comparison.
    compared_count: int = 0


class CodeLocation(Record):
    """Lines of a cell, or else of the file `file_name`."""

    cell: int | None
    file_name: str = Field(max_length=100)
    first_line: int
    last_line: int
    source: str = Field(max_length=10_000)

    def format_position(self) -> str:
        origin = f"cell {self.cell}" if self.cell else self.file_name
        return f"{origin}, lines {self.first_line} to {self.last_line}"


class AgentDescription(Record):
    """One candidate for the agent to evaluate."""

    # A noun phrase.
    name: str = Field(max_length=300)
    # The rubric's variable, an episode loop, or an object that only looks like an agent.
    kind: Literal["declared", "loop", "guess"]
    is_validated: bool
    # Why validation failed.
    problem: str = Field("", max_length=300)
    uses_declared_agent: bool = False
    # Identifies the tables and networks that it reads.
    state_ids: list[int] = Field(default=[], max_length=300)
    location: CodeLocation | None = None


class DqnComponentCounts(Record):
    """For each event, the number of intervals between updates in which it occurred."""

    replay_samples: int = 0
    target_network_uses: int = 0
    random_actions: int = 0


type LayerName = Literal[
    "dense", "leaky_relu", "elu", "selu", "tanh", "sigmoid", "softplus", "silu", "gelu", "softmax"
]


class RawLayer(Record):
    model_config = ConfigDict(allow_inf_nan=True)

    name: LayerName
    weights: list[list[float]] = []
    # A dense layer's bias, or an activation's slope: a single value, or one per unit.
    vector: list[float] = [0]


class NetworkInspection(Record):
    """The internals of the evaluated network."""

    # Empty unless the network is a plain stack of dense layers.
    layers: list[RawLayer] = Field(default=[], max_length=200)
    # For any other network: whether randomizing its weights changes its actions.
    uses_weights: bool = True


class GetRunRecord(Request[RunRecord]):
    """Get the training record and cell errors. The RPC server handles this, not the probe."""


class FindAgent(Request[DiscoveredAgent]):
    """Select the agent to which later requests refer."""

    timeout_seconds = 60


class CountAgents(Request[int]):
    """End training, and get the number of candidate agents. A declared agent has index 0."""


class PrepareAgent(Request[AgentDescription]):
    """Extract and validate a candidate."""

    timeout_seconds: ClassVar[float] = 120
    index: int


class SelectAgent(Request[None]):
    """Make a prepared candidate the agent to which later requests refer."""

    index: int


class CountDqnComponents(Request[DqnComponentCounts]):
    """Get the evidence for experience replay, a target network and exploration."""


class ChooseAction(Request[object]):
    """Get the agent's action. The probe resets the agent first if `is_first_step`."""

    observation: Any
    is_first_step: bool
