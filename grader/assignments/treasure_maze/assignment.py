"""The treasure-maze assignment: its provided modules and criteria."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from grader.assignments.base import Assignment
from grader.assignments.treasure_maze import evaluator, protocol
from grader.assignments.treasure_maze.control_run import find_shortcut_evidence
from grader.assignments.treasure_maze.evaluator import Evaluation
from grader.assignments.treasure_maze.figures import draw_policy
from grader.assignments.treasure_maze.findings import diagnose_run
from grader.assignments.treasure_maze.settings import Rewards, Settings
from grader.evaluation import criteria
from grader.evaluation import deep_q_learning as dqn
from grader.evaluation.comments import hash_comment_lines
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.execution.rpc_client import ConnectionLostError, RpcClient, RpcError
from grader.models.assessment import Assessment, Measurement
from grader.models.errors import GraderError
from grader.models.requests import DiscoveredAgent
from grader.models.run_record import TrainingRecord
from grader.submissions.file_entries import UnreadableFileError, create_file_entry
from grader.submissions.notebook_formats import NOTEBOOK_SUFFIXES, read_notebook
from grader.submissions.solution_regions import PLACEHOLDER, STARTER_COPY, strip_solution_regions
from grader.submissions.submission import Submission


class TreasureMazeAssignment(Assignment[Settings, Evaluation]):
    settings_type = Settings
    measured_criteria = (
        "completion",
        "treasure",
        "deep-q-learning",
        "runs-without-error",
        "comments",
    )
    probe = "grader.assignments.treasure_maze.probe"
    topic_pattern = r"(?<!class )\b(TreasureMaze|GameExperience|qtrain|qmaze)\b"
    # No starter makes any of these calls, although the newest defines train_step.
    work_pattern = r"\.(remember|get_data|fit|train_on_batch|backward)\s*\(|(?<!def )train_step\("
    probe_setting_keys = ("maze", "model_name")

    def load_provided_modules(self) -> dict[str, str]:
        maze = self.get_package_file("provided/maze.py").read_text("utf-8")
        if self.settings.rewards != Rewards():
            maze += f"\n\nTreasureMaze.rewards = {self.settings.rewards.model_dump()}\n"
        replay = self.get_package_file("provided/experience.py").read_text("utf-8")
        # Read now, so that a wrong path fails the rubric and not every submission.
        self._starter_comment_hashes = {
            *self.get_package_file("starter_comments.txt").read_text("utf-8").split(),
            *hash_comment_lines(f"{self.get_starter_code()}\n{PLACEHOLDER}"),
        }
        return {
            "TreasureMaze": self._read_configured_file("maze_module") or maze,
            "GameExperience": self._read_configured_file("experience_module") or replay,
        }

    def get_cache_inputs(self, submission: Submission) -> object:
        return sorted(self._starter_comment_hashes)

    def get_starter_code(self) -> str:
        return strip_solution_regions(self._read_configured_file("starter") or "")

    def get_release_settings(self) -> dict[str, Any]:
        file_names = {
            "maze_module": "TreasureMaze.py",
            "experience_module": "GameExperience.py",
            "starter": STARTER_COPY,
        }
        return {key: name for key, name in file_names.items() if getattr(self.settings, key)}

    def get_notebook_settings(self) -> dict[str, Any]:
        rows = ["".join(map(str, row)) for row in self.settings.maze]
        return super().get_notebook_settings() | {"maze": rows}

    def has_success_claim(self, saved_output: str) -> bool:
        return bool(re.search(r"reached 100\s*%+ win rate", saved_output, re.IGNORECASE))

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        run = runner(submission.notebook, partial(self._collect_evidence, submission=submission))
        if run.evaluation is None or not dqn.has_learned_from_episodes(run.training):
            return run
        evidence = find_shortcut_evidence(runner, submission.notebook, run, self.settings)
        return replace(run, evaluation=replace(run.evaluation, shortcut_evidence=evidence))

    def _collect_evidence(self, client: RpcClient, submission: Submission) -> Evaluation:
        evaluation = evaluator.evaluate_agent(client, self.settings)
        evaluation = replace(evaluation, provenance=client.call(protocol.GetProvenance()))
        with suppress(RpcError, ConnectionLostError):
            statistics = client.call(protocol.GetTrainingStatistics())
            evaluation = replace(evaluation, statistics=statistics)
            evaluation = replace(evaluation, edited_checks=client.call(protocol.FindEditedChecks()))
        # Last, so that nothing in the student's copies of the modules can affect the grade.
        for name, source in sorted(set(submission.provided_copies.values()))[:4]:
            with suppress(RpcError, ConnectionLostError):
                request = protocol.CompareProvidedModule(name, source)
                if source.strip() and (differences := client.call(request)):
                    evaluation.module_differences[name] = [text[:100] for text in differences[:6]]
        return evaluation

    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        evaluation = run.evaluation or Evaluation(DiscoveredAgent(name=self.settings.model_name))
        episodes, rate = evaluation.episodes, evaluation.completion_rate
        summary = corner_evidence = "No agent could be played."
        if corner := episodes.get((0, 0)):
            summary = f"Won from {sum(e.won for e in episodes.values())} of {len(episodes)} starts."
            corner_evidence = f"From (0, 0), got stuck at {corner.path[-1]}."
        won = corner is not None and corner.won
        if corner and won:
            corner_evidence = f"From (0, 0), reached the treasure in {len(corner.path) - 1} moves."
        return Assessment(
            measurements={
                "completion": Measurement(fraction=rate, evidence=summary, basis="verified"),
                "treasure": Measurement(fraction=won, evidence=corner_evidence, basis="verified"),
                "deep-q-learning": _measure_deep_q_learning(run.training),
                "runs-without-error": criteria.measure_error_free_run(submission, run.errors),
                "comments": criteria.measure_comments(
                    submission, self._starter_comment_hashes, self.settings.comments_wanted
                ),
            },
            succeeded=rate == 1,
            trained=bool(run.training.updates),
            summary=summary,
            metrics={"completion_rate": rate, "episodes": len(episodes)},
            findings=list(diagnose_run(run, evaluation, submission.notebook, self.settings)),
            figures=[draw_policy(self.settings.grid, evaluation)] if episodes else [],
        )

    def _read_configured_file(self, key: str) -> str | None:
        if (name := getattr(self.settings, key)) is None:
            return None
        path = self.rubric_directory / name
        try:
            if not path.is_file() or path.suffix.lower() not in NOTEBOOK_SUFFIXES:
                raise UnreadableFileError(
                    "is not a notebook or script; give a path relative to the rubric's directory"
                )
            return read_notebook(create_file_entry(path, path.parent)).code
        except UnreadableFileError as error:
            raise GraderError(f"settings.{key}: {path} {error}.") from None


def _measure_deep_q_learning(training: TrainingRecord) -> Measurement:
    trained, online = dqn.check_network_trained(training), dqn.check_online_learning(training)
    replay = criteria.Check(
        training.replays > 0 or (online.passed and training.batch_updates > 0),
        "It replayed batches of stored transitions.",
        "It did not replay batches of stored transitions.",
    )
    return dqn.create_dqn_evaluator(training, trained, online, replay).measure()


ASSIGNMENT = TreasureMazeAssignment
