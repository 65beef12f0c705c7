"""The rubric's [settings] table for treasure-maze."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, field_validator

from grader.assignments.treasure_maze.provided.maze import MOVES, TreasureMaze
from grader.models.record import Record

_MAX_CELLS = 2500
_PRESETS = {"shipped": {}, "handout": {"wall": -0.75, "edge": -0.8}}
_SHIPPED = TreasureMaze.rewards


class Rewards(Record):
    treasure: float = Field(_SHIPPED["treasure"], description="Reaching the treasure.")
    step: float = Field(_SHIPPED["step"], description="Moving to a new cell.")
    # An agent that wanders must lose eventually, or its episode would never terminate.
    revisit: float = Field(_SHIPPED["revisit"], le=-0.001, description="Moving to a visited cell.")
    wall: float = Field(_SHIPPED["wall"], le=-0.001, description="Walking into a wall.")
    edge: float = Field(_SHIPPED["edge"], le=-0.001, description="Walking off the edge.")


class Settings(Record):
    maze: list[list[int]] = Field(description='Rows such as "1011" or [1, 0, 1, 1]; 0 is a wall.')
    rewards: Rewards = Field(Rewards(), description='"shipped", "handout", or a table of its own.')
    model_name: str = Field("model", description="The variable that holds the trained network.")
    comments_wanted: int = Field(3, ge=1, description="Own comment lines that earn full points.")
    starter: str | None = Field(
        None, description="Your own starter notebook, whose comments are not the student's."
    )
    maze_module: str | None = Field(
        None, description="Your own TreasureMaze.py, used for training but not evaluation."
    )
    experience_module: str | None = Field(None, description="Your own GameExperience.py.")

    @property
    def grid(self) -> NDArray[np.float64]:
        return np.array(self.maze, float)

    @field_validator("rewards", mode="before")
    @classmethod
    def _expand_reward_preset(cls, value: Any) -> Any:
        if isinstance(value, str) and value not in _PRESETS:
            raise ValueError(f'{value!r} is unknown; use "shipped", "handout" or a table')
        return _PRESETS[value] if isinstance(value, str) else value

    @field_validator("maze", mode="before")
    @classmethod
    def _parse_maze_rows(cls, rows: Any) -> Any:
        if not isinstance(rows, list) or not all(isinstance(row, str | list) for row in rows):
            raise ValueError('write it as a list of rows, such as ["101", "111"]')
        cell_values: dict[object, int] = {"0": 0, "1": 1, 0: 0, 1: 1}
        cells = [[cell for cell in row if cell not in (" ", ",")] for row in rows]
        for number, row in enumerate(cells, start=1):
            if any(cell not in list(cell_values) for cell in row):
                raise ValueError(f"row {number} may hold only 1 (free) and 0 (wall)")
            if len(row) != len(cells[0]):
                raise ValueError(f"row {number} has {len(row)} cells; give it {len(cells[0])}")
        return [[cell_values[cell] for cell in row] for row in cells]

    @field_validator("maze")
    @classmethod
    def _validate_solvable(cls, rows: list[list[int]]) -> list[list[int]]:
        if not 2 <= np.size(rows) <= _MAX_CELLS:
            raise ValueError(f"give it from 2 to {_MAX_CELLS:,} cells")
        if not rows[0][0] or not rows[-1][-1]:
            raise ValueError("the top-left and bottom-right cells must be free; set them to 1")
        env = TreasureMaze(rows)
        reached = [env.target]
        unreached = set(env.free_cells)
        for row, column in reached:
            adjacent = {(row + down, column + right) for down, right in MOVES.values()} & unreached
            unreached -= adjacent
            reached += adjacent
        if unreached:
            raise ValueError(
                f"no path leads from {min(unreached)} to the treasure, so nobody could reach 100%; "
                "open a path or make that cell a wall"
            )
        return rows
