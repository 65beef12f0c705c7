import pytest
from hypothesis import given
from hypothesis import strategies as st

from grader.course.calibration import proposal
from grader.course.calibration.trials import Trial, TrialSettings
from grader.course.initial_bands import Baseline, propose_initial_bands
from grader.course.score_bands import ScoreBand
from grader.evaluation.statistics import estimate_false_failure_rate
from grader.models.assessment import Assessment, Attempt
from grader.models.run_record import TrainingRecord

SCORES = st.integers(-(10**8), 10**8).map(lambda value: value / 1000)
BANDS = [ScoreBand(0, 1), ScoreBand(0, 0.5), ScoreBand(0, 0.01)]


def build_run(steps=900, succeeded=True, stop_count=0):
    assessment = Assessment(measurements={}, succeeded=succeeded, trained=True, summary="")
    training = TrainingRecord(steps=steps, budget_stop_count=stop_count)
    return Attempt(seed=1, assessment=assessment, training=training, errors=[])


def build_trial(*runs):
    return Trial(TrialSettings(budget_steps=5000, attempts=3), list(runs))


@given(st.lists(SCORES, min_size=1, max_size=20), SCORES)
def test_bands_lie_between_the_baseline_and_the_reference(scores, baseline):
    if (proposed := proposal.propose_bands(BANDS, scores, baseline)) is None:
        assert sum(score <= baseline for score in scores) >= len(scores) / 2
        return
    top, middle, lowest = proposed.value
    assert baseline < lowest.at_least < middle.at_least < top.at_least
    assert [band.share for band in proposed.value] == [1, 0.5, 0.01]
    assert sum(score >= top.at_least for score in scores) >= len(scores) / 2


def test_failed_run_does_not_lower_the_top_band():
    assert proposal.propose_bands(BANDS, [7.7, 7.9, 8.1, 8, -200], -200).value[0].at_least > 6


def test_init_and_calibrate_give_equal_bands_for_an_equal_margin():
    initial = propose_initial_bands(Baseline(mean=0, standard_error=0), reference_score=100)
    # The lowest run sets the margin to 15, as `init` assumes.
    calibrated = proposal.propose_bands(initial, [85, *[101] * 15], baseline=0).value
    assert initial == calibrated == ((85, 1), (65, 0.7), (40, 0.3))


def test_budget_follows_the_longest_successful_run():
    trial = build_trial(build_run(900), build_run(1234), build_run(4000, succeeded=False))
    assert proposal.propose_budget(trial).value == 3800
    assert proposal.compute_larger_budget(trial) is None


def test_budget_that_stopped_a_success_is_kept():
    assert proposal.propose_budget(build_trial(build_run(5000, stop_count=1))).value == 5000


@pytest.mark.parametrize(
    ("failure_count", "run_count", "expected"),
    [(0, 3, 3), (0, 20, 3), (0, 40, 2), (4, 20, 6), (18, 20, 10)],
)
def test_attempt_count(failure_count, run_count, expected):
    trial = build_trial(*(build_run(succeeded=i >= failure_count) for i in range(run_count)))
    assert proposal.propose_attempts(trial).value == expected


@pytest.mark.parametrize("failure_counts", [[0], [0, 0]])
def test_interval_has_a_width_without_failures(failure_counts):
    estimate = estimate_false_failure_rate(failure_counts, 10, attempt_count=2)
    expected = (1 - 0.025 ** (1 / (10 * len(failure_counts)))) ** 2
    assert (estimate.rate, estimate.upper) == (0, pytest.approx(expected))


def test_rate_is_the_mean_over_notebooks():
    estimate = estimate_false_failure_rate([0, 4], 8, attempt_count=2)
    assert estimate.lower < estimate.rate == 0.125 < estimate.upper
