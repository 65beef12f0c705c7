"""Findings for treasure-maze: why an agent fell short, the likeliest cause first."""

import re
from collections.abc import Iterator

from grader.assignments.treasure_maze.evaluator import Evaluation
from grader.assignments.treasure_maze.protocol import TrainingStatistics
from grader.assignments.treasure_maze.settings import Settings
from grader.diagnostics import learning
from grader.diagnostics.symptoms import build_symptom_finding
from grader.evaluation.criteria import has_deductible_error
from grader.evaluation.deep_q_learning import has_learned_from_episodes
from grader.execution.notebook_runner import NotebookRun
from grader.models.assessment import Finding
from grader.models.notebook import Notebook, strip_comments

# A pattern in less training than this is not reported.
_MIN_EPISODES, _MIN_STEPS = 10, 300
# Longer than any usual interval between two synchronizations of a target network.
_MAX_SYNC_INTERVAL_EPISODES = 120
# Even an epsilon of 0.01 takes a non-greedy action long before this many steps.
_MAX_STEPS_BEFORE_EXPLORING = 3000


def diagnose_run(
    run: NotebookRun[Evaluation], evaluation: Evaluation, notebook: Notebook, settings: Settings
) -> Iterator[Finding]:
    rate, crashed = evaluation.completion_rate, has_deductible_error(run.errors)
    yield from learning.diagnose_agent_discovery(evaluation.discovered, settings.model_name)
    if evaluation.unreadable_reason:
        yield learning.build_unreadable_agent_finding(
            f"`{evaluation.discovered.name}` gave no Q-values for an observation of shape "
            f"(1, {settings.grid.size}): {evaluation.unreadable_reason}",
            needs_review=bool(run.training.updates) or not crashed,
        )
    for finding in _diagnose_training(run, evaluation, notebook):
        # These cost an agent that wins from every start nothing.
        yield finding.model_copy(update={"minor": True}) if rate == 1 else finding
    yield from _diagnose_harmless_mistakes(evaluation.statistics, notebook)
    if evaluation.trained_on_other_maze and rate < 1:
        yield Finding(
            code="different-maze",
            message="The notebook trained on a different maze from the one that is evaluated.",
            advice="Compare the `maze` array with the assignment's.",
            needs_review=True,
        )
    has_learned = evaluation.discovered.is_network and has_learned_from_episodes(run.training)
    # Random weights win only from the few cells beside the treasure.
    if rate > 0.5 and not has_learned:
        yield learning.NOT_LEARNED_FROM_PLAY
    if not evaluation.is_from_weights:
        yield learning.NOT_FROM_WEIGHTS
    if evaluation.shortcut_evidence:
        yield learning.build_shortcut_finding(evaluation.shortcut_evidence)
    for name, differences in evaluation.module_differences.items():
        yield Finding(
            code="edited-provided-code",
            message=f"The submitted {name}.py is not the course's: {'; '.join(differences)}. The "
            "course's was used instead.",
            needs_review=crashed,
            minor=rate == 1,
        )


