import random

import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from grader.assignments.wumpus.baselines import create_baselines
from grader.assignments.wumpus.episodes import run_episodes, sample_worlds, summarize_episodes
from grader.assignments.wumpus.provided.cave import Action, Belief, Environment, World, WumpusEnv
from grader.assignments.wumpus.settings import Settings

L, R, F, GRAB, SHOOT, CLIMB = Action


def run_actions(*actions, pits=(), wumpus=(3, 3), gold=(3, 2), **options):
    env = Environment()
    first = env.init(world=World(4, frozenset(pits), wumpus, gold), **options)
    return env, [first, *map(env.step, actions)]


def test_actions_are_numbered_as_in_the_starter():
    assert [action.name for action in Action] == [
        "LEFT",
        "RIGHT",
        "FORWARD",
        "GRAB",
        "SHOOT",
        "CLIMB",
    ]


def test_first_percept_has_the_start_cells_stench_and_breeze():
    _, (first,) = run_actions(pits=[(1, 0)], wumpus=(0, 1))
    assert (first.stench, first.breeze, first.reward, first.time_step) == (True, True, 0, 0)
    _, (first,) = run_actions(pits=[(1, 1)], wumpus=(1, 1))
    assert not (first.stench or first.breeze)


def test_north_is_up_and_a_bump_lasts_one_step():
    env, percepts = run_actions(R, F, L, L, F)
    assert [percept.bump for percept in percepts] == [False, False, True, False, False, False]
    assert env.location == (0, 1)


@pytest.mark.parametrize(
    ("hazard", "ending"), [({"pits": [(1, 0)]}, "pit"), ({"wumpus": (1, 0)}, "eaten")]
)
def test_death(hazard, ending):
    env, percepts = run_actions(F, **hazard)
    assert (percepts[-1].reward, percepts[-1].done, env.ending) == (-1001, True, ending)


def test_the_arrow_covers_the_line_once_and_the_stench_stays():
    env, percepts = run_actions(SHOOT, SHOOT, F, F, F, wumpus=(3, 0))
    assert [(p.reward, p.scream) for p in percepts[1:3]] == [(-11, True), (-1, False)]
    assert [percept.stench for percept in percepts[3:]] == [False, True, True]
    assert env.ending is None


def test_the_arrow_misses_what_is_behind():
    env, percepts = run_actions(L, L, SHOOT, wumpus=(3, 0))
    assert (percepts[-1].scream, env.wumpus_alive) == (False, True)


def test_gold_travels_with_the_agent_and_pays_only_at_the_exit():
    env, percepts = run_actions(GRAB, F, GRAB, CLIMB, L, L, F, CLIMB, gold=(1, 0))
    assert [percept.glitter for percept in percepts] == [False] * 2 + [True] * 7
    assert (sum(percept.reward for percept in percepts), env.ending) == (992, "gold")


@pytest.mark.parametrize("allowed", [True, False])
def test_climbing_without_gold_is_a_setting(allowed):
    assert run_actions(CLIMB, allow_climb_without_gold=allowed)[1][-1].done == allowed


def test_worlds_are_drawn_independently_outside_the_start():
    rng = random.Random(0)
    worlds = [World.draw(rng) for _ in range(6000)]
    assert len({world.gold for world in worlds}) == len({world.wumpus for world in worlds}) == 15
    assert all((0, 0) not in {*world.pits, world.gold, world.wumpus} for world in worlds)
    assert sum(len(world.pits) for world in worlds) / 6000 == pytest.approx(3, abs=0.1)
    assert sum(world.gold in world.pits for world in worlds) / 6000 == pytest.approx(0.2, abs=0.02)
    assert sum(w.gold == w.wumpus for w in worlds) / 6000 == pytest.approx(1 / 15, abs=0.02)


def test_the_72_features():
    actions = [None, SHOOT, F, GRAB, L]
    _, percepts = run_actions(*actions[1:], pits=[(1, 1)], wumpus=(2, 0), gold=(1, 0))
    belief = Belief()
    for percept, action in zip(percepts, actions, strict=True):
        belief.update(percept, action)
    assert belief.features().shape == (72,)
    assert belief.features().nonzero()[0].tolist() == [1, 19, 20, 21, 37, 53, 68, 69, 71]


@pytest.mark.filterwarnings("ignore:.*not having a spec")
@pytest.mark.parametrize("size", [4, 6])
def test_gymnasium_accepts_the_environment(size):
    env = WumpusEnv(size=size)
    check_env(env)
    assert env.observation_space.shape == (4 * size**2 + 8,)


def test_a_repeated_state_ends_training_with_the_penalty():
    env = WumpusEnv()
    env.reset(seed=0)
    assert [env.step(L)[1:3] for _ in range(4)] == [(-1, False)] * 3 + [(-1001, True)]


@given(st.integers(0, 10**6), st.lists(st.sampled_from([*Action, F, F]), min_size=30, max_size=30))
def test_a_score_is_the_sum_of_its_parts(seed, actions):
    settings = Settings(max_steps=30)
    (episode,) = run_episodes(
        lambda p: actions[p.time_step], sample_worlds(settings, seed, 1), settings
    )
    prize = {"gold": 1000, "pit": -1000, "eaten": -1000}.get(episode.ending, 0)
    assert episode.score == prize - len(episode.actions) - 10 * (SHOOT in episode.actions)
    scorecard = summarize_episodes([episode], settings)
    assert scorecard.total - scorecard.total_with_loop_penalty == 1000 * (
        episode.ending == "looped"
    )


def test_the_probabilistic_agent_averages_at_least_250():
    settings = Settings()
    agent = create_baselines(settings)["Probabilistic"]
    scorecard = summarize_episodes(
        run_episodes(agent, sample_worlds(settings, 0, 2000), settings), settings
    )
    assert scorecard.estimate.mean - scorecard.estimate.margin > 250
    assert not scorecard.endings["looped"]


@pytest.mark.parametrize(
    "changes",
    [{"size": 2}, {"size": 7}, {"pit_probability": 0}, {"allow_climb_without_gold": False}],
)
def test_the_probabilistic_agent_copes_with_other_settings(changes):
    settings = Settings(**changes)
    agent = create_baselines(settings)["Probabilistic"]
    assert summarize_episodes(
        run_episodes(agent, sample_worlds(settings, 0, 50), settings), settings
    ).endings["gold"]
