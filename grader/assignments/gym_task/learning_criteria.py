"""Measure `experience-replay`, `target-network` and `exploration`."""

import re

from grader.assignments.gym_task.protocol import LearningEvidence
from grader.evaluation import deep_q_learning as dqn
from grader.evaluation.criteria import CriterionEvaluator
from grader.models.assessment import Measurement
from grader.models.run_record import TrainingRecord

LEARNING_CRITERIA = ("experience-replay", "target-network", "exploration")
# Sources of exploration that the probe cannot observe: other generators, and noise.
_UNTRACKED_DRAW_PATTERN = re.compile(
    r"RandomState|SystemRandom|np_random|secrets\.|scipy\.stats|tensorflow_probability|gumbel"
    r"|random\.(categorical|multinomial|binomial|beta|normal|gauss)|randn|int\(.*rand\w*\(\)"
)


def measure_learning_criteria(
    training: TrainingRecord, evidence: LearningEvidence, code: str, *, is_discrete: bool
) -> dict[str, Measurement]:
    """Omit each criterion whose failure may be a limit of the probe, so that staff mark it.

    Args:
        training: The record of the notebook's run.
        evidence: What the probe observed.
        code: The submission's source.
        is_discrete: Whether the action space is discrete. No other random action is tracked.
    """
    counts = evidence.counts
    evaluators: dict[str, CriterionEvaluator] = {}
    # An agent that queries no network may still be a table that was computed from one.
    if evidence.uses_network or not training.updates:
        evaluators = {
            "experience-replay": dqn.create_dqn_evaluator(
                training, dqn.check_replay(training, counts)
            ),
            "target-network": dqn.create_dqn_evaluator(training, dqn.check_target_network(counts)),
        }
    exploration = dqn.check_exploration(counts)
    if exploration.passed or (is_discrete and not _UNTRACKED_DRAW_PATTERN.search(code)):
        evaluators["exploration"] = (
            dqn.create_dqn_evaluator(training, exploration)
            if evidence.uses_network and training.updates
            else CriterionEvaluator([exploration])
        )
    return {name: evaluator.measure() for name, evaluator in evaluators.items()}
