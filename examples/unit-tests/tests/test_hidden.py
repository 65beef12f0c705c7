"""Students see only how many of these tests passed, and the rubric's hint."""

import numpy as np
import pytest


def test_empty_episode(submission):
    assert submission.get_return([], gamma=0.9) == 0


@pytest.mark.parametrize("seed", range(3))
def test_generated_rewards_match_the_reference(submission, reference, seed):
    rewards = np.random.default_rng(seed).normal(size=10).tolist()
    expected = reference.get_return(rewards, gamma=0.9)
    assert submission.get_return(rewards, gamma=0.9) == pytest.approx(expected)
