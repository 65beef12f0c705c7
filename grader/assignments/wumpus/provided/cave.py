"""Wumpus World: find the gold and climb out, without meeting a pit or the wumpus.

`Environment` holds the rules, with the course starter's interface. `Belief` turns percepts into the
handout's features, and `WumpusEnv` joins the two as a Gymnasium environment for training.
"""

import enum
import random
from dataclasses import dataclass
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from numpy.typing import NDArray

# (x, y), from the bottom left.
Cell = tuple[int, int]
START = (0, 0)
ACTION_COST, ARROW_COST, DEATH_COST, LOOP_COST, GOLD_PRIZE = 1, 10, 1000, 1000, 1000


class Action(enum.IntEnum):
    LEFT = 0
    RIGHT = 1
    FORWARD = 2
    GRAB = 3
    SHOOT = 4
    CLIMB = 5


class Orientation(enum.IntEnum):
    E = 0
    S = 1
    W = 2
    N = 3


STEPS = ((1, 0), (0, -1), (-1, 0), (0, 1))
_ORIENTATIONS = tuple(Orientation)
_ACTIONS = tuple(Action)


@dataclass
class Percept:
    time_step: int
    bump: bool
    breeze: bool
    stench: bool
    scream: bool
    glitter: bool
    reward: int
    done: bool


@cache
def neighbours(cell: Cell, size: int) -> frozenset[Cell]:
    beside = ((cell[0] + dx, cell[1] + dy) for dx, dy in STEPS)
    return frozenset((x, y) for x, y in beside if 0 <= x < size and 0 <= y < size)


@cache
def line_ahead(cell: Cell, facing: Orientation, size: int) -> tuple[Cell, ...]:
    """The cells from the next one to the wall."""
    dx, dy = STEPS[facing]
    ahead = (cell[0] + dx, cell[1] + dy)
    return (ahead, *line_ahead(ahead, facing, size)) if ahead in neighbours(cell, size) else ()


@cache
def moved(cell: Cell, facing: Orientation, action: Action, size: int) -> tuple[Cell, Orientation]:
    """Where an action leaves the agent, and which way it then faces."""
    if action is Action.FORWARD:
        return next(iter(line_ahead(cell, facing, size)), cell), facing
    turn = {Action.LEFT: -1, Action.RIGHT: 1}.get(action, 0)
    return cell, _ORIENTATIONS[(facing + turn) % 4]


@dataclass(frozen=True)
class World:
    size: int
    pits: frozenset[Cell]
    wumpus: Cell
    gold: Cell

    @classmethod
    def draw(cls, chance: Any, size: int = 4, pit_prob: float = 0.2) -> World:
        """`chance` is anything with a random() method. Pits, wumpus and gold may share a cell."""
        cells = [(x, y) for y in range(size) for x in range(size)][1:]
        pits = frozenset(cell for cell in cells if chance.random() < pit_prob)
        wumpus, gold = (cells[int(chance.random() * len(cells))] for _ in range(2))
        return cls(size, pits, wumpus, gold)


class Environment:
    # What a new game is like unless told otherwise. A rubric can change these.
    default_size = 4
    default_pit_prob = 0.2
    default_allow_climb_without_gold = True

    def __init__(self, size: int | None = None) -> None:
        self.size = size or self.default_size

    def init(
        self,
        pit_prob: float | None = None,
        allow_climb_without_gold: bool | None = None,
        *,
        world: World | None = None,
        chance: Any = random,
    ) -> Percept:
        """Start a game, in a new random world unless one is given, and return the first percept."""
        if pit_prob is None:
            pit_prob = self.default_pit_prob
        if allow_climb_without_gold is None:
            allow_climb_without_gold = self.default_allow_climb_without_gold
        self.world = world or World.draw(chance, self.size, pit_prob)
        self.size = self.world.size
        self.allow_climb_without_gold = allow_climb_without_gold
        self.location, self.orientation = START, Orientation.E
        self.has_gold, self.has_arrow, self.wumpus_alive = False, True, True
        self.time_step = 0
        # "gold", "empty-handed", "pit" or "eaten", once the game is over.
        self.ending: str | None = None
        return self._percept(0, bump=False, scream=False)

    def step(self, action: Action | int) -> Percept:
        if self.ending:
            raise RuntimeError("The game is over. Call init() to start another.")
        action = as_action(action)
        world, before = self.world, self.location
        reward, scream = -ACTION_COST, False
        self.time_step += 1
        self.location, self.orientation = moved(before, self.orientation, action, self.size)
        if self.location in world.pits or (self.wumpus_alive and self.location == world.wumpus):
            self.ending = "pit" if self.location in world.pits else "eaten"
            reward -= DEATH_COST
        elif action is Action.GRAB:
            self.has_gold |= self.location == world.gold
        elif action is Action.SHOOT and self.has_arrow:
            scream = world.wumpus in line_ahead(self.location, self.orientation, self.size)
            self.has_arrow, self.wumpus_alive = False, not scream
            reward -= ARROW_COST
        elif action is Action.CLIMB and self.location == START:
            if self.has_gold:
                self.ending = "gold"
                reward += GOLD_PRIZE
            elif self.allow_climb_without_gold:
                self.ending = "empty-handed"
        bump = action is Action.FORWARD and self.location == before
        return self._percept(reward, bump=bump, scream=scream)

    def _percept(self, reward: int, *, bump: bool, scream: bool) -> Percept:
        world, here = self.world, self.location
        beside = neighbours(here, self.size)
        return Percept(
            time_step=self.time_step,
            bump=bump,
            breeze=not beside.isdisjoint(world.pits),
            stench=here == world.wumpus or world.wumpus in beside,
            scream=scream,
            glitter=self.has_gold or here == world.gold,
            reward=reward,
            done=self.ending is not None,
        )


