"""The Wumpus World assignment: which runs to make, and its criteria."""

from dataclasses import replace
from functools import cached_property, partial
from importlib.util import decode_source
from typing import Any

from grader.assignments.base import Assignment
from grader.assignments.wumpus import episodes, findings, weights
from grader.assignments.wumpus.baselines import create_baselines
from grader.assignments.wumpus.episodes import Scorecard
from grader.assignments.wumpus.evaluator import Evaluation, evaluate_agent
from grader.assignments.wumpus.figures import build_score_table, draw_replays
from grader.assignments.wumpus.protocol import DiscoveredPlayer, NetworkUsage
from grader.assignments.wumpus.provided.cave import World
from grader.assignments.wumpus.settings import Settings
from grader.evaluation import deep_q_learning as dqn
from grader.evaluation.criteria import Check, measure_error_free_run
from grader.evaluation.remote_agent import measure_completed_episodes
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import Assessment, Measurement, build_unevaluated_measurement
from grader.models.errors import GraderError
from grader.models.requests import CountDqnComponents
from grader.submissions.submission import Submission

_ADAPTER_FILE = "wumpus_adapter.py"


class WumpusAssignment(Assignment[Settings, Evaluation]):
    settings_type = Settings
    measured_criteria = (
        "plays-episodes",
        "network",
        "deep-q-learning",
        "runs-without-error",
        "performance",
    )
    probe = "grader.assignments.wumpus.probe"
    topic_pattern = r"(?i)wumpus|stench|percept\b"
    work_pattern = r"\.(fit|train_on_batch|backward)\(|GradientTape|\b(torch|keras)\b"
    probe_setting_keys = ("agent_name",)
    uses_hidden_seed = True
    auxiliary_files = (_ADAPTER_FILE,)

    def load_provided_modules(self) -> dict[str, str]:
        settings = self.settings
        directory = self.rubric_directory / settings.adapters if settings.adapters else None
        if directory and not directory.is_dir():
            raise GraderError(f"settings.adapters: {directory} is not a directory. Create it.")
        paths = directory.glob("*.py") if directory else ()
        self._adapters = {path.stem: decode_source(path.read_bytes()) for path in paths}
        defaults = (
            f"\n\nEnvironment.default_size = {settings.size}\n"
            f"Environment.default_pit_prob = {settings.pit_probability}\n"
            f"Environment.default_allow_climb_without_gold = {settings.allow_climb_without_gold}\n"
        )
        source = self.get_package_file("provided/cave.py").read_text("utf-8")
        return {"wumpus_cave": source + defaults}

    def get_cache_inputs(self, submission: Submission) -> object:
        return self._get_adapter(submission)

    def get_release_settings(self) -> dict[str, Any]:
        return {"adapters": None}

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        settings, notebook = self.settings, submission.notebook
        adapter = self._get_adapter(submission)
        evaluate = partial(evaluate_agent, settings=settings, worlds=self._worlds, adapter=adapter)
        weight_files = weights.find_weight_files(submission, adapter)
        if not weight_files:
            return runner(notebook, evaluate)
        all_files = runner.run_config.files
        other_files = {path: data for path, data in all_files.items() if path not in weight_files}
        training_notebook = weights.enable_training_flags(notebook)
        if not settings.use_saved_weights:
            return runner(training_notebook, evaluate, files=other_files)

        run_briefly = partial(
            runner, budget_steps=min(settings.evidence_steps, runner.run_config.budget_steps)
        )
        paths = weights.relativize_to_notebook(weight_files, submission)
        probe_settings = {**self.get_probe_settings(), "weight_files": paths}
        evaluate_saved = partial(evaluate, only_if_saved=True)
        run = run_briefly(notebook, evaluate_saved, probe_settings=probe_settings)
        if run.evaluation is None or run.evaluation.unreadable_reason:
            return run
        if run.evaluation.needs_training:
            return runner(notebook, evaluate)
        if run.training.updates or not run.evaluation.usage.uses_saved_weights:
            return run
        # It trains only when a flag is set or when it finds no weights, so try each in turn.
        for files in (all_files, other_files) if training_notebook != notebook else (other_files,):
            rerun = run_briefly(
                training_notebook, lambda client: client.call(CountDqnComponents()), files=files
            )
            if rerun.evaluation and rerun.training.updates:
                evaluation = replace(run.evaluation, dqn_counts=rerun.evaluation)
                return replace(run, training=rerun.training, evaluation=evaluation)
        return run

    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        settings = self.settings
        evaluation = run.evaluation or Evaluation(DiscoveredPlayer(name=settings.agent_name))
        scorecard, counts, discovered = (
            evaluation.scorecard,
            evaluation.dqn_counts,
            evaluation.discovered,
        )
        needs_adapter = not scorecard and bool(
            evaluation.unreadable_reason or discovered.network_names
        )
        # The recorder counts only the episodes of the provided environment.
        count = run.training.episodes_with_updates + evaluation.environment.episodes_with_updates
        training = run.training.model_copy(update={"episodes_with_updates": count})
        trained = dqn.check_network_trained(training)
        deep_q_learning = dqn.create_dqn_evaluator(
            training,
            dqn.check_exploration(counts),
            dqn.check_replay(run.training, counts),
            dqn.check_target_network(counts),
        )
        measurements = {
            "deep-q-learning": deep_q_learning.measure(),
            "runs-without-error": measure_error_free_run(submission, run.errors),
            "network": _measure_network(evaluation.usage, trained)
            if scorecard
            else build_unevaluated_measurement("observed"),
            **self._measure_play(scorecard),
        }
        return Assessment(
            measurements=measurements,
            succeeded=measurements["performance"].fraction == 1,
            is_seed_independent=evaluation.usage.uses_saved_weights or needs_adapter,
            trained=bool(run.training.updates),
            has_student_agent=scorecard is not None,
            summary=f"Mean score {scorecard.estimate}."
            if scorecard
            else "No agent could be played.",
            metrics=_compute_metrics(scorecard) if scorecard else {},
            findings=[
                *findings.diagnose_interface(run, evaluation, submission, settings),
                *findings.diagnose_environment(evaluation),
                *findings.diagnose_play(run, evaluation, settings),
                *findings.diagnose_claimed_score(evaluation, submission),
                *deep_q_learning.diagnose(),
                *findings.diagnose_behaviour(run, evaluation, settings),
                *findings.diagnose_weights(run, evaluation),
                *findings.diagnose_untrained_network(evaluation, has_learned=trained.passed),
            ],
            tables=[build_score_table({"Your agent": scorecard, **self._baselines})]
            if scorecard
            else [],
            figures=draw_replays(evaluation.public) if scorecard else [],
        )

    @cached_property
    def _worlds(self) -> list[World]:
        return episodes.sample_worlds(self.settings, self.hidden_seed, self.settings.episodes)

    @cached_property
    def _baselines(self) -> dict[str, Scorecard]:
        cards = {}
        for name, agent in create_baselines(self.settings).items():
            results = episodes.run_episodes(agent, self._worlds, self.settings)
            cards[name] = episodes.summarize_episodes(results, self.settings)
        return cards

    def _get_adapter(self, submission: Submission) -> str | None:
        """Return the instructor's adapter for this student, or else the student's own."""
        if submission.student in self._adapters:
            return self._adapters[submission.student]
        submitted = [data for path, data in submission.files.items() if path.name == _ADAPTER_FILE]
        return submitted[0].decode("utf-8-sig", errors="replace") if submitted else None

    def _measure_play(self, scorecard: Scorecard | None) -> dict[str, Measurement]:
        if scorecard is None:
            return {
                "plays-episodes": build_unevaluated_measurement(),
                "performance": build_unevaluated_measurement(),
            }
        low, high = self.settings.no_points_at, self.settings.full_points_at

        def compute_fraction(mean: float) -> float:
            return min(1, max(0, (mean - low) / (high - low)))

        return {
            "plays-episodes": measure_completed_episodes(
                scorecard.episode_count, scorecard.endings["forfeited"]
            ),
            "performance": Measurement(
                fraction=compute_fraction(scorecard.estimate.mean),
                elsewhere=scorecard.estimate.predict_range(compute_fraction),
                evidence=f"Scored {scorecard.graded_total:,} in all, a mean of "
                f"{scorecard.estimate}. "
                f"Points begin above {low:g}, and are full at {high:g}.",
                basis="verified",
            ),
        }


