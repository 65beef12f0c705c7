import math

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from grader.assignments.zombie_maze.baselines import choose_hand_coded_action
from grader.assignments.zombie_maze.provided import arena
from grader.evaluation.rollouts import create_random_policy, run_episode


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_gymnasium_accepts_the_environment():
    env = arena.ZombieMaze()
    check_env(env)
    assert env.reset(seed=0)[0].tolist() == [[5, 4], [8, 0], [0, 9], [9, 9]]


def test_walls_block_sight():
    assert arena.in_sight((5, 4), (9, 4))
    assert not arena.in_sight((5, 7), (9, 7))


@given(st.integers(0, 10**6))
def test_nothing_crosses_a_wall_and_only_a_near_zombie_hits(seed):
    env = arena.ZombieMaze()
    episode = run_episode(env, create_random_policy(env), seed, max_steps=1000, record=True)
    trajectory = np.array(episode.observations)
    assert {tuple(cell) for cell in trajectory.round().reshape(-1, 2).tolist()} <= arena.FREE
    assert abs(np.diff(trajectory[:, 1:], axis=0)).sum(axis=2).max() <= env.zombie_speed + 1e-5
    assert episode.score == -1000
    assert (
        min(math.dist(trajectory[-1, 0], zombie) for zombie in trajectory[-1, 1:])
        <= arena.REACH + 1e-5
    )


def test_baselines_survive_about_as_long_as_in_the_report():
    env = arena.ZombieMaze()
    for agent, reported in ((create_random_policy(env), 49.7), (choose_hand_coded_action, 114.4)):
        steps = [run_episode(env, agent, seed, max_steps=1000).steps for seed in range(200)]
        assert np.mean(steps) == pytest.approx(reported, rel=0.15)


def test_basis_functions():
    observation = np.array([[0, 4], [0, 5], [3, 1], [9, 9]], np.float32)
    assert arena.dynamic(observation).tolist() == [0, 0, 1, 0, 1.5, 0, 0, 0, 0]
    assert (
        arena.tiles_9(observation).nonzero()[0].tolist()
        == arena.coarse_9(observation).nonzero()[0].tolist()
        == [3]
    )
    assert arena.gaussian_9(observation)[3] == pytest.approx(math.exp(-2.5 / 3.125))
    assert (
        arena.tiles_25(observation).nonzero()[0].tolist()
        == arena.coarse_25(observation).nonzero()[0].tolist()
        == [10]
    )
