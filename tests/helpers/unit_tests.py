"""A small assignment with a visible and a hidden test file."""

VISIBLE = '[criteria.visible]\npoints = 60\ntests = "tests/test_visible.py"\n'
HIDDEN = """[criteria.secret]
points = 40
tests = "tests/test_secret.py"
hidden = true
hint = "Try a long episode."
"""
SOLUTION = "def get_return(rewards, gamma): return sum(r * gamma**t for t, r in enumerate(rewards))"
VISIBLE_TESTS = """
import pytest

@pytest.mark.parametrize(("gamma", "expected"), [(1, 2), (0.5, 1.5)])
def test_return(submission, gamma, expected):
    assert submission.get_return([1, 1], gamma=gamma) == pytest.approx(expected)
"""
HIDDEN_TESTS = """
import numpy as np
import pytest

@pytest.mark.parametrize("length", [31337, 3])
def test_zebra(submission, reference, length):
    rewards = np.random.rand(length) + 424242
    actual = submission.get_return(rewards, 0.9)
    np.testing.assert_allclose(actual, reference.get_return(rewards, 0.9))
"""