def as_action(action: Any) -> Action:
    if not 0 <= int(action) < len(_ACTIONS):
        raise ValueError(f"{action!r} is not an action: use Action, or a number from 0 to 5.")
    return _ACTIONS[int(action)]


class Belief:
    """What an agent can know from its own actions and percepts.

    On a 4x4 grid the features are 72 numbers, with cell (x, y) at 4y + x: location 16,
    orientation 4 (E, S, W, N), visited 16, stench 16, breeze 16, then has gold, glitter, has arrow
    and heard scream.
    """

    def __init__(self, size: int | None = None) -> None:
        self.size = size or Environment.default_size
        self.location, self.orientation = START, Orientation.E
        self._cells = cells = self.size**2
        self._values = bytearray(4 * cells + 8)
        self._values[0] = self._values[cells] = self._values[-2] = 1

    def update(self, percept: Percept, action: Action | int | None = None) -> None:
        """Take in a percept, and the action that led to it. The first percept has none."""
        values, cells = self._values, self._cells
        if action is not None:
            action = as_action(action)
            values[self._index()] = values[cells + self.orientation] = 0
            self.location, self.orientation = moved(
                self.location, self.orientation, action, self.size
            )
            values[self._index()] = values[cells + self.orientation] = 1
            values[-4] |= action is Action.GRAB and bool(percept.glitter)
            values[-2] &= action is not Action.SHOOT
        visited = cells + 4 + self._index()
        values[visited] = 1
        values[visited + cells] |= bool(percept.stench)
        values[visited + 2 * cells] |= bool(percept.breeze)
        values[-3] = bool(percept.glitter)
        values[-1] |= bool(percept.scream)

    def features(self) -> NDArray[np.float32]:
        return np.frombuffer(self._values, np.uint8).astype(np.float32)

    def key(self) -> bytes:
        """Equal for equal features."""
        return bytes(self._values)

    def _index(self) -> int:
        return self.size * self.location[1] + self.location[0]


class WumpusEnv(gymnasium.Env[NDArray[np.float32], int]):
    """Observations are `Belief` features. An episode that repeats one has looped, and ends.

    `info` holds the `percept` and the `ending`, which may also be "looped" or "cap".
    """

    def __init__(
        self,
        size: int | None = None,
        pit_prob: float | None = None,
        allow_climb_without_gold: bool | None = None,
        loop_penalty: int = LOOP_COST,
        max_steps: int = 200,
    ) -> None:
        self.game = Environment(size)
        self.pit_prob = pit_prob
        self.allow_climb_without_gold = allow_climb_without_gold
        self.loop_penalty = loop_penalty
        self.max_steps = max_steps
        self.action_space = gymnasium.spaces.Discrete(len(Action))  # type: ignore[assignment]
        features = len(Belief(self.game.size).key())
        self.observation_space = gymnasium.spaces.Box(0, 1, (features,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[NDArray[np.float32], dict[str, Any]]:
        """`options` may name the `world` to play."""
        super().reset(seed=seed)
        percept = self.game.init(
            self.pit_prob,
            self.allow_climb_without_gold,
            world=(options or {}).get("world"),
            chance=self.np_random,
        )
        self.belief = Belief(self.game.size)
        self.belief.update(percept)
        self._seen = {self.belief.key()}
        return self.belief.features(), {"percept": percept, "ending": None}

    def step(self, action: int) -> tuple[NDArray[np.float32], int, bool, bool, dict[str, Any]]:
        percept = self.game.step(action)
        self.belief.update(percept, action)
        reward, ending, state = percept.reward, self.game.ending, self.belief.key()
        if not ending and state in self._seen:
            reward, ending = reward - self.loop_penalty, "looped"
        elif not ending and percept.time_step >= self.max_steps:
            ending = "cap"
        self._seen.add(state)
        info = {"percept": percept, "ending": ending}
        return self.belief.features(), reward, ending not in (None, "cap"), ending == "cap", info
