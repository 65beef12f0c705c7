import re
from statistics import pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.models.run_record import CurvePoint
from grader.reports.learning_curve import draw_learning_curve
from grader.reports.smoothing import smooth_curve

FINITE = st.floats(allow_nan=False, allow_infinity=False)
POINTS = st.builds(
    CurvePoint,
    win_rate=FINITE,
    mean_reward=FINITE,
    reward_deviation=st.none() | FINITE,
    exploration_rate=st.none() | FINITE,
)


def build_curve(returns, interval=100, **fields):
    return [
        CurvePoint(step=index * interval, games=5, win_rate=0, mean_reward=value, **fields)
        for index, value in enumerate(returns, start=1)
    ]


def test_smoothing_removes_noise_and_keeps_the_spread():
    smoothed = smooth_curve(build_curve([9, 11] * 30, reward_deviation=3))
    assert pstdev(point.mean_reward for point in smoothed) < 0.1
    assert [point.reward_deviation for point in smoothed] == pytest.approx([3] * 60)


def test_stored_curve_has_no_spread_exploration_or_reference():
    figure = draw_learning_curve(build_curve([-32.0, -32.1]), seed=1)
    assert set(re.findall(r'polyline class="(\w+)"', figure.svg)) == {"solid"}
    assert figure.caption.endswith("return -32 to -32.1.")


def test_long_reference_is_truncated_and_described_in_full():
    figure = draw_learning_curve(build_curve([1, 2] * 5), 1, build_curve([7] * 60, interval=1000))
    assert ">4,000<" in figure.svg
    assert "is 7 in the last quarter of its 60,000 steps" in figure.caption


@given(st.lists(POINTS, min_size=1, max_size=30), st.lists(POINTS, max_size=3))
def test_any_reported_curve_stays_inside_the_chart(curve, reference):
    svg = draw_learning_curve(curve, 1, reference).svg
    coordinates = re.split("[ ,]+", " ".join(re.findall(r'points="([^"]*) "', svg)))
    assert all(0 <= float(coordinate) <= 344 for coordinate in coordinates)
