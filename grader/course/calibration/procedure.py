"""Calibrate a course repository: measure, propose, then validate on new seeds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from grader.course import layout
from grader.course.calibration import proposal
from grader.course.calibration.trials import (
    Trial,
    TrialSettings,
    list_random_scores,
    run_trial,
)
from grader.course.reference_solution import collect_reference_files
from grader.course.score_bands import ScoreBand
from grader.grading import pipeline
from grader.grading.config import GradingConfig
from grader.grading.executors.base import Executor
from grader.grading.executors.factory import open_executor
from grader.models.assessment import Attempt
from grader.models.errors import GraderError
from grader.models.run_record import find_deductible_error
from grader.submissions.reference import find_reference_notebook
from grader.submissions.submission import NotGradableError, Submission

_MAX_UNTRAINED_RUNS = 8

# Receives the name of the trial, and one of its runs.
RunCallback = Callable[[str, Attempt], None]


class NoProposalError(Exception):
    """The reference solution's runs support no proposal. The message says why."""


@dataclass(frozen=True)
class Calibration:
    config: GradingConfig
    current: Trial
    # Run with the proposed settings.
    validation: Trial
    # The evidence for each proposed rubric key.
    reasons: dict[str, str]
    # The best score of a random or untrained agent. None without bands.
    baseline_score: float | None


def calibrate_repository(
    repository: Path, seed_count: int, on_run: RunCallback, *, jobs: int | None, confined: bool
) -> Calibration:
    """Run the reference solution on many seeds, and propose rubric settings. Writes no file.

    Args:
        repository: A directory with rubric.toml and reference/.
        seed_count: The number of runs in each trial.
        on_run: Called after each run.
        jobs: The number of concurrent runs. By default, derived from the available cores.
        confined: Whether to run the notebook in the sandbox.

    Raises:
        NoProposalError: The reference does not train, or never succeeds.
        GraderError: The repository is invalid, or the sandbox is unavailable.
    """
    if not repository.is_dir():
        raise GraderError(f"{repository} is not a directory.")
    if repository not in (directories := layout.find_assignment_directories(repository)):
        names = ", ".join(map(str, directories))
        raise GraderError(f"Pass the directory of one assignment: {names}.")
    config = layout.load_repository_config(repository)
    path = find_reference_notebook(repository)
    try:
        submission = pipeline.load_submission(config, collect_reference_files(config, repository))
    except NotGradableError as error:
        raise GraderError(f"The reference solution {path} cannot be run. {error}") from None
    with open_executor(config, jobs=jobs, confined=confined) as executor:
        return _Calibrator(executor, config, submission, seed_count, on_run).calibrate_settings()


@dataclass(frozen=True)
class _Calibrator:
    executor: Executor
    config: GradingConfig
    submission: Submission
    seed_count: int
    on_run: RunCallback

    def calibrate_settings(self) -> Calibration:
        settings = TrialSettings.from_config(self.config)
        current = self._run_trial("Current", settings, range(self.seed_count))
        measured, comparison = self._try_larger_budget(current)
        reasons, baseline = {}, None
        if settings.bands:
            baseline = self._measure_baseline(settings)
            bands, reasons["bands"] = _require_bands(measured, baseline)
            settings = replace(settings, bands=bands)
        else:
            _require_success(measured)
        budget, reason = proposal.propose_budget(measured)
        reasons["budget_steps"] = f"{comparison} {reason}".strip()
        settings = replace(settings, budget_steps=budget)
        # The runs that chose the settings would understate their failure rate.
        validation = self._run_trial(
            "Proposed", settings, range(self.seed_count, 2 * self.seed_count)
        )
        _require_success(validation)
        attempts, reasons["attempts"] = proposal.propose_attempts(validation)
        validation = replace(validation, settings=replace(settings, attempts=attempts))
        return Calibration(self.config, current, validation, reasons, baseline)

    def _try_larger_budget(self, current: Trial) -> tuple[Trial, str]:
        """Return the trial to derive settings from, and what a larger budget changed."""
        if (budget := proposal.compute_larger_budget(current)) is None:
            return current, ""
        settings = replace(current.settings, budget_steps=budget)
        larger = self._run_trial("Larger budget", settings, range(self.seed_count))
        if not proposal.has_improved(larger, current):
            return current, f"A trial with {budget:,} steps was not measurably better."
        return larger, (
            f"On the same seeds, {budget:,} steps gave {_describe_trial(larger)}, and "
            f"{current.settings.budget_steps:,} gave {_describe_trial(current)}."
        )

    def _measure_baseline(self, settings: TrialSettings) -> float:
        indices = range(min(self.seed_count, _MAX_UNTRAINED_RUNS))
        untrained = self._run_trial("Untrained", replace(settings, budget_steps=1), indices)
        return proposal.compute_baseline_score(list_random_scores(self.config), untrained.scores)

    def _run_trial(self, name: str, settings: TrialSettings, indices: Sequence[int]) -> Trial:
        def handle_run(run: Attempt) -> None:
            if name == "Current" and run.seed == self.config.rubric.training.seed:
                _require_training(run)
            self.on_run(name, run)

        return run_trial(self.executor, self.config, self.submission, settings, indices, handle_run)


def _require_training(run: Attempt) -> None:
    if any(finding.code == "saved-weights" for finding in run.assessment.findings):
        raise NoProposalError(
            "Nothing to calibrate: the reference solution is evaluated with its saved weights. "
            "Set settings.use_saved_weights = false to calibrate its training."
        )
    if run.assessment.trained:
        return
    if find_deductible_error(run.errors) or run.training.steps:
        raise NoProposalError(
            f"The reference solution left no trained agent. {_describe_failure(run)}"
        )
    raise NoProposalError(
        "Nothing to calibrate: the reference solution took no training step, so the budget and "
        "the attempts do not affect it."
    )


def _require_success(trial: Trial) -> None:
    if not trial.successes:
        raise NoProposalError(
            f"The reference solution never succeeded in {len(trial.runs)} runs with budget_steps = "
            f"{trial.settings.budget_steps:,}. {_describe_failure(trial.runs[0])}"
        )


def _require_bands(trial: Trial, baseline: float) -> proposal.Proposal[tuple[ScoreBand, ...]]:
    if (bands := proposal.propose_bands(trial.settings.bands, trial.scores, baseline)) is None:
        raise NoProposalError(
            f"The reference solution's median score does not exceed {baseline:,.4g}, the best "
            "score of a random or untrained agent, so no band can separate them. "
            f"{_describe_failure(trial.runs[0])}"
        )
    return bands


def _describe_trial(trial: Trial) -> str:
    failures = f"{trial.failure_count} of {len(trial.runs)} failures"
    if not trial.scores:
        return failures
    return f"{failures} and a mean score of {sum(trial.scores) / len(trial.scores):,.4g}"


def _describe_failure(run: Attempt) -> str:
    messages = [finding.message for finding in run.assessment.findings if not finding.minor]
    return " ".join([f"Seed {run.seed}: {run.assessment.summary}", *messages[:1]])
