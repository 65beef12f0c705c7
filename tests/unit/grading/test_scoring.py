from hypothesis import given
from hypothesis import strategies as st

from grader.config.rubric import Criterion
from grader.grading.scoring import compute_points


@given(st.integers(1, 100), st.floats(0, 1), st.floats(0, 1))
def test_points_are_monotonic_and_full_only_at_fraction_1(max_points, first, second):
    criterion = Criterion(points=max_points)
    low, high = sorted((first, second))
    assert 0 <= compute_points(criterion, low) <= compute_points(criterion, high) <= max_points
    assert (compute_points(criterion, high) == max_points) == (high == 1)
