"""Students receive these tests. `submission` gives access to their notebook's variables."""

import pytest


@pytest.mark.parametrize(("gamma", "expected"), [(1, 2), (0.5, 1.5)])
def test_two_equal_rewards(submission, gamma, expected):
    assert submission.get_return([1, 1], gamma=gamma) == pytest.approx(expected)
