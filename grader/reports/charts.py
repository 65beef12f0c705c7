"""SVG charts with ticks and a legend. Series differ in dash pattern or shape, not only colour."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from grader.reports.templating import templates
from grader.reports.ticks import Axis, compute_axis

type Point = tuple[float, float]
type SeriesStyle = Literal["solid", "dashed", "dotted", "thin", "area", "circles", "crosses"]

# In viewBox units. The width fits a phone without scaling the text down.
_LEFT, _RIGHT = 50, 324
_TITLE_HEIGHT, _AXIS_HEIGHT, _LEGEND_ROW_HEIGHT = 26, 46, 17


@dataclass(frozen=True)
class Series:
    # Series with the same label share a legend entry.
    label: str
    style: SeriesStyle
    # For "area", the vertices of its outline.
    points: Sequence[Point]


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    x_axis: Axis
    series: Sequence[Series]
    # By default, computed from the series.
    y_axis: Axis | None = None
    plot_height: int = 130


def render_chart_svg(chart: Chart, description: str) -> str:
    """Render `chart`, with `description` as its accessible name. Empty series are omitted."""
    visible = [series for series in chart.series if series.points]
    x_axis = chart.x_axis
    y_axis = chart.y_axis or compute_axis(y for series in visible for _, y in series.points)
    bottom = _TITLE_HEIGHT + chart.plot_height

    def project_x(value: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * _clamp_fraction(x_axis.normalize_value(value)), 1)

    def project_y(value: float) -> float:
        return round(bottom - chart.plot_height * _clamp_fraction(y_axis.normalize_value(value)), 1)

    legend = {series.label: series.style for series in visible}
    return templates.get_template("chart.svg").render(
        chart=chart,
        description=description,
        left=_LEFT,
        right=_RIGHT,
        top=_TITLE_HEIGHT,
        bottom=bottom,
        x_ticks=zip(map(project_x, map(float, x_axis.ticks)), x_axis.labels, strict=True),
        y_ticks=zip(map(project_y, map(float, y_axis.ticks)), y_axis.labels, strict=True),
        shapes=[(s.style, [(project_x(x), project_y(y)) for x, y in s.points]) for s in visible],
        legend=legend,
        legend_top=bottom + _AXIS_HEIGHT,
        row_height=_LEGEND_ROW_HEIGHT,
    )


def _clamp_fraction(fraction: float) -> float:
    return min(1.0, max(0.0, fraction))
