"""Students receive these tests. A transition is (probability, next_state, reward, terminated)."""

import pytest


@pytest.mark.parametrize(("gamma", "expected"), [(0.5, 2), (0.9, 10)])
def test_repeated_reward_is_discounted(submission, gamma, expected):
    model = {0: {0: [(1.0, 0, 1, False)]}}
    assert submission.value_iteration(model, gamma=gamma) == pytest.approx([expected], abs=1e-4)


def test_best_action_has_the_highest_expected_value(submission):
    model = {
        0: {0: [(1.0, 1, 1, True)], 1: [(0.25, 1, 8, True), (0.75, 1, 0, True)]},
        1: {0: [(1.0, 1, 0, True)], 1: [(1.0, 1, 0, True)]},
    }
    assert submission.value_iteration(model, gamma=0.9) == pytest.approx([2, 0], abs=1e-4)
