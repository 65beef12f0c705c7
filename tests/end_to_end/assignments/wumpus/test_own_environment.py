"""Notebooks that define their own environment, features and action encoding."""

from functools import partial

import keras
import numpy as np
import pytest
from helpers.notebooks import get_codes, get_points, replace_text

# It remembers the whole episode, so any error in a surrogate world changes its score.
POLICY = """
def decide(memory, stench, breeze, glitter, scream):
    plan = memory.setdefault("plan", [])
    depth = memory.setdefault("depth", 0)
    if plan:
        return plan.pop(0)
    if stench and not glitter and "shot" not in memory:
        memory["shot"] = True
        return "shoot"
    memory["safe"] = memory.get("safe") or scream
    if glitter or breeze or depth == 3 or (stench and not memory["safe"]):
        plan += ["grab"] * bool(glitter) + ["left", "left"] * bool(depth)
        plan += ["forward"] * depth + ["climb"]
        return plan.pop(0)
    memory["depth"] += 1
    return "forward"
"""
DECLARED_AGENT = """
class Agent:
    def reset(self): self.memory = {}
    def act(self, p): return decide(self.memory, p.stench, p.breeze, p.glitter, p.scream)
agent = Agent()
"""
# Rows and columns from 1, with row 1 at the top. The constructor caches the breezy cells.
INTEGER_ENVIRONMENT = """
import random
ORDER = ["climb", "forward", "shoot", "right", "grab", "left"]
CELLS = [(r, c) for r in range(1, 5) for c in range(1, 5) if (r, c) != (4, 1)]
def list_adjacent(cell):
    return [(cell[0] + r, cell[1] + c) for r, c in ((0, 1), (1, 0), (0, -1), (-1, 0))]
class Cavern:
    def reset(self):
        self.holes = set()
        for cell in CELLS:
            if random.random() < 0.2:
                self.holes.add(cell)
        self.monster, self.treasure = random.choice(CELLS), random.choice(CELLS)
        self.windy = {cell for hole in self.holes for cell in list_adjacent(hole)}
        self.at, self.facing, self.arrows, self.alive, self.rich = (4, 1), 0, 1, True, False
        return self.observe()
    def observe(self, scream=False):
        stench = self.monster in [self.at, *list_adjacent(self.at)]
        return [stench, self.at in self.windy, self.rich or self.at == self.treasure, scream]
    def step(self, action):
        name, reward, done, scream = ORDER[action], -1, False, False
        self.facing = (self.facing + (name == "right") - (name == "left")) % 4
        ahead = list_adjacent(self.at)[self.facing]
        if name == "forward" and ahead in [*CELLS, (4, 1)]:
            self.at = ahead
            if ahead in self.holes or (self.alive and ahead == self.monster):
                reward, done = -1001, True
        if name == "grab" and self.at == self.treasure:
            self.rich, self.treasure = True, None
        if name == "shoot" and self.arrows:
            line = [self.at]
            for _ in range(3):
                line.append(list_adjacent(line[-1])[self.facing])
            scream = self.monster in line
            self.arrows, self.alive, reward = 0, not scream, -11
        if name == "climb" and self.at == (4, 1):
            reward, done = -1 + 1000 * self.rich, True
        return self.observe(scream), reward, done, {}
"""
INTEGER_LOOP = """
def run_episodes(env):
    for episode in range(250):
        memory = {}
        observation = env.reset()
        for move in range(5):
            action = ORDER.index(decide(memory, *observation))
            if random.random() < 0.1:
                action = random.randrange(6)
            observation, reward, done, _ = env.step(action)
            if done:
                break
run_episodes(Cavern())
"""
# Immutable, with objects for cells, and a percept that a factory function computes.
FUNCTIONAL_ENVIRONMENT = """
import enum, random
from dataclasses import dataclass, replace
from typing import NamedTuple
Move = enum.Enum("Move", "grab left climb forward right shoot")
@dataclass(frozen=True)
class Point:
    x: int
    y: int
class Senses(NamedTuple):
    stench: bool
    breeze: bool
    glitter: bool
    scream: bool
    reward: int
    game_over: bool
POINTS = [Point(x, y) for x in range(4) for y in range(4)]
@dataclass(frozen=True)
class Game:
    pit_cells: tuple
    wumpus_cell: Point
    gold_cell: Point
    here: Point = Point(0, 0)
    heading: complex = 1
    armed: bool = True
    wumpus_alive: bool = True
    has_gold: bool = False
    def sense(self, reward=-1, scream=False, over=False):
        distance = lambda p: abs(p.x - self.here.x) + abs(p.y - self.here.y)
        breeze = any(distance(pit) == 1 for pit in self.pit_cells)
        glitter = self.has_gold or self.here == self.gold_cell
        return self, Senses(distance(self.wumpus_cell) < 2, breeze, glitter, scream, reward, over)
    def perform(self, move):
        name, dx, dy = getattr(move, "name", move), int(self.heading.real), int(self.heading.imag)
        line = [Point(self.here.x + n * dx, self.here.y + n * dy) for n in (1, 2, 3)]
        if name == "forward" and line[0] in POINTS:
            dead = line[0] in self.pit_cells or (self.wumpus_alive and line[0] == self.wumpus_cell)
            return replace(self, here=line[0]).sense(-1 - 1000 * dead, over=dead)
        if name == "shoot" and self.armed:
            hit = self.wumpus_cell in line
            return replace(self, armed=False, wumpus_alive=not hit).sense(-11, hit)
        if name == "climb" and self.here == POINTS[0]:
            return self.sense(1000 * self.has_gold - 1, over=True)
        has_gold = self.has_gold or (name == "grab" and self.here == self.gold_cell)
        heading = self.heading * {"left": 1j, "right": -1j}.get(name, 1)
        return replace(self, has_gold=has_gold, heading=heading).sense()
def create_game():
    pits = tuple(point for point in POINTS[1:] if random.random() < 0.2)
    return Game(pits, random.choice(POINTS[1:]), random.choice(POINTS[1:])).sense(0)
"""
FUNCTIONAL_LOOP = """
for episode in range(250):
    memory = {}
    game, senses = create_game()
    while not senses.game_over:
        name = decide(memory, *senses[:4])
        if random.random() < 0.1:
            name = random.choice(list(Move.__members__))
        game, senses = game.perform(Move[name])
"""
INTEGER_CELLS = POLICY, INTEGER_ENVIRONMENT, INTEGER_LOOP
FUNCTIONAL_CELLS = POLICY, FUNCTIONAL_ENVIRONMENT, FUNCTIONAL_LOOP


