"""A calibration as TOML, with its evidence and caveats."""

import textwrap
from collections.abc import Iterator

from grader.course.calibration.procedure import Calibration
from grader.course.calibration.trials import Trial
from grader.grading.scoring import score_criteria
from grader.models.text import format_count


def format_proposal(calibration: Calibration) -> list[str]:
    """Return the lines of a TOML document with the proposed keys, and their reasons as comments."""
    settings, reasons = calibration.validation.settings, calibration.reasons
    lines = [
        "[training]",
        *format_comment(reasons["budget_steps"]),
        f"budget_steps = {settings.budget_steps:_}",
        *format_comment(reasons["attempts"]),
        f"attempts = {settings.attempts}",
    ]
    if settings.bands:
        bands = [f"    {{ at_least = {b.at_least}, share = {b.share} }}," for b in settings.bands]
        lines += ["", "[settings]", *format_comment(reasons["bands"]), "bands = [", *bands, "]"]
    return lines


def format_comment(text: str) -> list[str]:
    return textwrap.wrap(text, 88, initial_indent="# ", subsequent_indent="# ")


def describe_failure_rates(calibration: Calibration) -> list[str]:
    return [
        f"{name} settings: {trial.failure_count} of {len(trial.runs)} runs failed. False-failure "
        f"rate with {format_count(trial.settings.attempts, 'attempt')}: "
        f"{trial.estimate_failure_rate(trial.settings.attempts)}."
        for name, trial in (("Current", calibration.current), ("Proposed", calibration.validation))
    ]


def list_caveats(calibration: Calibration) -> Iterator[str]:
    current, validation = calibration.current, calibration.validation
    yield "Parentheses give 95% intervals. The rates are the reference's; students' may be higher."
    if validation.settings.budget_steps < current.settings.budget_steps:
        yield (
            "A lower budget only saves time. Keep the current one if students may choose slower "
            "hyperparameters than the reference's."
        )
    if (baseline := calibration.baseline_score) is not None and any(
        band.share and band.at_least <= baseline for band in current.settings.bands
    ):
        yield "A random or untrained agent may reach one of the current bands."
    for name, trial in (("current", current), ("proposed", validation)):
        if count := _count_episode_dependent_runs(trial):
            yield (
                f"With the {name} settings, {format_count(count, 'run')} could earn other points "
                "on other evaluation episodes. Retries reuse the episodes, so they help less than "
                "the rate assumes."
            )
    unmet = {
        score.id
        for run in validation.successes
        for score in score_criteria(calibration.config.rubric, run.assessment.measurements)
        if score.points is not None and score.points < score.max_points
    }
    if unmet:
        yield f"The rates omit points that successful runs lost in: {', '.join(sorted(unmet))}."


def _count_episode_dependent_runs(trial: Trial) -> int:
    return sum(
        any(m.elsewhere and len(set(m.elsewhere)) > 1 for m in run.assessment.measurements.values())
        for run in trial.runs
    )
