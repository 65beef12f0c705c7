import pytest

from grader.diagnostics.training import is_still_improving
from grader.models.run_record import CurvePoint


@pytest.mark.parametrize(
    ("rates", "improving"),
    [
        ([0.2, 0.4, 0.7], True),
        ([0.8, 0.9, 0.97], True),
        ([0.5, 0.52, 0.55], False),
        ([1, 1, 1], False),
    ],
)
def test_still_improving(rates, improving):
    curve = [CurvePoint(step=i, games=50, win_rate=r, mean_reward=0) for i, r in enumerate(rates)]
    assert is_still_improving(curve) == improving
