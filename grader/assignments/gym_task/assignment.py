"""The gym-task assignment: any Gymnasium environment that an instructor chooses."""

import re
import runpy
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import decode_source
from itertools import zip_longest
from statistics import fmean
from typing import Any

import gymnasium
import numpy as np

from grader.assignments.gym_task import protocol
from grader.assignments.gym_task.learning_criteria import (
    LEARNING_CRITERIA,
    measure_learning_criteria,
)
from grader.assignments.gym_task.settings import Settings
from grader.assignments.rollout_assignment import RolloutAssignment, Rollouts, build_mean_table
from grader.diagnostics.learning import build_shortcut_finding
from grader.evaluation import rollouts
from grader.evaluation.agent_selection import AgentSelection, run_public_episodes, select_agent
from grader.evaluation.control_run import run_without_rewards
from grader.evaluation.statistics import MeanEstimate
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.assessment import Assessment, Figure, Measurement
from grader.models.errors import GraderError
from grader.models.gym_ids import resolve_environment_id
from grader.models.text import format_count
from grader.reports.animation import render_episode_svg
from grader.submissions.submission import Relevance, Submission

# Too few steps to learn from a reward that the notebook computes itself.
_CONTROL_BUDGET_STEPS = 300
_CONTROL_RUN_COUNT = 2
_COMPARED_STEPS = 300
_MIN_AGREEMENT = 0.95
_NOT_LEARNED = build_shortcut_finding(
    f"In {_CONTROL_RUN_COUNT} control runs, with no rewards and at most {_CONTROL_BUDGET_STEPS} "
    "training steps, the agent took the same actions. Its policy was hand-coded, pasted or loaded."
)


@dataclass(frozen=True)
class Evaluation(Rollouts):
    # False if control runs show that the policy owes nothing to rewards.
    is_learned: bool = True
    learning: protocol.LearningEvidence = field(default_factory=protocol.LearningEvidence)


