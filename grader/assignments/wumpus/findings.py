"""Findings about a Wumpus attempt, for the student and the instructor."""

import re
from collections.abc import Iterator

from grader.assignments.wumpus.draft_adapter import render_draft_adapter
from grader.assignments.wumpus.evaluator import Evaluation
from grader.assignments.wumpus.settings import Settings
from grader.diagnostics import learning
from grader.evaluation.agent_selection import diagnose_selection
from grader.evaluation.remote_agent import diagnose_missing_actions
from grader.execution.notebook_runner import NotebookRun
from grader.models.assessment import Finding
from grader.submissions.submission import Submission

# Exact dynamic programming gives this for optimal play with free moves, under the default rules.
_MAX_POSSIBLE_MEAN = 357.9
# Below either rate, something other than the network's highest output chooses the actions.
MIN_QUERY_RATE, _MIN_AGREEMENT_RATE = 0.5, 0.7
_ADAPTER_ADVICE = "Fill this in, save it beside the notebook as wumpus_adapter.py, and rerun."
_CLAIM_PATTERN = re.compile(
    r"(?:average|avg|mean)[\w ]{0,30}?(?:score|reward)[\w ,]{0,30}[:=]\s*(-?\d+\.?\d*)", re.I
)


def diagnose_interface(
    run: NotebookRun[Evaluation], evaluation: Evaluation, submission: Submission, settings: Settings
) -> Iterator[Finding]:
    discovered, reason = evaluation.discovered, evaluation.unreadable_reason
    names = discovered.network_names
    if reason is None and discovered.name is None and (names or run.training.updates):
        network = f"a network, `{names[0][:100]}`" if names else "a trained network"
        reason = (
            f"The notebook has {network}, but no object that takes a percept and returns an "
            "action, so the layout of its features and the order of its actions are not known"
        )
    if reason is not None:
        yield Finding(
            code="needs-adapter",
            message=f"The agent could not be played. {reason.rstrip('.')}.",
            advice=_ADAPTER_ADVICE,
            snippet=render_draft_adapter(evaluation, submission, settings.agent_name),
            needs_review=True,
        )
        return
    if evaluation.selection:
        scorecard = evaluation.scorecard
        has_succeeded = bool(scorecard and scorecard.estimate.mean >= settings.full_points_at)
        for finding in diagnose_selection(evaluation.selection, has_succeeded=has_succeeded):
            draft = render_draft_adapter(evaluation, submission, settings.agent_name)
            update = {"advice": _ADAPTER_ADVICE, "snippet": draft} if finding.needs_review else {}
            yield finding.model_copy(update=update)
        return
    yield from learning.diagnose_agent_discovery(discovered, settings.agent_name)
    if evaluation.has_adapter:
        yield Finding(code="adapter-used", message="The agent ran through an adapter.", minor=True)
    elif discovered.interface == "percepts":
        yield Finding(
            code="agent-recognised",
            message=f"`{discovered.name}` does not have both reset() and act(percept), so it ran "
            "through its own method, reset for each episode, with any `epsilon` set to 0.",
            minor=True,
        )


def diagnose_environment(evaluation: Evaluation) -> Iterator[Finding]:
    """Report how the student's own environment differs from the rules."""
    environment = evaluation.environment
    for difference in environment.differences:
        yield Finding(
            code="environment-breaks-rule",
            message=f"`{environment.step_method}` differs from the rules. {difference}",
            advice="Evaluation follows the rules. Correct this, unless it is deliberate.",
        )
    if environment.problem:
        yield Finding(
            code="environment-not-tested",
            message="The notebook's environment could not be tested against the rules: "
            f"{environment.problem}.",
            minor=True,
        )
    if evaluation.usage.reads_unseen_cells:
        yield Finding(
            code="reads-unseen-cells",
            message="The agent's decisions differed between worlds that gave the same percepts, so "
            "its features seem to read cells that it has not sensed. In evaluation, those cells "
            "are random.",
            advice="Compute the features from the percepts and the agent's own actions only.",
            needs_review=True,
        )


def diagnose_weights(run: NotebookRun[Evaluation], evaluation: Evaluation) -> Iterator[Finding]:
    if evaluation.usage.uses_saved_weights:
        names = ", ".join(name[:100] for name in evaluation.discovered.weight_files_read)
        yield Finding(
            code="saved-weights",
            message=f"The submitted weights ({names}) were evaluated. A short run of the training "
            "code gave the evidence for deep Q-learning, and did not change them.",
            minor=True,
        )
        if not run.training.updates:
            yield Finding(
                code="training-not-seen",
                message="The notebook loads weights, but its training could not be made to run.",
                advice="Keep training in the notebook, behind a flag such as `RETRAIN = False`.",
                needs_review=True,
            )
    elif evaluation.usage.query_rate and run.training.updates:
        yield Finding(
            code="retrained",
            message="The agent uses no submitted weights, so it was trained again, within the "
            f"budget of {run.budget_steps:,} steps.",
            advice="If it needs longer, submit its weights and load them in the notebook.",
            minor=True,
        )


