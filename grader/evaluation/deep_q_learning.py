"""The `deep-q-learning` criterion. Each assignment selects the checks that its handout requires."""

from grader.diagnostics.learning import build_never_explores_finding
from grader.evaluation.criteria import Check, CriterionEvaluator
from grader.models.assessment import Finding
from grader.models.requests import DqnComponentCounts
from grader.models.run_record import TrainingRecord
from grader.models.text import format_count

# An event that occurred in fewer intervals between updates was not part of training.
_MIN_OCCURRENCES = 4
_MIN_TRAINING_EPISODES = 5
_MIN_UPDATES_WITHOUT_EPISODES = 200


def create_dqn_evaluator(training: TrainingRecord, *checks: Check) -> CriterionEvaluator:
    """Combine `checks` into a criterion that earns nothing unless a network was trained."""
    return CriterionEvaluator(checks, prerequisite=check_network_trained(training))


def has_learned_from_episodes(training: TrainingRecord) -> bool:
    if training.has_constant_targets:
        return False
    # The recorder sees no episodes of an environment that the notebook defines itself.
    if training.episode_count <= 1 and training.updates >= _MIN_UPDATES_WITHOUT_EPISODES:
        return True
    return training.episodes_with_updates >= _MIN_TRAINING_EPISODES


def check_network_trained(training: TrainingRecord) -> Check:
    evidence = f"A network was trained, in {format_count(training.updates, 'update')}."
    if not training.updates:
        return Check(False, evidence, "No network was trained.")
    uses_episodes = training.episodes_with_updates > 0 or has_learned_from_episodes(training)
    failure = "No update was seen to use transitions from the notebook's episodes."
    return Check(uses_episodes and not training.has_constant_targets, evidence, failure)


def check_online_learning(training: TrainingRecord) -> Check:
    failure = f"It was seen to learn during fewer than {_MIN_TRAINING_EPISODES} episodes."
    return Check(has_learned_from_episodes(training), "It learned while it played.", failure)


def check_exploration(counts: DqnComponentCounts) -> Check:
    return Check(
        counts.random_actions >= _MIN_OCCURRENCES,
        "It explored with random actions.",
        "It was not seen to take random actions.",
        build_never_explores_finding("No random action was drawn during training."),
    )


def check_replay(training: TrainingRecord, counts: DqnComponentCounts) -> Check:
    trains_on_batches = training.batch_updates >= max(_MIN_OCCURRENCES, training.updates / 2)
    return Check(
        counts.replay_samples >= _MIN_OCCURRENCES or trains_on_batches,
        "It replayed batches of transitions.",
        "It was not seen to replay batches.",
        Finding(
            code="no-replay",
            message="Each update used a single transition, and none came from a replay buffer.",
            advice="Store past transitions, and learn from a random sample of them.",
        ),
    )


def check_target_network(counts: DqnComponentCounts) -> Check:
    return Check(
        counts.target_network_uses >= _MIN_OCCURRENCES,
        "It used a target network.",
        "It was not seen to use a target network.",
        Finding(
            code="no-target-network",
            message="Training queried only the network that it was updating.",
            advice="Value the next state with a copy that changes slowly.",
        ),
    )
