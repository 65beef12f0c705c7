import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.assignments.treasure_maze.evaluator import create_reference_maze, run_episode
from grader.assignments.treasure_maze.provided.experience import GameExperience
from grader.assignments.treasure_maze.provided.maze import DOWN, LEFT, RIGHT, UP, TreasureMaze
from grader.grading.config import load_config

SETTINGS = load_config("treasure-maze").assignment.settings


def test_fifty_starts_and_a_shortest_path_of_24():
    env = create_reference_maze(SETTINGS)
    assert len(env.free_cells) == 50
    distance = {(0, 0): 0}
    for cell in (queue := [(0, 0)]):
        for action in env.valid_actions(cell):
            env.reset(cell)
            env.act(action)
            if env.state[:2] not in distance:
                distance[env.state[:2]] = distance[cell] + 1
                queue.append(env.state[:2])
    assert distance[env.target] == 24


@pytest.mark.parametrize(
    ("preset", "wall", "edge"), [("shipped", -0.25, -0.25), ("handout", -0.75, -0.8)]
)
def test_rewards(make_config, preset, wall, edge):
    env = create_reference_maze(
        make_config(f"[settings]\nrewards = '{preset}'").assignment.settings
    )
    assert [env.act(a)[1] for a in (RIGHT, LEFT, DOWN, UP)] == [wall, edge, -0.04, -0.25]
    env.reset((7, 6))
    assert env.act(RIGHT)[1:] == (1.0, "win")


def test_losing_is_tested_before_winning():
    env = TreasureMaze([[1, 1]])
    env.total_reward = -2.5
    assert env.act(RIGHT)[2] == "lose"


def test_a_start_on_a_wall_opens_it_and_an_enclosed_start_loses():
    env = TreasureMaze([[1, 0, 1], [0, 0, 1]])
    assert env.act(RIGHT)[1:] == (-4.0, "lose")
    assert env.state == (0, 0, "blocked")
    env.reset((0, 1))
    assert env.act(RIGHT)[0].tolist() == [[1, 1, 0.5, 0, 0, 1]]
    assert env.valid_actions() == [LEFT, DOWN]


@pytest.mark.parametrize(("maze", "start"), [([[1, 0]], (0, 0)), ([[0, 1]], (0, 0))])
def test_blocked_target_or_start_is_an_error(maze, start):
    with pytest.raises(ValueError, match="free"):
        TreasureMaze(maze, start)


@given(st.lists(st.integers(0, 3), min_size=50, max_size=50), st.integers(0, 49))
def test_early_loop_detection_agrees_with_the_full_episode(actions, start):
    env = create_reference_maze(SETTINGS)
    policy = dict(zip(env.free_cells, actions, strict=True))
    result = run_episode(env, policy, env.free_cells[start])
    env.reset(env.free_cells[start])
    status = "not_over"
    while status == "not_over":
        observation, _, status = env.act(policy[env.state[:2]])
        assert (observation.shape, (observation == 0.5).sum()) == ((1, 64), 1)
    assert result.won == (status == "win")


class ConstantModel:
    output_shape = (None, 4)

    def __init__(self, max_value):
        self.values = np.array([0, 0, 0, max_value], np.float32)

    def predict(self, states):
        return np.tile(self.values, (len(states), 1))

    def __call__(self, states, training):
        return type("Tensor", (), {"numpy": lambda _: self.predict(states)})()


@pytest.mark.parametrize(("done", "bootstrap_factor"), [(False, 0.5), (True, 0), ("not_over", 0)])
def test_both_versions_of_replay(done, bootstrap_factor):
    state = np.ones((1, 3))
    first = GameExperience(ConstantModel(2), 2, 0.5)
    second = GameExperience(ConstantModel(2), ConstantModel(10), max_memory=2, discount=0.5)
    for replay in (first, second):
        for reward in (7, 1, 1):
            replay.remember([state, 1, reward, state, done])
        assert replay.predict(state).tolist() == [0, 0, 0, 2]
    _, targets = first.get_data(data_size=5)
    assert (targets.tolist(), targets.dtype) == (
        [[0, 1 + 2 * bootstrap_factor, 0, 2]] * 2,
        np.float64,
    )
    _, targets = second.get_data(batch_size=5)
    assert (targets.tolist(), targets.dtype) == (
        [[0, 1 + 10 * bootstrap_factor, 0, 2]] * 5,
        np.float32,
    )
    with pytest.raises(TypeError):
        second.get_data(data_size=5)
