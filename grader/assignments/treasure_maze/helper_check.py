"""Compare a student's copies of the provided code with the course's, by behaviour.

Runs in the sandbox.
"""

import inspect
import random
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from grader.assignments.treasure_maze.protocol import EditedChecks

_EPISODE_COUNT, _MAX_STEPS = 40, 400


def find_differences(name: str, source: str, reference: type, maze: NDArray[Any]) -> list[str]:
    """Describe how the class `name`, as defined by `source`, differs from `reference`."""
    namespace: dict[str, Any] = {"__name__": "submitted"}
    try:
        exec(compile(source, f"{name}.py", "exec"), namespace)
        compare = _compare_mazes if name == "TreasureMaze" else _compare_replay_buffers
        return sorted(set(compare(namespace[name], reference, maze)), reverse=True)
    except Exception as error:
        return [f"it fails with {type(error).__name__}"]


def _list_added_attributes(submitted: type, reference: object) -> list[str]:
    names = [name for name in vars(submitted) if name[0] != "_" and not hasattr(reference, name)]
    return [f"it adds {name}" for name in names[:3]]


def _compare_mazes(submitted: type, reference: type, maze: NDArray[Any]) -> Iterator[str]:
    rng = random.Random(0)
    actual, expected = submitted(maze.copy()), reference(maze.copy())
    yield from _list_added_attributes(submitted, expected)
    for episode in range(_EPISODE_COUNT):
        # Half of the episodes start beside the treasure, so that some are won.
        start = rng.choice(expected.free_cells[-2:] if episode % 2 else expected.free_cells)
        actual.reset(start)
        expected.reset(start)
        for _ in range(_MAX_STEPS):
            if list(actual.valid_actions()) != expected.valid_actions():
                yield "its legal moves differ"
            action = rng.randrange(4)
            observation, reward, status = actual.act(action)
            expected_observation, expected_reward, expected_status = expected.act(action)
            if not np.array_equal(observation, expected_observation):
                yield "its observations differ"
            if not np.isclose(reward, expected_reward):
                yield "its rewards differ"
            elif status != expected_status and np.isclose(
                actual.total_reward, expected.total_reward
            ):
                yield "its game status differs"
            if expected_status != "not_over":
                break


class _LinearModel:
    output_shape = (None, 4)

    def __init__(self, input_size: int, seed: int) -> None:
        self.input_shape = (None, input_size)
        self._weights = np.random.RandomState(seed).normal(size=(input_size, 4)).astype(np.float32)

    def predict(self, states: Any, **_: Any) -> Any:
        return np.asarray(states, np.float32) @ self._weights

    def __call__(self, states: Any, **_: Any) -> Any:
        return tf.constant(self.predict(states))


def _compare_replay_buffers(submitted: type, reference: type, maze: NDArray[Any]) -> Iterator[str]:
    model_count = 2 if "target_model" in inspect.signature(submitted).parameters else 1
    models = [_LinearModel(maze.size, seed) for seed in range(model_count)]
    actual, expected = submitted(*models, max_memory=10), reference(*models, max_memory=10)
    yield from _list_added_attributes(submitted, expected)
    states = np.random.RandomState(2).random((13, 1, maze.size))
    for index, done in enumerate([True, False, "not_over", "win"] * 3):
        for replay in (actual, expected):
            replay.remember([states[index], index % 3, index / 10, states[index + 1], done])
    if actual.discount != expected.discount:
        yield "its discount differs"
    targets, correct = _get_sorted_targets(actual), _get_sorted_targets(expected)
    if targets.shape != correct.shape or not np.allclose(targets, correct, atol=1e-4):
        yield "its training targets differ"


def _get_sorted_targets(replay: Any) -> NDArray[Any]:
    inputs, targets = map(np.asarray, replay.get_data(10))
    return np.asarray(targets[inputs[:, 0].argsort()])


def find_edited_checks(namespace: dict[str, Any], env: Any) -> EditedChecks:
    """Run the notebook's own checks on a network that always walks into the left edge."""
    losing_model = keras.Sequential([keras.Input((env.maze.size,)), keras.layers.Dense(4)])
    losing_model.set_weights([np.zeros((env.maze.size, 4)), np.array([3.0, 0, 1, 2])])
    with suppress(Exception):
        result = namespace["play_game"](losing_model, env, (0, 0))
        if len(env.visited) > 1:
            return {"play_game": "skips illegal moves"}
        if result is True:
            return {"play_game": "reports a win"}
    with suppress(Exception):
        if namespace["completion_check"](losing_model, env) is True:
            return {"completion_check": "passes a network that cannot win"}
    return {}