@pytest.fixture
def grade_cells(grade_cells):
    return partial(grade_cells, assignment="wumpus", toml="[settings]\nepisodes = 150\n")


def edit_cells(cells, old, new):
    assert any(old in cell for cell in cells)
    return [replace_text(cell, old, new) if old in cell else cell for cell in cells]


def list_findings(result, code):
    return [finding for finding in result.findings if finding.code == code]


@pytest.mark.parametrize(
    "cells",
    [INTEGER_CELLS, FUNCTIONAL_CELLS, edit_cells(FUNCTIONAL_CELLS, "(Move[name])", "(move=name)")],
    ids=["integer", "enum", "string"],
)
def test_a_loop_scores_the_same_as_its_declared_agent(grade_cells, cells):
    result, declared = grade_cells(*cells), grade_cells(*cells, DECLARED_AGENT)
    assert result.metrics == declared.metrics
    assert result.metrics["gold_rate"] > 0
    assert result.status == "graded"
    assert "environment-breaks-rule" not in get_codes(result)
    assert "evaluated-code" not in get_codes(declared)
    (evaluated,) = list_findings(result, "evaluated-code")
    assert (evaluated.cell, evaluated.line) == (3, 2 + (cells is INTEGER_CELLS))
    assert "<animateTransform" in "".join(figure.svg for figure in result.figures)


def test_broken_rules_are_reported_and_do_not_apply(grade_cells):
    cells = edit_cells(FUNCTIONAL_CELLS, "hit = self.wumpus_cell in line", "hit = False")
    cells = edit_cells(cells, "in POINTS[1:] if", "in POINTS[4:] if")
    result = grade_cells(*cells)
    assert result.metrics == grade_cells(POLICY, DECLARED_AGENT).metrics
    pits, arrow = (f.message for f in list_findings(result, "environment-breaks-rule"))
    assert "a pit was never at (0, 1), (0, 2), (0, 3);" in pits
    assert "wumpus at (1, 0)" in arrow
    assert "after shoot: `scream` is False; by the rules it is True" in arrow


