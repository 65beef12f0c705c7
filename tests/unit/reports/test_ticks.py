from decimal import Decimal
from itertools import pairwise

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from grader.reports.ticks import compute_axis

FINITE = st.floats(allow_nan=False, allow_infinity=False)
FLAT = FINITE.map(lambda value: [value, value])
NARROW = st.builds(lambda v, d: [v, v + d], st.floats(-1e6, 1e6), st.floats(0, 1e-6))
RANGES = [(-1e-300, 1e-300), (1e300, 1.7e308), (-1e4, -1e-4), (-1e3, 1e3)]
BOUNDED = st.one_of(st.lists(st.floats(*bounds), min_size=2, max_size=2) for bounds in RANGES)


def parse_label(label):
    return Decimal(label.translate(str.maketrans({",": "", "k": "e3", "M": "e6", "G": "e9"})))


@pytest.mark.parametrize("strategy", [FLAT, NARROW, BOUNDED, st.lists(FINITE)])
def test_ticks_are_round_and_cover_the_values(strategy):
    @given(strategy)
    @example([-1.7976931348623157e308, 1.7976931348623157e308])
    @example([0, 5e-324])
    def check_axis(values):
        axis = compute_axis(values)
        assert 3 <= len(axis.ticks) <= 6
        (step,) = {high - low for low, high in pairwise(axis.ticks)}
        assert step.normalize().as_tuple()[:2] in [(0, (1,)), (0, (2,)), (0, (5,))]
        assert axis.ticks[0] % step == 0
        assert all(0 <= axis.normalize_value(value) <= 1 for value in values)
        assert [parse_label(label) for label in axis.labels] == axis.ticks
        assert max(map(len, axis.labels)) <= 10

    check_axis()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-32.1, -32.0], "-34 -33 -32 -31 -30"),
        ([0, 0], "-1 -0.5 0 0.5 1"),
        ([0.1, 0.3], "0.1 0.15 0.2 0.25 0.3"),
        ([0, 74_370], "0 20k 40k 60k 80k"),
        ([-770, 8], "-800 -600 -400 -200 0 200"),
        ([0, 3e-9], "0 1e-9 2e-9 3e-9"),
    ],
)
def test_tick_labels(values, expected):
    assert compute_axis(values).labels == expected.split()
