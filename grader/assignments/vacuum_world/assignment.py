"""The vacuum-world assignment: its criteria, findings and figures."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from grader.assignments.base import Assignment
from grader.assignments.vacuum_world.evaluator import Evaluation, Trial, evaluate_agent
from grader.assignments.vacuum_world.protocol import MOVES, DiscoveredModels
from grader.assignments.vacuum_world.settings import Settings
from grader.diagnostics import learning
from grader.diagnostics.symptoms import build_symptom_finding
from grader.evaluation import criteria
from grader.evaluation import deep_q_learning as dqn
from grader.evaluation.control_run import run_without_rewards
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import (
    Assessment,
    Figure,
    Finding,
    Measurement,
    build_unevaluated_measurement,
)
from grader.reports.figures import GridCell, render_grid_svg
from grader.submissions.submission import Relevance, Submission

_SHARED_CRITERIA = ("network", "deep-q-learning", "runs-without-error")
_CONTROL_RUN_COUNT = 4


class VacuumWorldAssignment(Assignment[Settings, Evaluation]):
    settings_type = Settings
    probe = "grader.assignments.vacuum_world.probe"
    topic_pattern = r"(?i)frozen_?lake|vacuum|\bdirt\b"
    work_pattern = r"\.(fit|train_on_batch|backward)\(|GradientTape"
    probe_setting_keys = ("size", "models_name", "model_name")

    def __init__(self, settings: Settings, rubric_directory: Path) -> None:
        super().__init__(settings, rubric_directory)
        self.measured_criteria = (*settings.experiments, *_SHARED_CRITERIA)

    def get_notebook_settings(self) -> dict[str, Any]:
        size = self.settings.size
        routes = [
            (experiment.list_starts(size)[0], experiment.get_dirt_cell(size))
            for experiment in self.settings.experiments.values()
        ]
        return super().get_notebook_settings() | {"experiments": routes}

    def classify_relevance(self, code: str) -> Relevance:
        sizes = {int(size) for size in re.findall(r"(?:Lake|[\"'])(\d+)x\1\b", code)}
        if sizes and self.settings.size not in sizes:
            return Relevance.UNRELATED
        return super().classify_relevance(code)

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        notebook, evaluate = submission.notebook, partial(evaluate_agent, settings=self.settings)
        run = runner(notebook, evaluate)
        if (evaluation := run.evaluation) is None or not run.training.episode_count:
            return run
        solved = evaluation.solved_experiments
        suspects = {name for name in solved if evaluation.trials[name].has_flat_values}
        if not suspects:
            return run
        # Without rewards a learner finds the path only by chance, and not on every seed.
        for control in run_without_rewards(runner, notebook, evaluate, _CONTROL_RUN_COUNT):
            trials = control.trials if control else {}
            suspects &= {name for name, trial in trials.items() if trial.is_optimal}
            if not suspects:
                return run
        return replace(run, evaluation=replace(evaluation, solves_without_rewards=True))

    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        evaluation = run.evaluation or Evaluation(DiscoveredModels(name=self.settings.models_name))
        trials, experiments = evaluation.trials, self.settings.experiments
        solved_count = len(evaluation.solved_experiments)
        succeeded = solved_count == len(experiments)
        is_network = bool(trials) and all(trial.model.is_network for trial in trials.values())
        evidence = "A network gives the Q-values." if is_network else "No network gave Q-values."
        deep_q_learning = dqn.create_dqn_evaluator(
            run.training,
            dqn.check_network_trained(run.training),
            dqn.check_online_learning(run.training),
            dqn.check_exploration(evaluation.dqn_counts),
        )
        return Assessment(
            measurements={
                **{name: _measure_experiment(trials.get(name)) for name in experiments},
                "network": Measurement(fraction=is_network, evidence=evidence, basis="observed"),
                "deep-q-learning": deep_q_learning.measure(),
                "runs-without-error": criteria.measure_error_free_run(submission, run.errors),
            },
            succeeded=succeeded,
            trained=bool(run.training.updates),
            summary=f"Solved {solved_count} of {len(experiments)} experiments.",
            metrics={"completion_rate": solved_count / len(experiments), "episodes": len(trials)},
            findings=[
                *self._diagnose_models(run, evaluation, succeeded),
                *_diagnose_training(run, evaluation, succeeded, deep_q_learning.diagnose()),
            ],
            figures=[self._draw_policy(name, trial) for name, trial in trials.items()],
        )

    def _diagnose_models(
        self, run: NotebookRun[Evaluation], evaluation: Evaluation, succeeded: bool
    ) -> Iterator[Finding]:
        discovered, settings = evaluation.discovered, self.settings
        if discovered.name == settings.model_name:
            yield from learning.diagnose_agent_discovery(discovered, settings.model_name)
        else:
            yield from learning.diagnose_agent_discovery(discovered, settings.models_name)
        for name, reason in evaluation.unreadable_reasons.items():
            yield learning.build_unreadable_agent_finding(
                f"For {name}, neither a one-hot state nor its index gave Q-values: {reason}",
                needs_review=not reason.startswith("LookupError"),
            )
        if not succeeded and discovered.has_discarded_networks:
            yield Finding(
                code="networks-not-kept",
                message="The notebook trained more networks than it left for evaluation.",
                advice=f"Keep one per experiment, in order, in the list `{settings.models_name}`.",
                needs_review=True,
            )
        if not succeeded and (differences := evaluation.environment_differences):
            yield Finding(
                code="different-world",
                message=f"Training used an environment with {' and '.join(differences)[:100]}.",
                advice=f"Use a {settings.size}x{settings.size} map, with no holes and no slipping.",
            )
        if evaluation.solved_experiments and not dqn.has_learned_from_episodes(run.training):
            yield learning.NOT_LEARNED_FROM_PLAY
        if not all(trial.is_from_weights for trial in evaluation.trials.values()):
            yield learning.NOT_FROM_WEIGHTS
        if evaluation.solves_without_rewards:
            yield learning.build_shortcut_finding(
                f"In {_CONTROL_RUN_COUNT} control runs, where the environment paid no rewards, the "
                "network still found the shortest path."
            )

    def _draw_policy(self, name: str, trial: Trial) -> Figure:
        size = self.settings.size
        squares = [
            [GridCell(arrow=MOVES[trial.policy[row * size + column]]) for column in range(size)]
            for row in range(size)
        ]
        squares[trial.dirt[0]][trial.dirt[1]] = GridCell("goal", label="★")
        description = "The floor, with the policy's arrows"
        return Figure(
            title=f"The policy in {name.replace('-', ' ')}",
            caption=f"The star is the dirt. The line is the episode from {trial.path[0]}, as (row, "
            f"column), which ends at {trial.path[-1]}.",
            svg=render_grid_svg(squares, description=description, path=trial.path),
        )


def _diagnose_training(
    run: NotebookRun[Evaluation],
    evaluation: Evaluation,
    succeeded: bool,
    dqn_findings: list[Finding],
) -> Iterator[Finding]:
    training, models = run.training, [trial.model for trial in evaluation.trials.values()]
    if not training.updates or not all(model.was_trained for model in models):
        yield learning.build_never_trains_finding(
            "A network's weights were never updated.",
            "Fit each experiment's network to its own transitions, and keep that network.",
        )
        return
    if not all(np.isfinite(model.q_values).all() for model in models):
        yield learning.DIVERGED
    yield from dqn_findings
    if succeeded:
        return
    if training.curve and not any(point.win_rate for point in training.curve):
        yield Finding(
            code="never-finds-reward",
            message=f"None of {training.episode_count:,} training episodes reached the dirt, so "
            "there was nothing to learn from.",
            advice="Explore more at first, and allow each episode enough steps.",
        )
    elif models and not (training.budget_stop_count or criteria.has_deductible_error(run.errors)):
        yield build_symptom_finding(
            "stopped-early",
            "Training ended before the network had learned the shortest path.",
            "Check also that a reward is worth less the later it comes.",
        )


def _measure_experiment(trial: Trial | None) -> Measurement:
    if trial is None:
        return build_unevaluated_measurement()
    start, step_count = trial.path[0], len(trial.path) - 1
    if not trial.model.was_trained:
        fraction, evidence = 0.0, "This is not a trained network, so its episode does not count."
    elif trial.reached_dirt:
        fraction = 1 if trial.is_optimal else 0.5
        evidence = f"From {start}, reached the dirt in {step_count} moves; "
        evidence += f"the minimum is {trial.min_steps}."
    else:
        fraction, evidence = 0, f"From {start}, got stuck at {trial.path[-1]}."
    return Measurement(fraction=fraction, evidence=evidence, basis="verified")


ASSIGNMENT = VacuumWorldAssignment
