"""The grid-world assignment: its criteria and findings."""

import re
from collections.abc import Iterator
from functools import partial

import numpy as np

from grader.assignments.base import Assignment
from grader.assignments.grid_world.evaluator import AgentResults, Evaluation, evaluate_agent
from grader.assignments.grid_world.figures import build_value_table, draw_policy
from grader.assignments.grid_world.settings import Settings
from grader.diagnostics import learning
from grader.diagnostics.symptoms import build_symptom_finding
from grader.evaluation.criteria import Check, CriterionEvaluator
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import Assessment, Finding, Measurement
from grader.models.notebook import Notebook
from grader.submissions.submission import Submission

# Fewer steps than a few episodes have is a demonstration, not training.
_MIN_TRAINING_STEPS = 50
_NEVER_TRAINS = learning.build_never_trains_finding(
    "The Q-table was not learned by playing episodes.",
    "At each step, choose an action, take it, and call `update`.",
)
_EPSILON_NOT_DECAYED = build_symptom_finding(
    "epsilon-not-decayed", "The epsilon that the policy reads stayed high, or at 0, in training."
)


class GridWorldAssignment(Assignment[Settings, Evaluation]):
    settings_type = Settings
    measured_criteria = ("update", "policy", "training")
    probe = "grader.assignments.grid_world.probe"
    topic_pattern = "q_table|GridEnvironment|QLearningAgent"
    work_pattern = r"q_table\s*\["
    probe_setting_keys = ("size", "agent_name")

    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        return runner(submission.notebook, partial(evaluate_agent, size=self.settings.size))

    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        if run.evaluation is None:
            return self.build_empty_assessment({}, [])
        discovered, results = run.evaluation.discovered, run.evaluation.results
        findings = list(learning.diagnose_agent_discovery(discovered, self.settings.agent_name))
        if reason := run.evaluation.unreadable_reason:
            message = f"`{discovered.name}` could not be examined: {reason}."
            findings.append(learning.build_unreadable_agent_finding(message))
        if results is None:
            return self.build_empty_assessment({}, findings)

        trained, goal_reached = _check_trained(results), self._check_goal_reached(results)
        checks = [trained, self._check_epsilon_decay(results), goal_reached]
        training = CriterionEvaluator(checks, prerequisite=trained)
        is_correct, evidence = results.update.is_correct, results.update.evidence
        measurements = {
            "update": Measurement(fraction=is_correct, evidence=evidence, basis="verified"),
            "policy": CriterionEvaluator(results.policy_checks, basis="verified").measure(),
            "training": training.measure(),
        }
        findings += [*_diagnose_methods(results, submission.notebook), *training.diagnose()]
        return Assessment(
            measurements=measurements,
            succeeded=all(measurement.fraction == 1 for measurement in measurements.values()),
            # Only the trained table depends on the seed.
            is_seed_independent=goal_reached.passed,
            trained=trained.passed,
            summary=f"The greedy agent scored {results.score}.",
            metrics={"episodes": 1, "mean_score": results.score, "total_score": results.score},
            findings=findings,
            tables=[build_value_table(results.description.q_table)],
            figures=[draw_policy(results.description.q_table, results.path)],
        )

    def _check_epsilon_decay(self, results: AgentResults) -> Check:
        epsilons = results.epsilons or [0]
        peak, final = max(epsilons), epsilons[-1]
        change = f"went from {peak:.2f} to {final:.2f}"
        passed = peak > 0 and final <= self.settings.epsilon_falls_to * peak
        failure = f"Epsilon did not clearly decay: it {change}."
        return Check(passed, f"Epsilon {change}.", failure, _EPSILON_NOT_DECAYED)

    def _check_goal_reached(self, results: AgentResults) -> Check:
        size = self.settings.size
        outcome = f"the goal, and scored {results.score} of {2 * size}."
        return Check(
            results.path[-1] == (size, size),
            f"In the grader's grid it reached {outcome}",
            f"In the grader's grid it did not reach {outcome}",
        )


def _check_trained(results: AgentResults) -> Check:
    description = results.description
    step_count = max(description.update_call_count, description.policy_call_count)
    passed = bool(np.any(description.q_table)) and step_count >= _MIN_TRAINING_STEPS
    return Check(passed, "The agent was trained.", "The agent was not trained.", _NEVER_TRAINS)


def _diagnose_methods(results: AgentResults, notebook: Notebook) -> Iterator[Finding]:
    if not results.update.is_correct:
        finding = build_symptom_finding(
            "wrong-update",
            f"`update` does not follow the Q-learning rule. {results.update.hint}".strip(),
            "Work through the example under Criteria by hand. "
            "Reaching the goal does not show that the update is right.",
        )
        yield learning.locate_finding(
            finding, notebook.find_last_match(re.compile(r"def update\b"))
        )
    if not all(check.passed for check in results.policy_checks):
        finding = Finding(
            code="wrong-policy",
            message="`policy` is not epsilon-greedy; Criteria shows what it did at each epsilon.",
            advice="Check which way the comparison points, and that any action can be drawn.",
        )
        yield learning.locate_finding(
            finding, notebook.find_last_match(re.compile(r"def policy\b"))
        )


ASSIGNMENT = GridWorldAssignment
