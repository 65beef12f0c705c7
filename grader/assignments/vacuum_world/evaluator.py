"""Run each experiment's network in Gymnasium's FrozenLake, with no holes and no slipping."""

import math
from dataclasses import dataclass, field

import numpy as np
from gymnasium.envs.toy_text import FrozenLakeEnv

from grader.assignments.vacuum_world import protocol
from grader.assignments.vacuum_world.settings import Cell, Experiment, Settings
from grader.evaluation.network_verification import verify_q_values
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.requests import CountDqnComponents, DqnComponentCounts


@dataclass(frozen=True)
class Trial:
    model: protocol.ModelDescription
    policy: list[int]
    # From the start to the dirt, or to the first repeated cell.
    path: list[Cell]
    dirt: Cell
    is_from_weights: bool

    @property
    def has_flat_values(self) -> bool:
        """Learned values rise toward the dirt. Those fitted to a solver's actions need not."""
        size = math.isqrt(len(self.policy))
        values = [max(self.model.q_values[row * size + column]) for row, column in self.path[:-1]]
        return values[0] > 0.97 * values[-1]

    @property
    def reached_dirt(self) -> bool:
        return self.path[-1] == self.dirt

    @property
    def min_steps(self) -> int:
        return sum(abs(a - b) for a, b in zip(self.path[0], self.dirt, strict=True))

    @property
    def is_optimal(self) -> bool:
        return self.reached_dirt and len(self.path) - 1 == self.min_steps


@dataclass(frozen=True)
class Evaluation:
    discovered: protocol.DiscoveredModels
    dqn_counts: DqnComponentCounts = field(default_factory=DqnComponentCounts)
    # Both by experiment.
    trials: dict[str, Trial] = field(default_factory=dict)
    unreadable_reasons: dict[str, str] = field(default_factory=dict)
    environment_differences: list[str] = field(default_factory=list)
    solves_without_rewards: bool = False

    @property
    def solved_experiments(self) -> set[str]:
        """The experiments in which a trained network took a shortest path."""
        return {name for name, t in self.trials.items() if t.is_optimal and t.model.was_trained}


def evaluate_agent(client: RpcClient, settings: Settings) -> Evaluation:
    dqn_counts = client.call(CountDqnComponents())
    size = settings.size
    routes = [(e.list_starts(size), e.get_dirt_cell(size)) for e in settings.experiments.values()]
    discovered = client.call(protocol.FindModels(routes))
    experiments = settings.experiments if discovered.name else {}
    trials, unreadable_reasons = {}, {}
    for index, (name, experiment) in enumerate(experiments.items()):
        try:
            model = client.call(protocol.DescribeModel(index))
            if len(model.q_values) != settings.size**2:
                raise RpcError(f"Q-values for {len(model.q_values)} of {settings.size**2} states")
        except RpcError as error:
            unreadable_reasons[name] = str(error)
        else:
            trials[name] = _run_best_trial(model, experiment, settings.size)
    differences = client.call(protocol.ListEnvironmentDifferences())[:3]
    return Evaluation(discovered, dqn_counts, trials, unreadable_reasons, differences)


def _run_best_trial(model: protocol.ModelDescription, experiment: Experiment, size: int) -> Trial:
    layers = model.inspection.layers
    takes_index = bool(layers) and len(layers[0].weights) == 1
    inputs = np.arange(size**2.0)[:, None] if takes_index else np.eye(size**2)
    q_values, is_from_weights = verify_q_values(np.array(model.q_values), model.inspection, inputs)
    policy, dirt = q_values.argmax(axis=1).tolist(), experiment.get_dirt_cell(size)
    paths = [_run_episode(policy, start, dirt, size) for start in experiment.list_starts(size)]
    trials = [Trial(model, policy, path, dirt, is_from_weights) for path in paths]
    return max(trials, key=lambda trial: (trial.is_optimal, trial.reached_dirt))


def _run_episode(policy: list[int], start: Cell, dirt: Cell, size: int) -> list[Cell]:
    layout = np.full((size, size), "F")
    layout[start], layout[dirt] = "S", "G"
    env = FrozenLakeEnv(desc=["".join(row) for row in layout], is_slippery=False)
    state, _ = env.reset(seed=0)
    path, terminated = [start], False
    while not terminated and path[-1] not in path[:-1]:
        state, _, terminated, _, _ = env.step(policy[state])
        path.append(divmod(state, size))
    return path
