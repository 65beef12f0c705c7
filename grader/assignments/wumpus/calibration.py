"""Infer an environment's coordinates and actions by probing known worlds. Runs in the sandbox."""

import itertools
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.assignments.wumpus import step_results
from grader.assignments.wumpus.action_names import (
    ACTION_NAMES,
    list_action_sets,
    parse_action,
    to_action_key,
)
from grader.assignments.wumpus.environment_hooks import EnvironmentHooks, EnvironmentRecord
from grader.assignments.wumpus.provided.cave import Cell, World
from grader.assignments.wumpus.step_results import StepOutcome
from grader.assignments.wumpus.world_layout import COORDINATE_SYSTEMS, WorldLayout, infer_codecs
from grader.runtime.agent_discovery.reachable_state import is_student_defined

EAST_CELL, NORTH_CELL = (1, 0), (0, 1)
_RESET_COMPARISON_COUNT = 8
_MAX_COMPARISON_DEPTH = 5


def build_world(
    size: int, pits: Sequence[Cell] = (), wumpus: Cell | None = None, gold: Cell | None = None
) -> World:
    """By default, the wumpus and the gold are far from the start."""
    last = size - 1
    return World(size, frozenset(pits), wumpus or (last, last), gold or (max(1, last - 1), last))


def get_declared_name(action: Any) -> str | None:
    with suppress(ValueError):
        return parse_action(action, None)
    return None


@dataclass(frozen=True)
class StudentEnvironment:
    hooks: EnvironmentHooks
    record: EnvironmentRecord
    layout: WorldLayout
    # The student's representation of each action, by the evaluator's name for it.
    actions: dict[str, Any]
    # False if the step method leaves turning to its caller.
    performs_turns: bool = True

    def get_action_name(self, action: Any) -> str:
        key = to_action_key(action)
        names = (name for name, known in self.actions.items() if to_action_key(known) == key)
        if name := next(names, None) or get_declared_name(action):
            return name
        raise ValueError(f"{action!r:.80} is not one of the environment's six actions")

    def create_instance(self, world: World) -> Any:
        self.hooks.pin_world(self.record.env_class, self.layout.encode_world(world))
        try:
            return self.hooks.create_environment(self.record)
        finally:
            self.hooks.unpin_world()

    def run_actions(self, world: World, actions: Sequence[Any]) -> list[StepOutcome]:
        """Take the student's `actions` in `world`, until the episode ends."""
        env = self.create_instance(world)
        outcomes: list[StepOutcome] = []
        for action in actions:
            score = step_results.get_score(env)
            result = getattr(env, self.record.step_method)(action)
            env = step_results.get_next_environment(env, result)
            outcomes.append(step_results.read_outcome(env, result, score))
            if outcomes[-1].done:
                break
        return outcomes

    def is_fatal(self, world: World, actions: Sequence[Any]) -> bool:
        """Whether the last of `actions` ends the episode in `world`, and not in a safe world."""
        expected = [False] * (len(actions) - 1)
        try:
            return all(
                [outcome.done for outcome in self.run_actions(probed, actions)] == [*expected, done]
                for probed, done in ((world, True), (build_world(world.size), False))
            )
        except Exception:
            # In a wrong coordinate system, an index may be out of range.
            return False


def calibrate_environment(
    hooks: EnvironmentHooks, record: EnvironmentRecord, size: int
) -> StudentEnvironment:
    """Find how the class of `record` represents worlds and actions.

    Moves are identified by their effect. A cave that is a mirror image of the evaluator's is
    therefore played with left and right exchanged, which is the same game. If no action turns the
    agent, the actions' own names are used.

    Raises:
        LookupError: No representation explains the environment's behaviour.
    """
    codecs = infer_codecs(list(record.worlds), size)
    action_sets = list_action_sets(list(record.actions.values()), record.env_class)
    problem = "no actions lead into pits that are beside the start"
    for coordinates, actions in itertools.product(COORDINATE_SYSTEMS, action_sets):
        environment = StudentEnvironment(hooks, record, WorldLayout(codecs, coordinates, size), {})
        if not (moves := _identify_moves(environment, actions)):
            continue
        environment.actions.update(moves)
        others = [a for a in actions if all(a is not move for move in moves.values())]
        try:
            environment.actions.update(_identify_other_actions(environment, others))
        except Exception as error:
            problem = str(error)
            continue
        if environment.is_fatal(build_world(size, wumpus=EAST_CELL), [moves["forward"]]):
            return environment
        problem = "walking into the wumpus does not end the episode"
    for coordinates, actions in itertools.product(COORDINATE_SYSTEMS, action_sets):
        named = {name: action for action in actions if (name := get_declared_name(action))}
        layout = WorldLayout(codecs, coordinates, size)
        environment = StudentEnvironment(hooks, record, layout, named, performs_turns=False)
        if named.keys() == set(ACTION_NAMES) and _moves_east_only(environment):
            return environment
    raise LookupError(problem)