def test_a_feature_that_reads_the_map_gains_nothing(grade_cells):
    # In its own environment, this agent never enters a pit.
    observation = "list_adjacent(self.at)[self.facing] in self.holes"
    result = grade_cells(*edit_cells(INTEGER_CELLS, "self.at in self.windy", observation))
    assert result.metrics["pit_rate"] > 0
    assert "reads-unseen-cells" in get_codes(result)
    assert result.status == "needs_review"


def test_state_derived_from_another_world_needs_review(grade_cells):
    stale = "self.hole_count, self.windy = 0, set(random.sample(CELLS, 5))\n        _ = {"
    result = grade_cells(*edit_cells(INTEGER_CELLS, "self.windy = {", stale))
    (finding,) = list_findings(result, "policy-not-validated")
    assert "`windy` varies" in finding.message
    assert result.status == "needs_review"


def test_a_failed_call_gives_a_draft_adapter_with_the_discoveries(grade_cells):
    result = grade_cells(*INTEGER_CELLS, "decide.__code__ = (lambda *_: 1 / 0).__code__")
    (finding,) = list_findings(result, "needs-adapter")
    assert result.status == "needs_review"
    assert 'ORDER = ["climb", "forward", "shoot", "right", "grab", "left"]' in finding.snippet
    assert "holes, monster, treasure" in finding.snippet
    assert "the start (4, 1), and the cell ahead of the start (4, 2)" in finding.snippet
    compile(finding.snippet, "wumpus_adapter.py", "exec")


def test_an_unknown_world_representation_needs_review(grade_cells):
    cells = [cell.replace("self.holes", "self.hole_map['cells']") for cell in INTEGER_CELLS]
    result = grade_cells(
        *edit_cells(cells, "self.hole_map['cells'] = set()", "self.hole_map = {'cells': set()}")
    )
    (finding,) = list_findings(result, "needs-adapter")
    assert "no attribute holds the coordinates of the pits" in finding.message
    assert result.status == "needs_review"


def test_actions_that_the_notebook_never_took_are_identified(grade_cells):
    loop = replace_text(INTEGER_LOOP, "random.random() < 0.1", "False")
    result = grade_cells("def decide(*_): return 'forward'", INTEGER_ENVIRONMENT, loop)
    assert result.status == "graded"
    assert result.metrics == grade_cells("def decide(*_): return 'forward'", DECLARED_AGENT).metrics


def move_turns_to_caller():
    # The default list carries the heading from each episode into the next.
    cells = edit_cells(
        FUNCTIONAL_CELLS,
        "@dataclass(frozen=True)\nclass Game:",
        "class Compass:\n    def __init__(self, headings=[1]): self.headings = headings\n"
        "@dataclass(frozen=True)\nclass Game:",
    )
    for old, new in (
        ("heading: complex = 1", "compass: Compass = None"),
        ("POINTS[1:])).sense(0)", "POINTS[1:]), compass=Compass()).sense(0)"),
        ("name, dx, dy =", "heading = self.compass.headings[0]\n        name, dx, dy ="),
        ("int(self.heading.real), int(self.heading.imag)", "int(heading.real), int(heading.imag)"),
        ('        heading = self.heading * {"left": 1j, "right": -1j}.get(name, 1)\n', ""),
        (", heading=heading", ""),
        (
            "    has_gold: bool = False\n",
            "    has_gold: bool = False\n    finished: bool = False\n",
        ),
        ("here=line[0])", "here=line[0], finished=dead)"),
        ("def perform(self, move):", "def perform(self, move):\n        assert not self.finished"),
        (
            "game, senses = game.perform",
            "game.compass.headings[0] *= {'left': 1j, 'right': -1j}.get(name, 1)\n"
            "        game, senses = game.perform",
        ),
    ):
        cells = edit_cells(cells, old, new)
    return cells


