"""The RPC requests of grid-world. Both the evaluator and the probe import this."""

from collections.abc import Sequence

from pydantic import ConfigDict

from grader.models.record import Record
from grader.models.requests import Request

# Indexed by row, column and action.
type QValues = list[list[list[float]]]


class AgentDescription(Record):
    # A wrong update can drive the table to infinity.
    model_config = ConfigDict(allow_inf_nan=True)

    q_table: QValues
    # The agent's own attributes come first, then the notebook's variables.
    learning_rates: list[float]
    discounts: list[float]
    update_call_count: int
    policy_call_count: int
    # Sampled over the course of training.
    agent_epsilons: list[float]
    global_epsilons: list[float]


class DescribeAgent(Request[AgentDescription]):
    """Get the trained table, the hyperparameters and the training history."""


class ApplyUpdate(Request[QValues]):
    """Get `q_table` as it is after one call of the agent's `update`."""

    q_table: QValues
    state: Sequence[int]
    action: int
    reward: int
    next_state: Sequence[int]


class SampleActions(Request[list[int | None]]):
    """Call the agent's `method` `count` times. None stands for a result that is no integer."""

    method: str
    q_table: QValues
    state: Sequence[int]
    # The agent's own epsilon, and the notebook's global one.
    epsilons: tuple[float, float]
    count: int
