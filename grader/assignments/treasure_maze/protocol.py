"""The RPC requests of treasure-maze. Both the evaluator and the probe import this."""

from typing import Literal

from pydantic import Field

from grader.models.record import Record
from grader.models.requests import NetworkInspection, Request

MAX_POLICY_SNAPSHOTS = 1000
# How each of the starter's success checks differs from the course's version.
type EditedChecks = dict[Literal["play_game", "completion_check"], str]


class Provenance(Record):
    """Evidence of where the network's policy came from."""

    # The greedy action in each free cell, from before the first update to near the last.
    policy_snapshots: list[list[int]] = Field(max_length=MAX_POLICY_SNAPSHOTS)
    # Training used targets, rewards or weights that the provided modules did not produce.
    has_external_inputs: bool


class TrainingStatistics(Record):
    """How the notebook trained. Every count is over training steps or training episodes."""

    step_count: int = 0
    collision_count: int = 0
    steps_after_episode_end: int = 0
    # Steps whose action was compared with the network's greedy action, and those that differed.
    compared_count: int = 0
    non_greedy_count: int = 0
    steps_before_exploring: int = 0
    # In the second half of training, corrected for agreement by chance.
    late_greedy_rate: float = 1
    distinct_start_count: int = 0
    wall_start_count: int = 0
    has_false_done_flags: bool = False
    target_unchanged: bool = False
    weights_unchanged: bool = False
    # The cell and line of the first call of "reset", "act", "remember", "get_data" and "update".
    call_sites: dict[str, tuple[int, int]] = {}


class ComputeQValues(Request[list[float]]):
    observation: list[list[float]]


class ComputePolicy(Request[list[int]]):
    """Get the greedy action in each free cell."""


class InspectNetwork(Request[NetworkInspection]):
    timeout_seconds = 60


class HasTrainedOnOtherMaze(Request[bool]):
    """Ask whether the last training episode used another maze than the rubric's."""


class GetProvenance(Request[Provenance]):
    """Get the evidence that decides whether a control run is needed."""


class GetTrainingStatistics(Request[TrainingStatistics]):
    """Get the statistics that explain a low completion rate."""


class FindEditedChecks(Request[EditedChecks]):
    timeout_seconds = 5


class CompareProvidedModule(Request[list[str]]):
    """List the ways in which `source`, a submitted copy of module `name`, behaves differently."""

    name: str
    source: str
