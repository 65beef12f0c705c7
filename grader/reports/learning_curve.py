"""The figure of one training run: its return, win rate and exploration rate."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from grader.models.assessment import Figure
from grader.models.run_record import CurvePoint
from grader.reports.charts import Chart, Point, Series, render_chart_svg
from grader.reports.smoothing import smooth_curve
from grader.reports.ticks import PERCENT_AXIS, compute_axis

STEP_AXIS_LABEL = "Training steps"
_MIN_MEAN_WIN_RATE = 0.05
# A much longer reference curve is truncated, or the student's would be a few pixels wide.
_MAX_REFERENCE_STEP_RATIO = 4


def draw_learning_curve(
    curve: Sequence[CurvePoint], seed: int, reference_curve: Sequence[CurvePoint] = ()
) -> Figure:
    """Plot a non-empty `curve`. The caption states what the charts show, for screen readers."""
    curve, full_reference = smooth_curve(curve), smooth_curve(reference_curve)
    max_step = _MAX_REFERENCE_STEP_RATIO * curve[-1].step
    reference = full_reference[: max(2, sum(point.step <= max_step for point in full_reference))]
    x_axis = compute_axis([0, *(point.step for point in (*curve, *reference))])

    returns = list_returns(curve)
    return_series = [
        Series("± 1 standard deviation", "area", _outline_spread(curve)),
        Series("Reference solution", "dashed", list_returns(reference)),
        Series("Your smoothed return", "solid", returns),
    ]
    sentences = [_describe_trend("return", returns, format_return)]
    chart = Chart(f"Return per episode, seed {seed}", STEP_AXIS_LABEL, x_axis, return_series)
    svg = render_chart_svg(chart, chart.title)

    exploration = [(p.step, p.exploration_rate) for p in curve if p.exploration_rate is not None]
    rate_series, rate_names = [], []
    if _has_wins(curve) or _has_wins(full_reference):
        win_rates = [(point.step, point.win_rate) for point in curve]
        rate_series += [
            Series("Reference win rate", "dashed", [(p.step, p.win_rate) for p in reference]),
            Series("Your win rate", "solid", win_rates),
        ]
        rate_names.append("win rate")
        sentences.append(_describe_trend("win rate", win_rates, "{:.0%}".format))
    if exploration:
        rate_series.append(Series("Your exploration rate", "dotted", exploration))
        rate_names.append("exploration rate")
        sentences.append(_describe_trend("exploration rate", exploration, "{:.0%}".format))
    if rate_series:
        title = f"{' and '.join(rate_names).capitalize()}, seed {seed}"
        chart = Chart(title, STEP_AXIS_LABEL, x_axis, rate_series, PERCENT_AXIS, plot_height=70)
        svg += render_chart_svg(chart, title)

    caption = f"From the first quarter of training to the last: {'; '.join(sentences)}."
    if full_reference:
        _, final_return = _average_outer_quarters(list_returns(full_reference))
        caption += (
            f" The reference solution's return is {format_return(final_return)} in the last "
            f"quarter of its {full_reference[-1].step:,} steps."
        )
    return Figure(title=f"Training on seed {seed}", caption=caption, svg=svg)


def list_returns(curve: Sequence[CurvePoint]) -> list[Point]:
    return [(point.step, point.mean_reward) for point in curve]


def format_return(value: float) -> str:
    """Keep at least three significant digits."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:z.3g}"


def _has_wins(curve: Sequence[CurvePoint]) -> bool:
    return sum(point.win_rate for point in curve) > _MIN_MEAN_WIN_RATE * len(curve)


def _outline_spread(curve: Sequence[CurvePoint]) -> list[Point]:
    known = [
        (point.step, point.mean_reward, point.reward_deviation)
        for point in curve
        if point.reward_deviation is not None
    ]
    upper: list[Point] = [(step, mean + deviation) for step, mean, deviation in known]
    return upper + [(step, mean - deviation) for step, mean, deviation in reversed(known)]


def _average_outer_quarters(points: Sequence[Point]) -> tuple[float, float]:
    values, size = [value for _, value in points], math.ceil(len(points) / 4)
    return fmean(values[:size]), fmean(values[-size:])


def _describe_trend(
    name: str, points: Sequence[Point], format_value: Callable[[float], str]
) -> str:
    first, last = map(format_value, _average_outer_quarters(points))
    return f"{name} {first} to {last}"