class GymTaskAssignment(RolloutAssignment[Settings, Evaluation]):
    settings_type = Settings
    measured_criteria = ("plays-episodes", "performance", "runs-without-error", *LEARNING_CRITERIA)
    auxiliary_files = (protocol.ADAPTER_FILE,)
    probe = "grader.assignments.gym_task.probe"
    probe_setting_keys = ("environment", "options", "agent_name")
    forfeit_penalty = "Each scores no more than the random agent's worst."

    def load_provided_modules(self) -> dict[str, str]:
        name, options = self.settings.environment, self.settings.options
        file_name, _, class_name = name.rpartition(":")
        path = self.rubric_directory / file_name if file_name.endswith(".py") else None
        try:
            make = (
                runpy.run_path(str(path))[class_name]
                if path
                else partial(gymnasium.make, resolve_environment_id(name))
            )
            self.create_env: Callable[..., rollouts.Environment] = partial(make, **options)
            env = self.create_env()
            rollouts.run_episode(env, rollouts.create_random_policy(env), 0, max_steps=1)
        except Exception as error:
            raise GraderError(
                f"settings.environment: {name} could not be made and stepped ({error!r}). Give a "
                'Gymnasium id, or "file.py:Class" for a gymnasium.Env beside the rubric.'
            ) from None
        return {path.stem: decode_source(path.read_bytes())} if path else {}

    def get_release_settings(self) -> dict[str, Any]:
        class_name = self.settings.environment.rpartition(":")[2]
        module_name = next(iter(self.provided), None)
        return {"environment": f"{module_name}.py:{class_name}"} if module_name else {}

    def get_notebook_settings(self) -> dict[str, Any]:
        settings = super().get_notebook_settings()
        if self.provided:
            return settings
        # A student's own Gymnasium refuses a retired id.
        return settings | {"environment": resolve_environment_id(self.settings.environment)}

    def classify_relevance(self, code: str) -> Relevance:
        name = self.settings.environment.rpartition(":")[2]
        if name.rsplit("-v", maxsplit=1)[0] not in code:
            return Relevance.UNRELATED
        return Relevance.SOLUTION if re.search(r"\.(step\(|learn\(|P\b)", code) else Relevance.BLANK

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        adapter = _read_adapter(submission)
        evaluate_agent = partial(self._evaluate_agent, adapter=adapter)
        run = runner(submission.notebook, evaluate_agent)
        evaluation = run.evaluation
        if self.settings.allow_hand_coded or evaluation is None or not evaluation.hidden:
            return run
        if not self._compute_fraction(fmean(self._list_scores(evaluation))):
            return run
        controls = run_without_rewards(
            runner,
            submission.notebook,
            partial(evaluate_agent, is_control=True),
            _CONTROL_RUN_COUNT,
            budget_steps=min(_CONTROL_BUDGET_STEPS, run.budget_steps),
        )
        is_learned = not all(c and _acts_alike(evaluation.public, c.public) for c in controls)
        return replace(run, evaluation=replace(evaluation, is_learned=is_learned))

    def assess_rollouts(
        self, run: NotebookRun[Evaluation], evaluation: Evaluation, submission: Submission
    ) -> Assessment:
        scores = self._list_scores(evaluation)
        estimate, count = MeanEstimate.from_samples(scores), len(scores)
        bands = sorted(self.settings.bands, key=lambda band: band.at_least)
        scale = ", ".join(f"{band.share:.0%} from {band.at_least:g}" for band in bands)
        performance = Measurement(
            fraction=self._compute_fraction(estimate.mean),
            elsewhere=estimate.predict_range(self._compute_fraction),
            evidence=f"Mean score {estimate}. The points are {scale}.",
            basis="verified",
        )
        means = {"Your agent": estimate, "Random": MeanEstimate.from_samples(self.random_scores)}
        is_discrete = isinstance(self.create_env().action_space, gymnasium.spaces.Discrete)
        learning = measure_learning_criteria(
            run.training, evaluation.learning, submission.all_code, is_discrete=is_discrete
        )
        return Assessment(
            measurements={"performance": performance, **learning},
            succeeded=performance.fraction == max(band.share for band in bands),
            trained=bool(run.training.episode_count or run.training.updates),
            has_student_agent=True,
            summary=f"Mean score {estimate}.",
            metrics={"episodes": count, "mean_score": estimate.mean, "total_score": sum(scores)},
            findings=[] if evaluation.is_learned else [_NOT_LEARNED],
            tables=[build_mean_table("Scores", means, count)],
            figures=self._draw_public_episode(evaluation.public[0]),
        )

    def _list_scores(self, evaluation: Evaluation) -> list[float]:
        # Where steps cost points, forfeiting early would otherwise raise the score.
        worst = min(self.random_scores)
        return [min(e.score, worst) if e.forfeit_reason else e.score for e in evaluation.hidden]

    def _compute_fraction(self, score: float) -> float:
        return max((b.share for b in self.settings.bands if score >= b.at_least), default=0)

    def _evaluate_agent(
        self, client: RpcClient, *, adapter: str | None, is_control: bool = False
    ) -> Evaluation:
        if adapter:
            try:
                client.call(protocol.RunAdapter(adapter))
            except RpcError as error:
                problem = f"{protocol.ADAPTER_FILE} failed with {error}"
                return Evaluation(AgentSelection(problems=[problem]))
        env = self.create_env()

        def create_runner() -> Callable[..., rollouts.EpisodeResult]:
            policy = rollouts.create_remote_policy(client, env, self.settings.answer_seconds)
            return partial(rollouts.run_episode, env, policy, max_steps=self.settings.max_steps)

        selection = select_agent(client, create_runner)
        if selection.selected is None:
            return Evaluation(selection)
        run_episode = create_runner()
        public = run_public_episodes(partial(run_episode, record=True), _COMPARED_STEPS)
        learning = client.call(protocol.GetLearningEvidence())
        hidden = [] if is_control else [run_episode(seed) for seed in self._seeds]
        return Evaluation(selection, public, hidden, learning=learning)

    def _draw_public_episode(self, episode: rollouts.EpisodeResult) -> list[Figure]:
        svg = render_episode_svg(self.create_env, rollouts.PUBLIC_SEEDS[0], episode.actions)
        caption = f"It scored {episode.score:,.4g} in {format_count(episode.steps, 'step')}."
        return [Figure(title="A public episode", caption=caption, svg=svg)] if svg else []

    @cached_property
    def _seeds(self) -> list[int]:
        return rollouts.derive_episode_seeds(self.hidden_seed, self.settings.episodes)

    @cached_property
    def random_scores(self) -> list[float]:
        env = self.create_env()
        policy, max_steps = rollouts.create_random_policy(env), self.settings.max_steps
        return [
            rollouts.run_episode(env, policy, s, max_steps=max_steps).score for s in self._seeds
        ]


def _read_adapter(submission: Submission) -> str | None:
    files = (data for path, data in submission.files.items() if path.name == protocol.ADAPTER_FILE)
    return next((data.decode("utf-8-sig", errors="replace") for data in files), None)


def _acts_alike(first: list[rollouts.EpisodeResult], second: list[rollouts.EpisodeResult]) -> bool:
    matches = [
        np.allclose(action, other, atol=1e-4)
        for episode, control in zip(first, second, strict=False)
        for action, other in zip_longest(episode.actions, control.actions, fillvalue=np.nan)
    ]
    return bool(matches) and fmean(matches) >= _MIN_AGREEMENT


ASSIGNMENT = GymTaskAssignment