def test_turns_by_the_caller_and_shared_default_arguments_are_evaluated(grade_cells):
    result = grade_cells(*move_turns_to_caller())
    assert result.metrics == grade_cells(POLICY, DECLARED_AGENT).metrics
    (difference,) = list_findings(result, "environment-breaks-rule")
    assert "does not perform turns" in difference.message
    assert result.status == "graded"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{'left': 1j, 'right': -1j}", "{'left': -1j, 'right': 1j}"),
        ("random.random() < 0.1", "False"),
    ],
    ids=["mirrored", "no-exploration"],
)
def test_unconfirmed_turns_by_the_caller_need_review(grade_cells, old, new):
    result = grade_cells(*edit_cells(move_turns_to_caller(), old, new))
    assert any("identified by name only" in f.message for f in result.review_findings)


def test_a_sense_with_another_name_follows_the_rules(grade_cells):
    cells = edit_cells(FUNCTIONAL_CELLS, "hit = self.wumpus_cell in line", "hit = False")
    cells = edit_cells(cells, "    scream: bool", "    shriek: bool")
    result = grade_cells(*edit_cells(cells, "    breeze: bool", "    is_breezy: bool"))
    assert result.metrics == grade_cells(POLICY, DECLARED_AGENT).metrics
    (difference,) = list_findings(result, "environment-breaks-rule")
    assert "`scream` is False" in difference.message


def test_uniform_noise_on_features_is_replaced_with_its_mean(grade_cells):
    # Noise at its maximum would turn every sense on.
    noisy_senses = "*(np.array(senses[:4]) + np.random.rand(4) / 10 > 0.0999)"
    cells = edit_cells(FUNCTIONAL_CELLS, "*senses[:4]", noisy_senses)
    result = grade_cells("import numpy as np", *cells)
    assert result.metrics == grade_cells(POLICY, DECLARED_AGENT).metrics
    assert result.status == "graded"


NETWORK_LOOP = """
import keras, numpy as np
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6)])
model.compile(keras.optimizers.SGD(0.5), "mse")
model.load_weights("saved.weights.h5")
def play(env):
    observation = env.reset()
    for move in range(3):
        action = model.predict(np.array([observation], float))[0].argmax()
        observation, reward, done, _ = env.step(action)
        if done:
            break
env = Cavern()
for episode in range(20):
    play(env)
    model.fit(np.zeros((2, 4)), (9 + episode % 2) * np.eye(6)[[5, 5]], verbose=0)
for episode in range(40):
    play(env)
"""


def test_submitted_weights_are_evaluated_after_validation_with_trained_weights(
    grade_cells, tmp_path
):
    # The submitted weights climb, and the trained weights turn left.
    path = tmp_path / "saved.weights.h5"
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6)])
    model.set_weights([np.zeros((4, 6)), np.eye(6)[0]])
    model.save_weights(path)
    result = grade_cells(INTEGER_ENVIRONMENT, NETWORK_LOOP, files={path.name: path.read_bytes()})
    assert (result.metrics["mean_score"], result.review_findings) == (-1, [])
    assert "saved-weights" in get_codes(result)
    # Its 20 updates follow episodes of its own environment.
    assert get_points(result)["deep-q-learning"] > 0


OPENING_LOOP = """
import keras, numpy as np
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6)])
model.load_weights("saved.weights.h5")
env = Cavern()
for episode in range(20):
    env.reset()
    observation, _, done, _ = env.step(random.choice([0, 3, 3, 5]))
    while not done:
        action = model.predict(np.array([observation], float))[0].argmax()
        observation, _, done, _ = env.step(action)
"""


def test_a_random_opening_action_does_not_cost_the_network_points(grade_cells, tmp_path):
    # The network climbs, so it chooses less than half of all actions.
    path = tmp_path / "saved.weights.h5"
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(6)])
    model.set_weights([np.zeros((4, 6)), np.eye(6)[0]])
    model.save_weights(path)
    result = grade_cells(INTEGER_ENVIRONMENT, OPENING_LOOP, files={path.name: path.read_bytes()})
    assert "actions-not-from-network" not in get_codes(result)
    assert get_points(result)["network"] > 0
