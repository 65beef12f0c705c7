"""Sample worlds that agree with the percepts so far. Runs in the sandbox, on percepts alone."""

import random

from grader.assignments.wumpus.provided import cave


class SurrogateSampler:
    """Maintains `world`, in which one episode's actions would have given the same percepts."""

    def __init__(self, size: int, pit_probability: float, rng: random.Random) -> None:
        self._size, self._pit_probability, self._rng = size, pit_probability, rng
        cells = {(x, y) for x in range(size) for y in range(size)} - {cave.START}
        self._pit_cells, self._wumpus_cells, self._gold_cells = cells, set(cells), set(cells)
        self._breeze_cells: set[cave.Cell] = set()
        self._location, self._orientation = cave.START, cave.Orientation.E
        self._has_arrow = self._is_wumpus_alive = True
        self.world: cave.World | None = None

    def update(self, percept: cave.Percept, action: cave.Action | None) -> cave.World:
        """Add a non-terminal `percept` and the `action` before it. Resample only on a conflict."""
        if action is not None:
            self._apply_action(action, percept)
        here = {self._location}
        adjacent = cave.neighbours(self._location, self._size)
        self._pit_cells -= here if percept.breeze else here | adjacent
        if percept.breeze:
            self._breeze_cells |= here
        self._restrict_wumpus(here | adjacent, is_inside=percept.stench)
        if self._is_wumpus_alive:
            self._wumpus_cells -= here
        # Carried gold glitters everywhere, so only the first glitter locates it.
        if len(self._gold_cells) > 1:
            self._gold_cells = here if percept.glitter else self._gold_cells - here
        if self.world is None or not self._is_consistent(self.world):
            self.world = self._sample_world()
        return self.world

    def _apply_action(self, action: cave.Action, percept: cave.Percept) -> None:
        pose = self._location, self._orientation
        if action is cave.Action.SHOOT and self._has_arrow:
            self._restrict_wumpus(set(cave.line_ahead(*pose, self._size)), is_inside=percept.scream)
            self._has_arrow, self._is_wumpus_alive = False, not percept.scream
        self._location, self._orientation = cave.moved(*pose, action, self._size)

    def _restrict_wumpus(self, cells: set[cave.Cell], *, is_inside: bool) -> None:
        self._wumpus_cells = self._wumpus_cells & cells if is_inside else self._wumpus_cells - cells

    def _is_consistent(self, world: cave.World) -> bool:
        return (
            world.pits <= self._pit_cells
            and world.wumpus in self._wumpus_cells
            and world.gold in self._gold_cells
            and all(world.pits & cave.neighbours(cell, self._size) for cell in self._breeze_cells)
        )

    def _sample_world(self) -> cave.World:
        rng = self._rng
        pits = {cell for cell in sorted(self._pit_cells) if rng.random() < self._pit_probability}
        for cell in sorted(self._breeze_cells):
            if pits.isdisjoint(adjacent := cave.neighbours(cell, self._size)):
                pits.add(rng.choice(sorted(adjacent & self._pit_cells)))
        # Many students' environments assume that objects do not share a cell.
        wumpus = rng.choice(sorted(self._wumpus_cells - pits or self._wumpus_cells))
        gold = rng.choice(sorted(self._gold_cells - pits - {wumpus} or self._gold_cells))
        return cave.World(self._size, frozenset(pits), wumpus, gold)
