"""Reproduce the original report's table in the simulator: 5 runs of 100 episodes per row.

Usage: python benchmarks/zombie_table.py

As in the report, a learner's row covers its training episodes.
"""

import statistics
import sys
import time
from pathlib import Path

import nbformat
import numpy as np

from grader.assignments.zombie_maze.baselines import choose_hand_coded_action
from grader.assignments.zombie_maze.provided import arena
from grader.evaluation.rollouts import create_random_policy, run_episode

RUN_COUNT, EPISODES_PER_RUN = 5, 100
REPORT_SETTINGS = {
    "DISCOUNT": 0.9,
    "TRACE_DECAY": 0.9,
    "EPSILON": (0.1, 0.001),
    "STEP_SIZE": (0.05, 0.0001),
}
REFERENCE_NOTEBOOK = Path(__file__).parent.parent / "reference_solutions/zombie-maze.ipynb"


def load_reference_agent_class():
    """Return the reference solution's agent class, skipping the last cell, which trains it."""
    sys.modules["zombie_arena"] = arena
    cells = [
        cell for cell in nbformat.read(REFERENCE_NOTEBOOK, 4).cells if cell.cell_type == "code"
    ]
    namespace = {}
    exec("\n".join(cell.source for cell in cells[:-1]), namespace)
    namespace.update(REPORT_SETTINGS)
    return namespace["LinearAgent"]


def evaluate_baseline(agent):
    env = arena.ZombieMaze()
    seeds = range(RUN_COUNT * EPISODES_PER_RUN)
    return [run_episode(env, agent, seed, max_steps=env.max_steps).steps for seed in seeds]


def train_learner(agent_class, features):
    episode_lengths = []
    for seed in range(RUN_COUNT):
        np.random.seed(seed)
        episode_lengths += agent_class(features).train(EPISODES_PER_RUN)
    return episode_lengths


if __name__ == "__main__":
    start_time, agent_class = time.perf_counter(), load_reference_agent_class()
    rows = {
        "Random": evaluate_baseline(create_random_policy(arena.ZombieMaze())),
        "Hand-coded": evaluate_baseline(choose_hand_coded_action),
        "9 tiles": train_learner(agent_class, arena.tiles_9),
        "9 coarse": train_learner(agent_class, arena.coarse_9),
        "9 Gaussian": train_learner(agent_class, arena.gaussian_9),
        "25 tiles": train_learner(agent_class, arena.tiles_25),
        "25 coarse": train_learner(agent_class, arena.coarse_25),
    }
    print("| Agent | Mean steps | Standard deviation |\n|---|---|---|")
    for name, steps in rows.items():
        print(f"| {name} | {statistics.fmean(steps):.1f} | {statistics.stdev(steps):.1f} |")
    print(f"\n{time.perf_counter() - start_time:.0f} seconds")
