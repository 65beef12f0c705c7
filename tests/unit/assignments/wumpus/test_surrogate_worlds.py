import random

import pytest

from grader.assignments.wumpus.provided import cave
from grader.assignments.wumpus.surrogate_worlds import SurrogateSampler


def replay_actions(world, actions):
    game = cave.Environment()
    return [game.init(world=world, allow_climb_without_gold=False), *map(game.step, actions)]


@pytest.mark.parametrize("size", [2, 4, 5])
def test_each_surrogate_reproduces_all_percepts_so_far(size):
    rng = random.Random(size)
    endings = set()
    for _ in range(300):
        game, actions = cave.Environment(size), []
        percepts = [game.init(0.15, False, chance=rng)]
        sampler = SurrogateSampler(size, 0.15, random.Random(0))
        while not percepts[-1].done and len(actions) < 30:
            surrogate = sampler.update(percepts[-1], actions[-1] if actions else None)
            assert replay_actions(surrogate, actions) == percepts
            actions.append(rng.choice([*cave.Action, cave.Action.FORWARD]))
            percepts.append(game.step(actions[-1]))
        endings.add(game.ending)
    assert {"pit", "eaten", None} <= endings
