"""The compiled replay gives the batches of the provided GameExperience, whatever is done to it."""

import copy
import importlib.util

import numpy as np
import pytest
from helpers.keras_models import INPUT_SIZE, OUTPUT_SIZE, assert_close, build_model_pair

from grader.assignments.treasure_maze import fast_replay

pytestmark = pytest.mark.xdist_group("keras")


def load_provided_module():
    spec = importlib.util.find_spec("grader.assignments.treasure_maze.provided.experience")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def append_transition(replay, *, dtype=float, action=1, reward=0.5):
    state = np.ones((1, INPUT_SIZE), dtype)
    replay.remember([state, action, reward, 2 * state, False])


# Each edit, and whether all batches can still be compiled.
EDITS = {
    "none": (lambda replay: None, True),
    "state in place": (lambda replay: replay.memory[-1][3].fill(3), True),
    "discount": (lambda replay: setattr(replay, "discount", 0.1), True),
    "reward": (lambda replay: replay.memory[-1].__setitem__(2, 9.0), False),
    "state": (lambda replay: replay.memory[-1].__setitem__(0, np.ones((1, INPUT_SIZE))), False),
    "order": (lambda replay: replay.memory.reverse(), False),
    "deletion": (lambda replay: replay.memory.pop(), False),
    "capacity": (lambda replay: setattr(replay, "max_memory", 20), False),
    "integer state": (lambda replay: append_transition(replay, dtype=int), False),
    "negative action": (lambda replay: append_transition(replay, action=-1), False),
    "array action": (lambda replay: append_transition(replay, action=np.array([2])), False),
}


def collect_batches(module, models, edit, capacity=7):
    np.random.seed(0)
    rng, replay, batches = np.random.default_rng(0), module.GameExperience(*models, capacity), []
    for step in range(capacity + 17):
        state, next_state = rng.normal(size=(2, 1, INPUT_SIZE))
        flag = [False, True, "not_over", 0][step % 4]
        replay.remember([state, rng.integers(OUTPUT_SIZE), rng.normal(), next_state, flag])
        if step == capacity + 4:
            edit(replay)
        if step >= 4:
            batches.append(replay.get_data(5))
    return batches, replay


@pytest.fixture(scope="module")
def models():
    first, second = build_model_pair()[0], build_model_pair()[0]
    second.set_weights([2 * weight for weight in second.get_weights()])
    return first, second


@pytest.mark.parametrize(("model_count", "capacity"), [(1, 7), (2, 7), (2, 70)])
@pytest.mark.parametrize("name", EDITS)
def test_batches_match_the_provided_module(models, model_count, capacity, name):
    edit, stays_compiled = EDITS[name]
    expected, _ = collect_batches(load_provided_module(), models[:model_count], edit, capacity)
    module = load_provided_module()
    fast_replay.install(module)
    if stays_compiled:
        del module._states
    actual, _ = collect_batches(module, models[:model_count], edit, capacity)
    for actual_batch, expected_batch in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(actual_batch[0], expected_batch[0], strict=True)
        assert actual_batch[1].dtype == expected_batch[1].dtype
        assert_close(actual_batch[1], expected_batch[1])


def test_action_out_of_range_raises_and_a_copy_has_no_index(models):
    module = load_provided_module()
    fast_replay.install(module)
    replay = module.GameExperience(models[0])
    append_transition(replay, action=OUTPUT_SIZE)
    with pytest.raises(IndexError):
        replay.get_data()
    assert copy.deepcopy(replay._index) is None
