"""The hand-coded baseline. The random baseline is `rollouts.create_random_policy`."""

import numpy as np

from grader.assignments.zombie_maze.provided.arena import MOVES, SIZE, moved
from grader.evaluation.rollouts import TimeStep

_ANGLES = np.linspace(0, 2 * np.pi, 30, endpoint=False)
_HEADINGS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_MIN_DISTANCE = 0.01


def choose_hand_coded_action(time_step: TimeStep) -> int:
    """Score a point one block away on 30 headings, and take the open move nearest the best."""
    observation = time_step.observation
    points = observation[0] + _HEADINGS
    zombie_distances = np.linalg.norm(points[:, None] - observation[1:], axis=2)
    edge_distances = np.hstack([points + 1, SIZE - points])
    danger = (10 / np.maximum(zombie_distances, _MIN_DISTANCE)).sum(axis=1)
    danger += (100 / np.maximum(edge_distances, _MIN_DISTANCE) ** 4).sum(axis=1)
    alignment = np.dot(MOVES, _HEADINGS[danger.argmin()])
    cell = (int(observation[0, 0]), int(observation[0, 1]))
    return max((a for a in range(len(MOVES)) if moved(cell, a) != cell), key=alignment.__getitem__)
