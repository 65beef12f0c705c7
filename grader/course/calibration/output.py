"""The files that `calibrate` writes: the reference curve and the plot page."""

from pathlib import Path
from statistics import fmean

from markupsafe import Markup

from grader.config.reference_curve import REFERENCE_CURVE_FILE, ReferenceCurve
from grader.course.calibration import summary
from grader.course.calibration.procedure import Calibration
from grader.course.calibration.trials import Trial, get_mean_score
from grader.models.assessment import Attempt
from grader.reports.charts import Chart, Series, render_chart_svg
from grader.reports.learning_curve import STEP_AXIS_LABEL, list_returns
from grader.reports.smoothing import smooth_curve
from grader.reports.templating import templates
from grader.reports.ticks import compute_axis
from grader.storage.files import write_file_atomically

PLOT_FILE = "calibration.html"


def write_calibration_files(calibration: Calibration, repository: Path) -> list[Path]:
    """Write the plot page and, if episodes were recorded, the reference curve. Return the paths."""
    files = {repository / PLOT_FILE: _render_page(calibration)}
    if run := _select_median_run(calibration.validation):
        curve = ReferenceCurve(points=run.training.curve)
        files[repository / REFERENCE_CURVE_FILE] = curve.model_dump_json(indent=1) + "\n"
    for path, content in files.items():
        write_file_atomically(path, content)
    return list(files)


def _select_median_run(trial: Trial) -> Attempt | None:
    """One real run, because a mean over runs of different lengths resembles none of them."""
    runs = [run for run in trial.successes if len(run.training.curve) > 1]
    runs.sort(key=lambda run: fmean(point.mean_reward for point in run.training.curve))
    return runs[len(runs) // 2] if runs else None


def _render_page(calibration: Calibration) -> str:
    trials = {"Current": calibration.current, "Proposed": calibration.validation}
    charts = {
        name: [
            Markup(render_chart_svg(chart, f"{name} settings: {chart.title}"))
            for chart in (_build_curve_chart(trial), _build_score_chart(trial))
            if any(series.points for series in chart.series)
        ]
        for name, trial in trials.items()
    }
    return templates.get_template("calibration.html").render(
        title=calibration.config.rubric.title,
        proposal="\n".join(summary.format_proposal(calibration)),
        failure_rates=summary.describe_failure_rates(calibration),
        caveats=summary.list_caveats(calibration),
        trials=trials,
        charts=charts,
    )


def _build_curve_chart(trial: Trial) -> Chart:
    series = [
        Series("Succeeded", "thin", points)
        if run.assessment.succeeded
        else Series("Failed", "dashed", points)
        for run in trial.runs
        if (points := list_returns(smooth_curve(run.training.curve)))
    ]
    x_axis = compute_axis([0, *(step for line in series for step, _ in line.points)])
    return Chart("Smoothed return of each run", STEP_AXIS_LABEL, x_axis, series)


def _build_score_chart(trial: Trial) -> Chart:
    """Plot the mean score, or the completion rate of an assignment that has no score."""
    points: dict[bool, list[tuple[float, float]]] = {True: [], False: []}
    for run in trial.runs:
        score = (
            get_mean_score(run) if trial.scores else run.assessment.metrics.get("completion_rate")
        )
        if score is not None:
            points[run.assessment.succeeded].append((run.training.steps, score))
    x_axis = compute_axis([0, *(run.training.steps for run in trial.runs)])
    series = [
        Series("Succeeded", "circles", points[True]),
        Series("Failed", "crosses", points[False]),
    ]
    if trial.settings.bands:
        # Only the top band: a lower one can be far enough away to flatten the scores.
        threshold = trial.settings.bands[0].at_least
        line = [(0, threshold), (float(x_axis.ticks[-1]), threshold)]
        series.append(Series(f"Top band, {threshold:g}", "dashed", line))
    title = f"{'Evaluation score' if trial.scores else 'Completion rate'} of each run"
    return Chart(title, STEP_AXIS_LABEL, x_axis, series)