def _diagnose_training(
    run: NotebookRun[Evaluation], evaluation: Evaluation, notebook: Notebook
) -> Iterator[Finding]:
    training, stats = run.training, evaluation.statistics
    episode_count, crashed = training.episode_count, has_deductible_error(run.errors)

    def locate(finding: Finding, call: str) -> Finding:
        return learning.locate_finding(finding, stats.call_sites.get(call))

    def build_finding(code: str, call: str, message: str, advice: str) -> Finding:
        return locate(Finding(code=code, message=message, advice=advice), call)

    if stats.weights_unchanged or not (training.updates or crashed):
        finding = learning.build_never_trains_finding(
            "The network's weights never changed.",
            "Check that the loop fits the network to replayed moves, with a learning rate above 0.",
        )
        yield locate(finding, "update" if training.updates else "act")
    if evaluation.diverged:
        yield locate(learning.DIVERGED, "update")
    if stats.step_count >= _MIN_STEPS and stats.steps_after_episode_end > stats.step_count / 10:
        yield build_finding(
            "plays-past-the-end",
            "act",
            f"{stats.steps_after_episode_end:,} of {stats.step_count:,} training steps were taken "
            "after their episode was already won or lost.",
            "Check that the loop over steps ends for both outcomes, and how that test is indented.",
        )
    if episode_count >= _MIN_EPISODES and stats.distinct_start_count == 1:
        yield build_finding(
            "fixed-start",
            "reset",
            f"All {episode_count:,} training episodes began in one cell, but all are evaluated.",
            "Vary the cell in which each episode begins.",
        )
    if stats.wall_start_count:
        yield build_finding(
            "starts-on-wall",
            "reset",
            f"{stats.wall_start_count:,} of {episode_count:,} training episodes began on a wall, "
            "which opens it and so changes the maze.",
            "In the maze array, 1 is free and 0 is a wall. See what the maze object offers.",
        )
    paths = [episode.path for episode in evaluation.episodes.values()]
    stuck_count = sum(len(path) > 1 and path[-1] == path[-2] for path in paths)
    if stats.step_count >= _MIN_STEPS and not stats.collision_count and stuck_count:
        yield build_finding(
            "illegal-moves-never-tried",
            "act",
            f"None of {stats.step_count:,} training steps hit a wall, so the network never learned "
            f"that this is bad. In evaluation, it walks into one in {stuck_count} episodes.",
            "When the agent follows the network, let it take the highest-valued action, legal "
            "or not.",
        )
    if episode_count >= _MIN_EPISODES and 0 < training.updates <= 1.5 * episode_count:
        yield build_finding(
            "trains-rarely",
            "update",
            f"The network was updated {training.updates:,} times in {episode_count:,} episodes and "
            f"{training.steps:,} steps.",
            "Check the indentation: is the training inside the loop over steps, or after it?",
        )
    if stats.target_unchanged and episode_count >= _MAX_SYNC_INTERVAL_EPISODES:
        finding = build_symptom_finding(
            "target-never-synced",
            f"After {episode_count:,} episodes, the target network still has its initial weights.",
        )
        yield locate(finding, "get_data")
    if stats.compared_count >= _MIN_STEPS:
        yield from (locate(finding, "act") for finding in _diagnose_exploration(stats))
    for name, difference in evaluation.edited_checks.items():
        finding = Finding(
            code="edited-provided-code",
            message=f"Your `{name}` {difference[:100]}, unlike the course's, so it can report a "
            "success that the evaluation does not confirm.",
            advice="Restore the starter's version, and train until that passes.",
        )
        yield learning.locate_finding(
            finding, notebook.find_last_match(re.compile(rf"def {name}\b"))
        )
    ended_normally = training.updates and not training.budget_stop_count and not crashed
    if ended_normally and evaluation.episodes and evaluation.completion_rate < 1:
        finding = build_symptom_finding(
            "stopped-early",
            f"Training ended by itself after {episode_count:,} episodes, with some starts unwon.",
            "A streak of wins is not enough: stop only once `completion_check` passes.",
        )
        yield locate(finding, "reset")


def _diagnose_exploration(stats: TrainingStatistics) -> Iterator[Finding]:
    if stats.non_greedy_count <= stats.compared_count / 1000:
        yield learning.build_never_explores_finding(
            f"Of {stats.compared_count:,} training steps that were checked, "
            f"{stats.non_greedy_count} differed from the network's greedy action."
        )
    elif stats.steps_before_exploring >= _MAX_STEPS_BEFORE_EXPLORING:
        message = f"Exploration began only after {stats.steps_before_exploring:,} training steps."
        yield learning.build_never_explores_finding(message)
    elif stats.late_greedy_rate < 0.1:
        yield build_symptom_finding(
            "always-explores",
            "Even late in training, actions matched the network's hardly more than chance.",
        )


def _diagnose_harmless_mistakes(stats: TrainingStatistics, notebook: Notebook) -> Iterator[Finding]:
    if stats.has_false_done_flags:
        finding = Finding(
            code="done-flag-always-true",
            message='Moves are stored with the status text as their "done" flag, as the handout\'s '
            'pseudocode suggests. Python treats "not_over" as true, so each move is valued by its '
            "own reward alone. Many agents still learn this way.",
            advice="If yours does not, store True or False there instead.",
            minor=True,
        )
        yield learning.locate_finding(finding, stats.call_sites.get("remember"))
    code = strip_comments(notebook.code)
    cell, line = notebook.find_last_match(re.compile(r"(?<!def )\bqtrain\([^)#]*\bepochs\s*="))
    if cell and re.search(r"['\"]n_epoch['\"]", code) and not re.search(r"['\"]epochs['\"]", code):
        yield Finding(
            code="epochs-ignored",
            message="`qtrain` is given `epochs=`, but reads `n_epoch`, so it uses its default.",
            advice="Pass `n_epoch=` to set the number of episodes.",
            cell=cell,
            line=line,
            minor=True,
        )
