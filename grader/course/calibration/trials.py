"""Run one notebook on many seeds, with the same settings."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from grader.course.score_bands import ScoreBand
from grader.evaluation.statistics import RateEstimate, estimate_false_failure_rate
from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.models.assessment import Attempt
from grader.submissions.submission import Submission


@dataclass(frozen=True)
class TrialSettings:
    """The rubric keys that calibration proposes. `bands` is empty if the rubric has none."""

    budget_steps: int
    attempts: int
    bands: tuple[ScoreBand, ...] = ()

    @classmethod
    def from_config(cls, config: GradingConfig) -> TrialSettings:
        training, tables = config.rubric.training, config.rubric.settings.get("bands", [])
        has_bands = hasattr(type(config.assignment), "random_scores")
        bands = [ScoreBand(float(t["at_least"]), float(t["share"])) for t in tables if has_bands]
        return cls(training.budget_steps, training.attempts, tuple(sorted(bands, reverse=True)))


@dataclass(frozen=True)
class Trial:
    settings: TrialSettings
    runs: list[Attempt]

    @property
    def successes(self) -> list[Attempt]:
        return [run for run in self.runs if run.assessment.succeeded]

    @property
    def failure_count(self) -> int:
        return len(self.runs) - len(self.successes)

    @property
    def scores(self) -> list[float]:
        """The mean score of each run whose agent could be evaluated."""
        return [score for run in self.runs if (score := get_mean_score(run)) is not None]

    def estimate_failure_rate(self, attempt_count: int) -> RateEstimate:
        return estimate_false_failure_rate([self.failure_count], len(self.runs), attempt_count)


def list_random_scores(config: GradingConfig) -> list[float]:
    """Return a random agent's episode scores, for an assignment that has bands."""
    # Only gym-task has bands, and this layer may not import it.
    assignment: Any = config.assignment
    return list(assignment.random_scores)


def get_mean_score(run: Attempt) -> float | None:
    return run.assessment.metrics.get("mean_score")


def run_trial(
    executor: Executor,
    config: GradingConfig,
    submission: Submission,
    settings: TrialSettings,
    attempt_indices: Sequence[int],
    on_run: Callable[[Attempt], None],
) -> Trial:
    """Run each attempt with `settings`, and pass it to `on_run`, which may raise to cancel."""

    # Loading an instructor's environment file is not thread-safe.
    config_lock = threading.Lock()

    def run_attempt(index: int) -> Attempt:
        with config_lock:
            run_config = _apply_settings(config, settings, index)
        return executor.run_attempt(run_config, submission, index)[0]

    runs = []
    pool = ThreadPoolExecutor(executor.concurrency)
    try:
        for run in pool.map(run_attempt, attempt_indices):
            on_run(run)
            runs.append(run)
    finally:
        # After an error, the caller closes the executor, which kills the running kernels.
        pool.shutdown(wait=False, cancel_futures=True)
    return Trial(settings, runs)


def _apply_settings(config: GradingConfig, settings: TrialSettings, index: int) -> GradingConfig:
    original, table = config.assignment, config.rubric.settings
    if settings.bands:
        table = table | {"bands": [band._asdict() for band in settings.bands]}
        # Control runs change no score, and only add a finding, which the first run provides.
        if index and "allow_hand_coded" in original.settings_type.model_fields:
            table |= {"allow_hand_coded": True}
    # A new instance, because an assignment memoizes its evaluation episodes.
    assignment = type(original)(
        original.settings_type.model_validate(table), original.rubric_directory
    )
    # Each run gets other episodes, so that the scores vary as they do between course secrets.
    assignment.hidden_seed = index
    update: dict[str, float] = {"budget_steps": settings.budget_steps}
    if settings.budget_steps == 1:
        update["max_budget_factor"] = 1
    training = config.rubric.training.model_copy(update=update)
    rubric = config.rubric.model_copy(update={"training": training})
    return replace(config, rubric=rubric, assignment=assignment)
