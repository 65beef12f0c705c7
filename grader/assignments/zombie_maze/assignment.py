"""The zombie-maze assignment: its criteria, findings and figure."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from grader.assignments.rollout_assignment import RolloutAssignment, build_mean_table
from grader.assignments.zombie_maze.evaluator import Evaluation, Evaluator
from grader.assignments.zombie_maze.provided.arena import FREE, SIZE
from grader.assignments.zombie_maze.settings import Settings
from grader.diagnostics.learning import build_never_trains_finding
from grader.evaluation.control_run import run_without_training
from grader.evaluation.criteria import has_deductible_error
from grader.evaluation.rollouts import EpisodeResult
from grader.evaluation.statistics import MeanEstimate
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import Assessment, Figure, Finding, Measurement
from grader.reports.figures import GridCell, render_grid_svg
from grader.submissions.submission import Submission

_MIN_TRAINING_EPISODES = 10
_FINAL_STEP_COUNT = 6
# Variance alone changes a few of a random or exploring agent's sampled actions.
_MIN_CHANGED_FRACTION = 0.15
_BASELINE_CRITERIA = {"beats-random": "Random", "matches-hand-coded": "Hand-coded"}


class ZombieMazeAssignment(RolloutAssignment[Settings, Evaluation]):
    settings_type = Settings
    measured_criteria = ("plays-episodes", "learning", *_BASELINE_CRITERIA, "runs-without-error")
    probe = "grader.assignments.zombie_maze.probe"
    topic_pattern = "(?i)zombie"
    work_pattern = r"\.step\("
    probe_setting_keys = ("agent_name",)
    forfeit_penalty = "Each ended there."

    def load_provided_modules(self) -> dict[str, str]:
        source = self.get_package_file("provided/arena.py").read_text("utf-8")
        source += f"\n\nZombieMaze.zombie_speed = {self.settings.zombie_speed}\n"
        source += f"ZombieMaze.max_steps = {self.settings.max_steps}\n"
        return {"zombie_arena": source}

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        run = runner(submission.notebook, self._evaluator.evaluate_agent)
        if not (run.evaluation and run.evaluation.policy_sample and run.training.episode_count):
            return run
        sample = run_without_training(runner, submission.notebook, self._evaluator.evaluate_control)
        return replace(run, evaluation=replace(run.evaluation, untrained_policy_sample=sample))

    def assess_rollouts(
        self, run: NotebookRun[Evaluation], evaluation: Evaluation, submission: Submission
    ) -> Assessment:
        evaluator, steps = self._evaluator, [episode.steps for episode in evaluation.hidden]
        estimate, count = MeanEstimate.from_samples(steps), len(steps)
        means = {"Your agent": estimate}
        measurements = {"learning": _measure_learning(run.training.episode_count, evaluation)}
        for criterion, name in _BASELINE_CRITERIA.items():
            means[name] = MeanEstimate.from_samples(evaluator.get_baseline_steps(name, count))
            lead = evaluator.estimate_lead(evaluation.hidden, name)
            measurements[criterion] = Measurement(
                fraction=lead.mean >= 0,
                elsewhere=lead.predict_range(lambda mean: mean >= 0),
                evidence=f"Survived {estimate} steps, and the {name.lower()} agent {means[name]}. "
                f"It takes {evaluator.factors[name]:g} times that.",
                basis="verified",
            )
        has_learned = measurements["learning"].fraction > 0
        findings = [] if has_learned else [_diagnose_missing_learning(run, submission)]
        if not measurements["matches-hand-coded"].fraction:
            findings += _diagnose_standing_still(evaluation.public)
        return Assessment(
            measurements=measurements,
            succeeded=all(measurements[criterion].fraction for criterion in _BASELINE_CRITERIA),
            trained=has_learned,
            summary=f"Survived {estimate} steps.",
            metrics={"episodes": count, "mean_score": estimate.mean, "total_score": sum(steps)},
            findings=findings,
            tables=[build_mean_table("Steps survived", means, count)],
            figures=[_draw_episode(evaluation.public[0])],
        )

    @cached_property
    def _evaluator(self) -> Evaluator:
        return Evaluator(self.settings, self.hidden_seed)


def _measure_learning(episode_count: int, evaluation: Evaluation) -> Measurement:
    if episode_count < _MIN_TRAINING_EPISODES:
        evidence = f"It played {episode_count} training episodes; learning takes at least "
        evidence += f"{_MIN_TRAINING_EPISODES}."
        return Measurement(fraction=0, evidence=evidence, basis="observed")
    before, after = evaluation.untrained_policy_sample, evaluation.policy_sample
    if before is None or len(before) != len(after):
        # The control run left no agent, so every deterministic action counts as changed.
        before = [None for _ in after]
    change_count = sum(new not in (None, old) for old, new in zip(before, after, strict=True))
    return Measurement(
        fraction=change_count > _MIN_CHANGED_FRACTION * len(after),
        evidence=f"Training for {episode_count:,} episodes changed its action in {change_count} "
        f"of {len(after)} test positions.",
        basis="observed",
    )


def _diagnose_missing_learning(run: NotebookRun[Evaluation], submission: Submission) -> Finding:
    uses_own_env = not run.training.episode_count and ".step(" in submission.all_code
    return build_never_trains_finding(
        "The agent's actions were not seen to change through episodes in ZombieMaze.",
        "Train in `zombie_arena.ZombieMaze`, and update the weights that `act` uses.",
        needs_review=uses_own_env and not has_deductible_error(run.errors),
    )


def _diagnose_standing_still(episodes: list[EpisodeResult]) -> Iterator[Finding]:
    # Only the final steps count: waiting out of sight is good play until a zombie comes.
    endings = [e.observations[-_FINAL_STEP_COUNT:] for e in episodes if not e.forfeit_reason]
    still_count = sum(len({tuple(agent) for agent, *_ in ending}) == 1 for ending in endings)
    if still_count > len(episodes) / 2:
        yield Finding(
            code="stands-still",
            message=f"In {still_count} of {len(episodes)} public episodes it pushed against a wall "
            "while a zombie walked up to it.",
            advice="Its features may be too coarse to tell where the walls are.",
        )


def _draw_episode(episode: EpisodeResult) -> Figure:
    squares = [
        [GridCell("free" if (x, y) in FREE else "wall") for x in range(SIZE)] for y in range(SIZE)
    ]
    agent, *zombies = episode.observations[-1].round().astype(int).tolist()
    for x, y in zombies:
        squares[y][x] = GridCell("lost", label="Z")
    squares[agent[1]][agent[0]] = GridCell("goal", label="A")
    path = [(int(y), int(x)) for (x, y), *_ in episode.observations]
    return Figure(
        title="A public episode",
        caption=f"The line is where the agent went in {episode.steps:,} steps. A and Z are where "
        "it and the zombies ended.",
        svg=render_grid_svg(squares, description="The maze, with the agent's path", path=path),
    )


ASSIGNMENT = ZombieMazeAssignment
