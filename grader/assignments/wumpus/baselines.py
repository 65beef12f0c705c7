"""Baseline agents, which are evaluated in the same worlds as the students'."""

import random
from collections import deque
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

import numpy as np

from grader.assignments.wumpus.episodes import Agent
from grader.assignments.wumpus.provided import cave
from grader.assignments.wumpus.provided.cave import Action, Cell, Percept, line_ahead, neighbours
from grader.assignments.wumpus.settings import Settings

type Pose = tuple[Cell, cave.Orientation]
# Above this probability of death, leaving empty-handed has the higher expected score.
_MAX_RISK = 0.25
# Pit probabilities are exact while at most this many cells are uncertain.
_MAX_UNKNOWN_CELLS = 14


def create_baselines(settings: Settings) -> dict[str, Agent]:
    rng = random.Random(0)
    return {
        "Random": lambda _: rng.choice(list(Action)),
        "Climb at once": lambda _: Action.CLIMB,
        "Probabilistic": ProbabilisticAgent(settings),
    }


class ProbabilisticAgent:
    """Goes to the least dangerous new cell, shoots when the wumpus is in its way, or leaves."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._size = settings.size

    def __call__(self, percept: Percept) -> Action:
        if percept.time_step == 0:
            self._pose: Pose = (cave.START, cave.Orientation.E)
            self._breezes: dict[Cell, bool] = {}
            self._wumpus_cells = set(product(range(self._size), range(self._size)))
            self._has_gold, self._has_arrow = False, True
            self._plan: deque[Action] = deque()
        self._update_belief(percept)
        if not self._plan:
            self._plan.extend(self._plan_actions(percept))
        action = self._plan.popleft()
        self._pose = cave.moved(*self._pose, action, self._size)
        if action is Action.SHOOT:
            # Whether the arrow hits or misses, no live wumpus is left in that line.
            self._has_arrow = False
            self._wumpus_cells -= set(line_ahead(*self._pose, self._size))
        return action

    def _update_belief(self, percept: Percept) -> None:
        cell = self._pose[0]
        adjacent = neighbours(cell, self._size)
        self._breezes[cell] = percept.breeze
        if percept.stench:
            self._wumpus_cells &= adjacent
        else:
            self._wumpus_cells -= adjacent | {cell}
        if percept.scream:
            self._wumpus_cells = set()

    def _plan_actions(self, percept: Percept) -> list[Action]:
        if percept.glitter and not self._has_gold:
            self._has_gold = True
            return [Action.GRAB]
        routes = list(self._iterate_routes())
        if not self._has_gold:
            known = frozenset(self._breezes.items())
            pits = _compute_pit_probabilities(known, self._size, self._settings.pit_probability)
            wumpus = dict.fromkeys(self._wumpus_cells, 1 / max(1, len(self._wumpus_cells)))
            risks = {c: 1 - (1 - p) * (1 - wumpus.get(c, 0)) for c, p in pits.items()}
            min_risk = min(risks.values(), default=1)
            # Cells that only the wumpus makes worse than the safest one.
            max_pit_risk = min(min_risk, _MAX_RISK)
            guarded = {c for c in self._wumpus_cells & pits.keys() if pits[c] < max_pit_risk}
            if guarded and self._has_arrow:
                aiming = (r for pose, r in routes if guarded & set(line_ahead(*pose, self._size)))
                return [*next(aiming), Action.SHOOT]
            if risks and (min_risk <= _MAX_RISK or not self._settings.allow_climb_without_gold):
                return next(route for (cell, _), route in routes if risks.get(cell) == min_risk)
        return [*next(route for (cell, _), route in routes if cell == cave.START), Action.CLIMB]

    def _iterate_routes(self) -> Iterator[tuple[Pose, list[Action]]]:
        """Yield the shortest route to each pose, nearest first, crossing only visited cells."""
        routes: dict[Pose, list[Action]] = {self._pose: []}
        queue = [self._pose]
        for pose in queue:
            yield pose, routes[pose]
            if pose[0] in self._breezes:
                for action in (Action.FORWARD, Action.LEFT, Action.RIGHT):
                    if (next_pose := cave.moved(*pose, action, self._size)) not in routes:
                        routes[next_pose] = [*routes[pose], action]
                        queue.append(next_pose)


@lru_cache(maxsize=20_000)
def _compute_pit_probabilities(
    breezes: frozenset[tuple[Cell, bool]], size: int, prior: float
) -> dict[Cell, float]:
    """Return the probability of a pit in each unvisited cell that borders a visited one."""
    visited = {cell for cell, _ in breezes}
    frontier = {c for cell in visited for c in neighbours(cell, size)} - visited
    clear = {c for cell, breezy in breezes if not breezy for c in neighbours(cell, size)}
    unknown = sorted(frontier - clear)
    probabilities = dict.fromkeys(sorted(frontier), 0.0)
    if len(unknown) > _MAX_UNKNOWN_CELLS:
        return probabilities | dict.fromkeys(unknown, 0.5)
    layouts = np.arange(2 ** len(unknown))[:, None] >> np.arange(len(unknown)) & 1
    weights = np.where(layouts, prior, 1 - prior).prod(axis=1)
    for cell, breezy in sorted(breezes):
        if breezy:
            adjacent = [candidate in neighbours(cell, size) for candidate in unknown]
            weights *= layouts[:, np.array(adjacent, bool)].any(axis=1)
    posterior = weights @ layouts / weights.sum()
    return probabilities | dict(zip(unknown, posterior.tolist(), strict=True))
