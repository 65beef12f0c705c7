"""The treasure maze: a pirate looks for the treasure in the bottom-right cell."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

LEFT, UP, RIGHT, DOWN = range(4)
MOVES = {LEFT: (0, -1), UP: (-1, 0), RIGHT: (0, 1), DOWN: (1, 0)}
_ACTIONS = tuple(MOVES)
visited_mark = 0.8
pirate_mark = 0.5

Cell = tuple[int, int]


class TreasureMaze:
    """`maze` has 1 for a free cell and 0 for a wall."""

    rewards: ClassVar[dict[str, float]] = {
        "treasure": 1.0,
        "step": -0.04,
        "revisit": -0.25,
        "wall": -0.25,
        "edge": -0.25,
    }

    def __init__(self, maze: ArrayLike, pirate: Cell = (0, 0)) -> None:
        self._maze = np.array(maze, dtype=float)
        rows, columns = self._maze.shape
        self.target = (rows - 1, columns - 1)
        if self._maze[self.target] != 1:
            raise ValueError("The treasure's cell, at the bottom right, must be free.")
        self.free_cells = [(row, column) for row, column in np.argwhere(self._maze == 1).tolist()]
        self.free_cells.remove(self.target)
        if pirate not in self.free_cells:
            raise ValueError(f"The pirate must start on a free cell, and {pirate} is not one.")
        self.reset(pirate)

    def reset(self, pirate: Cell) -> None:
        """Start a new game. Starting on a wall opens that wall until the next game."""
        row, column = self.pirate = pirate
        self.maze = self._maze.copy()
        self.maze[row, column] = pirate_mark
        self.state = (row, column, "start")
        self.min_reward = -0.5 * self.maze.size
        self.total_reward: float = 0
        self.visited: set[Cell] = set()
        self._bumped: str | None = None

    def act(self, action: Any) -> tuple[NDArray[np.float64], float, str]:
        """Try a move, and return the observation, the reward and the game's status."""
        self.update_state(action)
        reward = self.get_reward()
        self.total_reward += reward
        return self.observe(), reward, self.game_status()

    def update_state(self, action: Any) -> None:
        row, column, mode = self.state
        self.visited.add((row, column))
        legal = self.valid_actions()
        # Compared, not looked up, so that arrays and tensors of one value work too.
        action = int(action) if isinstance(action, np.integer) else action
        down, right = MOVES[_ACTIONS.index(action)] if action in _ACTIONS else (0, 0)
        if not legal:
            self.state = (row, column, "blocked")
        elif action in legal:
            self._bumped = None
            self.state = (row + down, column + right, "valid")
        else:
            rows, columns = self.maze.shape
            inside = 0 <= row + down < rows and 0 <= column + right < columns
            self._bumped = "wall" if inside else "edge"
            self.state = (row, column, mode)

    def get_reward(self) -> float:
        row, column, mode = self.state
        if (row, column) == self.target:
            return self.rewards["treasure"]
        if mode == "blocked":
            return self.min_reward - 1
        return self.rewards[
            self._bumped or ("revisit" if (row, column) in self.visited else "step")
        ]

    def game_status(self) -> str:
        if self.total_reward < self.min_reward:
            return "lose"
        return "win" if self.state[:2] == self.target else "not_over"

    def valid_actions(self, cell: Cell | None = None) -> list[int]:
        row, column = self.state[:2] if cell is None else cell
        rows, columns = self.maze.shape
        get_cell, legal = self.maze.item, []
        if column > 0 and get_cell(row, column - 1):
            legal.append(LEFT)
        if row > 0 and get_cell(row - 1, column):
            legal.append(UP)
        if column < columns - 1 and get_cell(row, column + 1):
            legal.append(RIGHT)
        if row < rows - 1 and get_cell(row + 1, column):
            legal.append(DOWN)
        return legal

    def draw_env(self) -> NDArray[np.float64]:
        """The maze as the agent sees it: wall 0, free 1, pirate 0.5."""
        canvas: NDArray[np.float64] = np.sign(self.maze)
        canvas[self.state[:2]] = pirate_mark
        return canvas

    def observe(self) -> NDArray[np.float64]:
        return self.draw_env().reshape(1, -1)
