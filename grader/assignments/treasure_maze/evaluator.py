"""Run the trained network from every start cell, in the evaluator's own copy of the maze."""

from dataclasses import dataclass, field

import numpy as np

from grader.assignments.treasure_maze import protocol
from grader.assignments.treasure_maze.provided.maze import Cell, TreasureMaze
from grader.assignments.treasure_maze.settings import Settings
from grader.evaluation.network_verification import verify_q_values
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.requests import DiscoveredAgent, FindAgent

# No return comes near this, so a larger Q-value has diverged.
_MAX_Q_VALUE = 1e4


@dataclass(frozen=True)
class EpisodeResult:
    won: bool
    # From the start to the treasure, or to the first repeated cell.
    path: list[Cell]


@dataclass(frozen=True)
class Evaluation:
    discovered: DiscoveredAgent
    policy: dict[Cell, int] = field(default_factory=dict)
    # By start cell.
    episodes: dict[Cell, EpisodeResult] = field(default_factory=dict)
    unreadable_reason: str | None = None
    diverged: bool = False
    trained_on_other_maze: bool = False
    # Whether the evaluator could compute the outputs from the weights, and whether they agreed.
    is_dense_network: bool = False
    is_from_weights: bool = True
    provenance: protocol.Provenance | None = None
    shortcut_evidence: str | None = None
    statistics: protocol.TrainingStatistics = field(default_factory=protocol.TrainingStatistics)
    edited_checks: protocol.EditedChecks = field(default_factory=dict)
    module_differences: dict[str, list[str]] = field(default_factory=dict)

    @property
    def completion_rate(self) -> float:
        return sum(episode.won for episode in self.episodes.values()) / max(1, len(self.episodes))


def create_reference_maze(settings: Settings) -> TreasureMaze:
    class ConfiguredMaze(TreasureMaze):
        rewards = settings.rewards.model_dump()

    return ConfiguredMaze(settings.grid)


def run_episode(env: TreasureMaze, policy: dict[Cell, int], start: Cell) -> EpisodeResult:
    env.reset(start)
    path, status = [start], "not_over"
    # The policy depends on the cell alone, so an agent that revisits a cell loops forever.
    while status == "not_over" and path[-1] in policy and path[-1] not in env.visited:
        _, _, status = env.act(policy[path[-1]])
        path.append(env.state[:2])
    return EpisodeResult(status == "win", path)


def compute_completion_rate(settings: Settings, actions: list[int]) -> float:
    """Return the fraction of starts won by taking `actions`, one for each free cell."""
    env = create_reference_maze(settings)
    policy = dict(zip(env.free_cells, actions, strict=False))
    win_count = sum(run_episode(env, policy, start).won for start in env.free_cells)
    return win_count / len(env.free_cells)


def evaluate_agent(client: RpcClient, settings: Settings) -> Evaluation:
    discovered = client.call(FindAgent())
    if discovered.name is None:
        return Evaluation(discovered)
    env = create_reference_maze(settings)
    observations, reported = [], []
    # An observation depends only on the agent's cell, so one request per cell covers every episode.
    for cell in env.free_cells:
        env.reset(cell)
        try:
            values = client.call(protocol.ComputeQValues(env.observe().tolist()))
            if len(values) != 4:
                raise RpcError(f"it gave {len(values)} values instead of 4")
        except RpcError as error:
            return Evaluation(discovered, unreadable_reason=str(error))
        observations.append(env.observe()[0])
        reported.append(values)
    inspection = client.call(protocol.InspectNetwork())
    q_values, is_verified = verify_q_values(np.array(reported), inspection, np.array(observations))
    rows = zip(env.free_cells, q_values, strict=True)
    policy = {cell: int(row.argmax()) for cell, row in rows if not np.isnan(row).any()}
    return Evaluation(
        discovered,
        policy,
        {start: run_episode(env, policy, start) for start in env.free_cells},
        diverged=not (abs(q_values) < _MAX_Q_VALUE).all(),
        is_dense_network=bool(inspection.layers),
        is_from_weights=is_verified,
        trained_on_other_maze=client.call(protocol.HasTrainedOnOtherMaze()),
    )
