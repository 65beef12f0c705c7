"""Draw the maze with the trained policy."""

import numpy as np
from numpy.typing import NDArray

from grader.assignments.treasure_maze.evaluator import Evaluation
from grader.assignments.treasure_maze.provided.maze import MOVES
from grader.models.assessment import Figure
from grader.reports.figures import GridCell, render_grid_svg


def draw_policy(maze: NDArray[np.float64], evaluation: Evaluation) -> Figure:
    lost = [start for start, episode in evaluation.episodes.items() if not episode.won]
    squares = [
        [
            GridCell(
                kind="wall" if not free else "lost" if (row, column) in lost else "free",
                arrow=MOVES.get(evaluation.policy.get((row, column), -1)),
            )
            for column, free in enumerate(cells)
        ]
        for row, cells in enumerate(maze)
    ]
    squares[-1][-1] = GridCell(kind="goal", label="★")
    example = evaluation.episodes[lost[0] if lost else (0, 0)]
    caption = "Each arrow is the network's greedy action in that cell. "
    if lost:
        listed = ", ".join(map(str, lost[:8]))
        if len(lost) > 8:
            listed += f" and {len(lost) - 8} more"
        caption += (
            f"Hatched cells are starts that lose, as (row, column): {listed}. The line is the "
            f"episode from {lost[0]}, which gets stuck at {example.path[-1]}."
        )
    else:
        caption += "Every start reaches the treasure. The line is the episode from (0, 0)."
    svg = render_grid_svg(
        squares, description="The maze, with the policy's arrows", path=example.path
    )
    return Figure(title="The policy", caption=caption, svg=svg)
