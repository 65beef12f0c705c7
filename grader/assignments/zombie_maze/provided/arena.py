"""Zombie maze: survive among three zombies for as long as possible.

This is a small simulator of a Minecraft task, and not Minecraft. Positions are (x, y) in blocks,
with (0, 0) the north-west cell. The basis functions for linear learners are at the end.
"""

import math
import random
from dataclasses import dataclass
from functools import cache
from itertools import product
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

Cell = tuple[int, int]
Positions = NDArray[np.float32]
Features = NDArray[np.float64]

MAZE = (
    "........Z.",
    ".####.#.#.",
    ".#....#.#.",
    "...#..#.#.",
    ".###.A....",
    "......#.#.",
    "..###.#.#.",
    "........#.",
    ".##.###.#.",
    "Z........Z",
)
SIZE = len(MAZE)
WEST, NORTH, SOUTH, EAST = range(4)
MOVES = ((-1, 0), (0, -1), (0, 1), (1, 0))

DEATH_REWARD = -1000
TICKS_A_STEP = 3.5
REACH = 1.43
FORGETS_AFTER_TICKS = 60
# Each tick's chance that a zombie notices an agent in sight, and that an idle one wanders off.
NOTICES, WANDERS = 1 / 10, 1 / 120


def _cells(marks: str) -> list[Cell]:
    return [(x, y) for y, row in enumerate(MAZE) for x, mark in enumerate(row) if mark in marks]


FREE = frozenset(_cells(".AZ"))
_WANDER_GOALS = sorted(FREE)


def moved(cell: Cell, action: int) -> Cell:
    ahead = (cell[0] + MOVES[action][0], cell[1] + MOVES[action][1])
    return ahead if ahead in FREE else cell


@cache
def in_sight(first: Cell, second: Cell) -> bool:
    """Whether the straight line between two cells' centres misses every wall."""
    shares = np.linspace(0.001, 0.999, 100)[:, None]
    crossed = np.rint(np.add(first, shares * np.subtract(second, first))).astype(int)
    return all((x, y) in FREE for x, y in crossed.tolist())


@cache
def _ways_to(goal: Cell) -> dict[Cell, Cell]:
    """For each cell, the next one on a shortest path to the goal."""
    following = {goal: goal}
    for cell in (waiting := [goal]):
        for before in (moved(cell, action) for action in range(len(MOVES))):
            if before not in following:
                following[before] = cell
                waiting.append(before)
    return following


@dataclass(slots=True)
class _Zombie:
    # It is `progress` of the way from `cell` to `heading`.
    cell: Cell
    heading: Cell
    progress: float = 0
    goal: Cell | None = None
    # Ticks left before it forgets the agent; 0 while it is not hunting.
    memory: float = 0

    def position(self) -> tuple[float, float]:
        (x, y), (to_x, to_y) = self.cell, self.heading
        return x + (to_x - x) * self.progress, y + (to_y - y) * self.progress

    def sees(self, agent: Cell) -> bool:
        return in_sight(self.heading if self.progress > 0.5 else self.cell, agent)

    def walk(self, blocks: float) -> None:
        while self.goal and blocks > 0:
            if not self.progress:
                if self.cell == self.goal:
                    self.goal = None
                    return
                self.heading = _ways_to(self.goal)[self.cell]
            blocks, self.progress = blocks - (1 - self.progress), self.progress + blocks
            if self.progress >= 1:
                self.cell, self.progress = self.heading, 0


class ZombieMaze(gymnasium.Env[Positions, int]):
    """An observation has four rows of (x, y): the agent, then the zombies."""

    # In blocks a step. A rubric can change these.
    zombie_speed = 0.15
    max_steps = 1000

    def __init__(self) -> None:
        self.action_space = gymnasium.spaces.Discrete(len(MOVES))  # type: ignore[assignment]
        self.observation_space = gymnasium.spaces.Box(0, SIZE - 1, (4, 2), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Positions, dict[str, Any]]:
        super().reset(seed=seed)
        self._rng = random.Random(int(self.np_random.integers(2**62)))
        (self.agent,) = _cells("A")
        self._zombies = [_Zombie(cell, cell) for cell in _cells("Z")]
        self.steps = 0
        return self._observe(), {}

    def step(self, action: int) -> tuple[Positions, int, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(MOVES):
            raise ValueError(
                f"{action!r} is not an action: use 0 west, 1 north, 2 south or 3 east."
            )
        self.agent = moved(self.agent, int(action))
        hit = [self._hunt(zombie) for zombie in self._zombies].count(True) > 0
        self.steps += 1
        capped = not hit and self.steps >= self.max_steps
        return self._observe(), DEATH_REWARD * hit, hit, capped, {}

    def _hunt(self, zombie: _Zombie) -> bool:
        """Move one zombie, and say whether it hit the agent."""
        # Drawn whether needed or not, so that agents on one seed get the same draws.
        draw, place = self._rng.random(), self._rng.random()
        if zombie.sees(self.agent) and (zombie.memory or draw < 1 - (1 - NOTICES) ** TICKS_A_STEP):
            zombie.memory = FORGETS_AFTER_TICKS
        else:
            zombie.memory = max(0, zombie.memory - TICKS_A_STEP)
        if zombie.memory:
            zombie.goal = self.agent
        elif zombie.goal is None and draw > (1 - WANDERS) ** TICKS_A_STEP:
            zombie.goal = _WANDER_GOALS[int(place * len(_WANDER_GOALS))]
        zombie.walk(self.zombie_speed)
        near = zombie.memory > 0 and math.dist(zombie.position(), self.agent) <= REACH
        return near and zombie.sees(self.agent)

    def _observe(self) -> Positions:
        return np.array([self.agent, *(zombie.position() for zombie in self._zombies)], np.float32)


def dynamic(observation: Positions) -> Features:
    """Zombies in each of 3x3 boxes around the agent. The middle gains 0.5 beside the outer wall."""
    (x, y), *zombies = observation.tolist()
    counts = np.zeros(9)
    for zombie_x, zombie_y in zombies:
        across, down = (zombie_x - x + 4.5) // 3, (zombie_y - y + 4.5) // 3
        if 0 <= across < 3 and 0 <= down < 3:
            counts[int(3 * down + across)] += 1
    counts[4] += 0.5 * (min(x, y) < 1 or max(x, y) > SIZE - 2)
    return counts


_CENTRES_9 = np.array([(x, y) for y, x in product((1.5, 4.5, 7.5), repeat=2)])
_CENTRES_25 = np.array([(x, y) for y, x in product((0.5, 2.5, 4.5, 6.5, 8.5), repeat=2)])


def _distances(observation: Positions, centres: Features) -> Features:
    distances: Features = np.hypot(*(centres - observation[0]).T)
    return distances


def tiles_9(observation: Positions) -> Features:
    across, down = np.searchsorted((2.5, 6.5), observation[0])
    tile: Features = np.eye(9)[3 * down + across]
    return tile


def coarse_9(observation: Positions) -> Features:
    return (_distances(observation, _CENTRES_9) <= 2.5).astype(float)


def gaussian_9(observation: Positions) -> Features:
    return np.exp(-(_distances(observation, _CENTRES_9) ** 2) / (2 * 1.25**2))


def tiles_25(observation: Positions) -> Features:
    tile: Features = (abs(_CENTRES_25 - observation[0]).max(axis=1) < 1).astype(float)
    return tile


def coarse_25(observation: Positions) -> Features:
    return (_distances(observation, _CENTRES_25) <= math.sqrt(2)).astype(float)