def _measure_network(usage: NetworkUsage, trained: Check) -> Measurement:
    """Require a network that came from submitted weights, or learned from episodes."""
    if usage.query_rate < findings.MIN_QUERY_RATE:
        failure = "The agent was not seen to run a Keras or PyTorch network to choose its actions."
    elif usage.uses_saved_weights or (trained.passed and usage.uses_trained_weights):
        failure = ""
    elif trained.passed:
        failure = "The agent ran a network that was not seen to be trained."
    else:
        failure = trained.fail_evidence
    evidence = failure or "The agent ran a network to choose its actions."
    return Measurement(fraction=not failure, evidence=evidence, basis="observed")


def _compute_metrics(scorecard: Scorecard) -> dict[str, int | float]:
    rates = {
        ending: scorecard.endings[ending] / scorecard.episode_count for ending in episodes.ENDINGS
    }
    return {
        "episodes": scorecard.episode_count,
        "mean_score": scorecard.estimate.mean,
        "mean_score_low": scorecard.estimate.mean - scorecard.estimate.margin,
        "mean_score_high": scorecard.estimate.mean + scorecard.estimate.margin,
        "total_score": scorecard.graded_total,
        "total_score_with_loop_penalty": scorecard.total_with_loop_penalty,
        **{f"{ending.replace('-', '_')}_rate": rate for ending, rate in rates.items()},
    }


ASSIGNMENT = WumpusAssignment
