"""Draw the Q-table and the policy that it gives."""

import numpy as np

from grader.assignments.grid_world.environment import MOVES
from grader.assignments.grid_world.protocol import QValues
from grader.models.assessment import Figure, Table
from grader.reports.figures import GridCell, render_grid_svg


def draw_policy(table: QValues, path: list[tuple[int, int]]) -> Figure:
    squares = [
        [GridCell(arrow=MOVES[int(np.argmax(values))] if any(values) else None) for values in row]
        for row in table
    ]
    squares[-1][-1] = GridCell("goal", label="★")
    return Figure(
        title="The policy",
        caption="Each arrow is the table's best action; a cell with none was never updated. The "
        f"line is the episode that your agent ran with epsilon 0, which ended at {path[-1]}.",
        svg=render_grid_svg(squares, description="The grid, with the policy's arrows", path=path),
    )


def build_value_table(table: QValues) -> Table:
    return Table(
        title="The Q-table after training",
        header=["(row, column)", "Down", "Up", "Right", "Left"],
        rows=[
            [str((row, column)), *(f"{value:.4g}" for value in values)]
            for row, cells in enumerate(table)
            for column, values in enumerate(cells)
        ],
    )