def diagnose_untrained_network(evaluation: Evaluation, *, has_learned: bool) -> Iterator[Finding]:
    """A copy from earlier in training cannot be distinguished from an untrained network."""
    usage = evaluation.usage
    has_known_weights = usage.uses_saved_weights or usage.uses_trained_weights
    if has_learned and usage.query_rate >= MIN_QUERY_RATE and not has_known_weights:
        yield Finding(
            code="other-network-trained",
            message="The notebook trained a network, but the agent runs one with other weights. "
            "That is either untrained or a copy from earlier in training.",
            advice="Let the trained network choose the actions, or submit its weights.",
            needs_review=True,
        )


def diagnose_play(
    run: NotebookRun[Evaluation], evaluation: Evaluation, settings: Settings
) -> Iterator[Finding]:
    scorecard, usage = evaluation.scorecard, evaluation.usage
    if scorecard is None:
        return
    reasons = [episode.forfeit_reason for episode in evaluation.public]
    forfeits = scorecard.endings["forfeited"]
    yield from diagnose_missing_actions(
        scorecard.episode_count,
        forfeits,
        reasons,
        "Each counts as a death.",
        # The extraction of the loop may be the cause.
        needs_review=evaluation.selection is not None,
    )
    has_network = run.training.updates or evaluation.discovered.network_names
    is_bypassed = (
        has_network and usage.query_rate < MIN_QUERY_RATE and forfeits < scorecard.episode_count
    )
    is_overridden = usage.query_rate > 0 and usage.agreement_rate < _MIN_AGREEMENT_RATE
    if is_bypassed or (is_overridden and scorecard.estimate.mean > settings.no_points_at):
        yield learning.build_staff_review_finding(
            "actions-not-from-network",
            "The notebook has a network, but many actions were not seen to come from it.",
        )
    has_default_rules = (settings.size, settings.pit_probability) == (4, 0.2)
    # Twice the margin, so that sampling variance does not flag a near-optimal agent.
    if (
        has_default_rules
        and scorecard.estimate.mean - 2 * scorecard.estimate.margin > _MAX_POSSIBLE_MEAN
    ):
        yield Finding(
            code="above-the-bound",
            message="The score is far above that of optimal play, so the hidden worlds may have "
            "become known.",
            needs_review=scorecard.episode_count >= 100,
            staff_only=True,
        )


def diagnose_behaviour(
    run: NotebookRun[Evaluation], evaluation: Evaluation, settings: Settings
) -> Iterator[Finding]:
    """Explain why the agent scores less than it could, the likeliest cause first."""
    if (scorecard := evaluation.scorecard) is None:
        return
    if not run.training.updates and not evaluation.usage.uses_saved_weights:
        yield learning.build_never_trains_finding(
            "The agent plays, but the notebook trained no network for it.",
            "Train a network on episodes, and let it choose the actions.",
        )
    endings, count = scorecard.endings, scorecard.episode_count

    def build_finding(code: str, message: str, advice: str) -> Finding:
        minor = scorecard.estimate.mean >= settings.full_points_at
        return Finding(code=code, message=message, advice=advice, minor=minor)

    if endings["pit"] >= count / 10:
        yield build_finding(
            "ignores-breeze",
            f"In {endings['pit']:,} of {count:,} episodes it felt a breeze, and walked into a pit.",
            "Check that the breeze reaches the features, and that training worlds have real pits.",
        )
    if (
        scorecard.reached_gold_count >= 10
        and scorecard.grabbed_gold_count <= scorecard.reached_gold_count / 10
    ):
        yield build_finding(
            "never-grabs",
            f"It stood on the gold in {scorecard.reached_gold_count:,} episodes, and grabbed it in "
            f"{scorecard.grabbed_gold_count}.",
            "Grabbing pays only much later, after climbing out. Think how training could show that "
            "sooner.",
        )
    if endings["looped"] >= count / 4:
        yield build_finding(
            "loops",
            f"In {endings['looped']:,} of {count:,} episodes it returned to an earlier state.",
            "A wasted move costs so little that the network cannot tell it from a useful one. "
            "Look at how the rewards are scaled and discounted.",
        )
    if not endings["gold"] and not endings["empty-handed"] and endings["forfeited"] < count:
        yield build_finding(
            "never-leaves",
            "It never climbed out of the cave.",
            "Check the order of the actions, and that training ever sees a climb at (0, 0).",
        )
    if endings["empty-handed"] == count:
        yield build_finding(
            "never-searches",
            "It always climbed out empty-handed. That is safe, and earns nothing.",
            "Early training teaches that moving kills. Let it reach the gold often enough.",
        )


def diagnose_claimed_score(evaluation: Evaluation, submission: Submission) -> Iterator[Finding]:
    claims = _CLAIM_PATTERN.findall(submission.notebook.saved_output)
    if evaluation.scorecard and claims:
        claimed, measured = float(claims[-1]), evaluation.scorecard.estimate
        if claimed - measured.mean > 100 + 2 * measured.margin:
            yield Finding(
                code="claimed-score-differs",
                message=f"The saved output has a mean of {claimed:g}; evaluation gave {measured}.",
                advice="Compare your environment with the rules: where hazards may be, and what "
                "the agent is allowed to see.",
            )
