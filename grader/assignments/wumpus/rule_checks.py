"""Compare a student's environment with the rules. Runs in the sandbox."""

from collections.abc import Iterator
from contextlib import suppress
from statistics import fmean

from grader.assignments.wumpus.calibration import (
    EAST_CELL,
    NORTH_CELL,
    StudentEnvironment,
    build_world,
    get_declared_name,
)
from grader.assignments.wumpus.provided import cave
from grader.assignments.wumpus.step_results import StepOutcome
from grader.assignments.wumpus.world_layout import ROLE_PATTERNS, copy_world_attributes

# With this many correct worlds, each check of the generator fails by chance less than once in 10^4.
_MIN_WORLD_COUNT = 200
_PIT_RATE_TOLERANCE = 0.04
_MIN_REUSED_COUNT = 10


def list_rule_differences(
    environment: StudentEnvironment, pit_probability: float, *, allow_climb_without_gold: bool
) -> list[str]:
    """Return one sentence for each difference, with the shortest example that was found."""
    differences = dict[object, str]()
    testable_actions = set(environment.actions)
    if not environment.performs_turns:
        testable_actions -= {"left", "right"}
        differences["turns"] = (
            "After left, forward, the agent is at (1, 0); by the rules it is at (0, 1). "
            "The method does not perform turns, so no other script with a turn was tested."
        )
    for world, script in _iterate_scenarios(environment.layout.size):
        if set(names := script.split()) <= testable_actions:
            for key, text in _compare_scenario(environment, world, names, allow_climb_without_gold):
                differences.setdefault(key, text)
    if get_declared_name(environment.actions["left"]) == "right":
        differences["mirror"] = (
            "At the start, turning left faces the wall; by the rules, turning right does."
        )
    return [*_check_generator(environment, pit_probability), *differences.values()]


def _iterate_scenarios(size: int) -> Iterator[tuple[cave.World, str]]:
    last, safe = size - 1, build_world(size)
    for script in ("left", "right forward", "grab", "climb", "shoot shoot", "forward climb"):
        yield safe, script
    yield safe, "forward " * size
    yield safe, "left " + "forward " * size
    for cell, script in ((EAST_CELL, "forward"), (NORTH_CELL, "left forward")):
        yield build_world(size, [cell]), script
        yield build_world(size, wumpus=cell), script
    yield build_world(size, [(1, 1)]), "left right forward"
    yield build_world(size, wumpus=(1, 1)), "left right forward"
    yield build_world(size, wumpus=EAST_CELL), "shoot left right forward"
    yield build_world(size, wumpus=NORTH_CELL), "left shoot forward"
    yield build_world(size, wumpus=NORTH_CELL), "shoot left shoot"
    yield build_world(size, wumpus=(last, 0)), "shoot"
    yield build_world(size, gold=EAST_CELL), "forward grab grab left left forward climb"
    yield build_world(size, gold=EAST_CELL), "forward left left forward climb"


def _compare_scenario(
    environment: StudentEnvironment, world: cave.World, names: list[str], allow_climb: bool
) -> Iterator[tuple[object, str]]:
    """Yield the differences in one scenario, each with a key that is equal for one cause."""
    pits = "a pit at " + str(*world.pits) if world.pits else "no pits"
    setting = f"With {pits}, the wumpus at {world.wumpus} and the gold at {world.gold}"
    try:
        outcomes = environment.run_actions(world, [environment.actions[name] for name in names])
    except Exception as error:
        yield type(error), f"{setting}, the actions {', '.join(names)} raise {error!r:.100}."
        return
    game = cave.Environment()
    game.init(allow_climb_without_gold=allow_climb, world=world)
    for count, (name, outcome) in enumerate(zip(names, outcomes, strict=False), 1):
        percept = game.step(cave.Action[name.upper()])
        fields = list(_compare_step(outcome, percept))
        for field, actual, expected in fields:
            key = field, expected, actual, name if field == "done" else None
            comparison = f"`{field}` is {actual}; by the rules it is {expected}"
            yield key, f"{setting}, after {', '.join(names[:count])}: {comparison}."
        # The two episodes diverge here, so later differences would be consequences.
        if percept.done or any(field in ("done", "scream") for field, _, _ in fields):
            return


def _compare_step(outcome: StepOutcome, percept: cave.Percept) -> Iterator[tuple[str, str, str]]:
    if outcome.done is not None and outcome.done != percept.done:
        yield "done", str(outcome.done), str(percept.done)
        return
    if outcome.reward is not None and outcome.reward != percept.reward:
        yield "reward", f"{outcome.reward:g}", str(percept.reward)
    for sense, value in outcome.senses.items():
        # No decision follows a terminal percept.
        if not percept.done and value != getattr(percept, sense):
            yield sense, str(value), str(not value)


def _check_generator(environment: StudentEnvironment, pit_probability: float) -> Iterator[str]:
    layout, record = environment.layout, environment.record
    samples = list(record.worlds)

    def count_distinct_worlds() -> int:
        return len({tuple(layout.decode_role(s, role) for role in ROLE_PATTERNS) for s in samples})

    if len(samples) >= _MIN_REUSED_COUNT and count_distinct_worlds() == 1:
        yield f"The last {len(samples)} episodes all used one map; by the rules each has a new one."
        return
    if len(samples) < _MIN_WORLD_COUNT:
        with suppress(Exception):
            instances = (environment.hooks.create_environment(record) for _ in range(300))
            samples = list(map(copy_world_attributes, instances))
        # A constructor that is given its world generates none.
        if count_distinct_worlds() < _MIN_WORLD_COUNT / 4:
            return
    cells = set(layout.iterate_cells()) - {cave.START}
    for role, noun in (("pits", "a pit"), ("wumpus", "the wumpus"), ("gold", "the gold")):
        placements = [layout.decode_role(sample, role) for sample in samples]
        prefix = f"Across {len(samples)} of its worlds, {noun}"
        if count := sum(cave.START in placement for placement in placements):
            yield f"{prefix} was at (0, 0) {count} times; by the rules it never is."
        if role != "pits" and (count := placements.count(frozenset())):
            yield f"{prefix} was missing {count} times; by the rules it never is."
        probability = pit_probability if role == "pits" else 1 / len(cells)
        unused = sorted(cells.difference(*placements))
        if unused and len(cells) * (1 - probability) ** len(samples) < 1e-4:
            listed = ", ".join(map(str, unused[:8]))
            yield f"{prefix} was never at {listed}; by the rules it can be anywhere but (0, 0)."
        elif role == "pits":
            rate = fmean(map(len, placements)) / len(cells)
            if abs(rate - pit_probability) > _PIT_RATE_TOLERANCE:
                yield f"{prefix} was in {rate:.0%} of cells; by the rules, in {probability:.0%}."
