"""The base of assignments that evaluate an agent on hidden seeds of a Gymnasium environment."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

from grader.assignments.base import Assignment
from grader.evaluation.agent_selection import AgentSelection, diagnose_selection
from grader.evaluation.criteria import has_deductible_error, measure_error_free_run
from grader.evaluation.remote_agent import diagnose_missing_actions, measure_completed_episodes
from grader.evaluation.rollouts import EpisodeResult
from grader.evaluation.statistics import MeanEstimate
from grader.execution.notebook_runner import NotebookRun
from grader.models.assessment import Assessment, Finding, Table
from grader.models.record import Record
from grader.submissions.submission import Relevance, Submission


@dataclass(frozen=True)
class Rollouts:
    selection: AgentSelection
    public: list[EpisodeResult] = field(default_factory=list)
    hidden: list[EpisodeResult] = field(default_factory=list)


class RolloutAssignment[Settings: Record, Evaluation: Rollouts](Assignment[Settings, Evaluation]):
    """Measures `plays-episodes` and `runs-without-error`. The probe settings hold `agent_name`."""

    uses_hidden_seed = True
    # A sentence that tells the student how a forfeited episode is scored.
    forfeit_penalty: ClassVar[str]

    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        evaluation, name = run.evaluation, self.get_probe_settings()["agent_name"]
        measurements = {"runs-without-error": measure_error_free_run(submission, run.errors)}
        if evaluation is None or not evaluation.hidden:
            findings = (
                [_diagnose_missing_agent(run, evaluation, submission, name)] if evaluation else []
            )
            return self.build_empty_assessment(measurements, findings)

        count = len(evaluation.hidden)
        forfeit_count = sum(bool(episode.forfeit_reason) for episode in evaluation.hidden)
        reasons = [episode.forfeit_reason for episode in evaluation.public]
        findings = diagnose_missing_actions(
            count, forfeit_count, reasons, self.forfeit_penalty, needs_review=True
        )
        measurements["plays-episodes"] = measure_completed_episodes(count, forfeit_count)
        assessment = self.assess_rollouts(run, evaluation, submission)
        measurements |= assessment.measurements
        findings += assessment.findings
        findings += diagnose_selection(evaluation.selection, has_succeeded=assessment.succeeded)
        return assessment.model_copy(update={"measurements": measurements, "findings": findings})

    @abstractmethod
    def assess_rollouts(
        self, run: NotebookRun[Evaluation], evaluation: Evaluation, submission: Submission
    ) -> Assessment:
        """Measure the assignment's own criteria. `evaluation.hidden` is not empty."""


def _diagnose_missing_agent(
    run: NotebookRun[Any], evaluation: Rollouts, submission: Submission, agent_name: str
) -> Finding:
    advice = (
        f"Play an episode with what you trained, or keep it in a variable named `{agent_name}`."
    )
    if problems := evaluation.selection.problems:
        return Finding(code="gave-no-action", message=problems[0], advice=advice, needs_review=True)
    has_trained = bool(run.training.episode_count or run.training.updates)
    is_explained = submission.relevance is Relevance.BLANK or has_deductible_error(run.errors)
    return Finding(
        code="no-agent",
        message=f"The notebook has no episode loop to evaluate, and left no `{agent_name}`.",
        advice=advice,
        needs_review=has_trained or not is_explained,
    )


def build_mean_table(title: str, means: dict[str, MeanEstimate], episode_count: int) -> Table:
    caption = f"Means over the same {episode_count:,} hidden seeds, with 95% intervals."
    rows = [[name, str(mean)] for name, mean in means.items()]
    return Table(title=title, caption=caption, header=["Agent", "Mean"], rows=rows)
