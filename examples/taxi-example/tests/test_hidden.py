"""Students see only how many of these tests passed, and the rubric's hint."""

import numpy as np
import pytest


def generate_model(seed, state_count=8, action_count=3):
    rng = np.random.default_rng(seed)

    def generate_outcomes():
        return [
            (probability, int(rng.integers(state_count)), rng.normal(), rng.random() < 0.2)
            for probability in rng.dirichlet(np.ones(3)).tolist()
        ]

    return {
        state: {action: generate_outcomes() for action in range(action_count)}
        for state in range(state_count)
    }


def test_no_reward_follows_termination(submission):
    model = {0: {0: [(1.0, 0, 3, True)]}}
    assert submission.value_iteration(model, gamma=0.9) == pytest.approx([3], abs=1e-4)


def test_values_can_be_negative(submission):
    model = {0: {0: [(1.0, 0, -2, False)], 1: [(1.0, 0, -1, False)]}}
    assert submission.value_iteration(model, gamma=0.5) == pytest.approx([-2], abs=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_generated_model_matches_the_reference(submission, reference, seed):
    expected = reference.value_iteration(generate_model(seed), gamma=0.8)
    actual = submission.value_iteration(generate_model(seed), gamma=0.8)
    assert actual == pytest.approx(expected, abs=1e-4)