def _moves_east_only(environment: StudentEnvironment) -> bool:
    """Whether `forward` follows the bottom row, which fixes the coordinates, even after a turn."""
    size, actions = environment.layout.size, environment.actions
    forward = actions["forward"]
    return all(
        environment.is_fatal(build_world(size, [(x, 0)]), [actions[turn], *[forward] * x])
        for turn in ("left", "right")
        for x in (1, size - 1)
    )


def _identify_moves(environment: StudentEnvironment, actions: list[Any]) -> dict[str, Any]:
    east_pit, north_pit = (
        build_world(environment.layout.size, [cell]) for cell in (EAST_CELL, NORTH_CELL)
    )
    for forward in (a for a in actions if environment.is_fatal(east_pit, [a])):
        for left, right in itertools.permutations(actions, 2):
            if environment.is_fatal(north_pit, [left, forward]) and environment.is_fatal(
                east_pit, [left, right, forward]
            ):
                return {"forward": forward, "left": left, "right": right}
    return {}


def _identify_other_actions(environment: StudentEnvironment, actions: list[Any]) -> dict[str, Any]:
    forward, left = environment.actions["forward"], environment.actions["left"]
    world = build_world(environment.layout.size, gold=EAST_CELL)
    totals: dict[tuple[int, int], float] = {}
    for (grab_index, grab), (climb_index, climb) in itertools.permutations(enumerate(actions), 2):
        if get_declared_name(grab) in ("grab", None) and get_declared_name(climb) in (
            "climb",
            None,
        ):
            outcomes = environment.run_actions(world, [forward, grab, left, left, forward, climb])
            total = sum(outcome.reward or 0 for outcome in outcomes)
            if outcomes[-1].done and (total > 0 or outcomes[0].senses.get("glitter")):
                totals[grab_index, climb_index] = total
    best = [pair for pair, total in totals.items() if total == max(totals.values())]
    if len(best) != 1:
        raise LookupError("no single pair of actions grabs the gold and climbs out with it")
    identified = {"grab": actions[best[0][0]], "climb": actions[best[0][1]]}
    remaining = [action for index, action in enumerate(actions) if index not in best[0]]
    shots = [action for action in remaining if get_declared_name(action) in ("shoot", None)]
    return identified | ({"shoot": shots[0]} if len(shots) == 1 else {})


def find_uncontrolled_attributes(environment: StudentEnvironment) -> list[str]:
    """Return the attributes that vary between resets into one world, as a stale map would."""
    world = build_world(environment.layout.size, [EAST_CELL])
    first, *others = (
        {name: _to_plain_data(value) for name, value in vars(env).items()}
        for env in (environment.create_instance(world) for _ in range(_RESET_COMPARISON_COUNT))
    )
    return [name for name in first if any(other.get(name) != first[name] for other in others)]


def _to_plain_data(value: Any, depth: int = 0) -> object:
    """Return comparable data. Floats are omitted, since they are usually noise or times."""
    if isinstance(value, int | str | np.integer | np.bool_):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":
        return value.round().tolist()
    if is_student_defined(type(value)) and not isinstance(value, tuple):
        value = getattr(value, "__dict__", None)
    if isinstance(value, dict | np.ndarray):
        value = list(value.items()) if isinstance(value, dict) else value.tolist()
    if isinstance(value, list | tuple | set | frozenset) and depth < _MAX_COMPARISON_DEPTH:
        items = [_to_plain_data(item, depth + 1) for item in value]
        return sorted(items, key=repr) if isinstance(value, set | frozenset) else items
    return None


def list_action_order(environment: StudentEnvironment) -> list[str]:
    """Return the action names in the order of their numbers, or nothing if they have none."""
    values = {name: getattr(a, "value", a) for name, a in environment.actions.items()}
    keys: dict[str, Any] = {name: to_action_key(value) for name, value in values.items()}
    is_numbered = all(isinstance(keys.get(name), int) for name in ACTION_NAMES)
    return sorted(ACTION_NAMES, key=keys.__getitem__) if is_numbered else []
