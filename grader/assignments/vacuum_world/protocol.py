"""The RPC requests of vacuum-world. Both the evaluator and the probe import this."""

from pydantic import ConfigDict

from grader.models.record import Record
from grader.models.requests import DiscoveredAgent, NetworkInspection, Request

# Left, down, right, up, as (rows, columns).
MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))


class DiscoveredModels(DiscoveredAgent):
    # Whether the notebook trained more networks than it left for evaluation.
    has_discarded_networks: bool = False


class ModelDescription(Record):
    model_config = ConfigDict(allow_inf_nan=True)

    q_values: list[tuple[float, float, float, float]]
    inspection: NetworkInspection
    is_network: bool
    was_trained: bool


class FindModels(Request[DiscoveredModels]):
    timeout_seconds = 60
    # For each experiment, the accepted start cells and the dirt cell.
    routes: list[tuple[list[tuple[int, int]], tuple[int, int]]]


class DescribeModel(Request[ModelDescription]):
    timeout_seconds = 60
    experiment_index: int


class ListEnvironmentDifferences(Request[list[str]]):
    """List the ways in which the training environment differed from the assignment's."""
