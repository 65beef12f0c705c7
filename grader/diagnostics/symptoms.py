"""The findings about faults that any learner can have, with the advice for each code."""

from collections.abc import Iterator

from grader.models.assessment import Assessment, Finding
from grader.models.run_record import TrainingRecord

_ADVICE = {
    "never-explores": "Check the test that chooses between exploring and exploiting, and epsilon.",
    "always-explores": "Check which way the comparison with epsilon points, and that epsilon "
    "decays.",
    "epsilon-not-decayed": "Start epsilon high, lower it after each episode, and store the result.",
    "state-not-advanced": "Make the next state the current one at the end of each step.",
    "diverged": "Look for a learning rate, a discount or training targets that are too large.",
    "target-never-synced": "Copy the trained weights to the target network at regular intervals.",
    "stopped-early": "Train for more episodes, and check the condition that ends training.",
    "wrong-update": "Compare each term of the update with the rule that you are implementing.",
    "bootstraps-past-terminal": "When an episode terminates, the target is the reward alone.",
    "gradients-not-zeroed": "Call `optimizer.zero_grad()` before each `backward()`.",
    "bounded-q-values": "Give the last layer no activation: a Q-value can be any number.",
    "loss-broadcasts": "Give predictions and targets the same shape, as `squeeze` does.",
    "performance-collapsed": "Lower the learning rate, or keep the best agent that you have seen.",
}


def build_symptom_finding(code: str, evidence: str, hint: str = "") -> Finding:
    """Build the finding for `code`. `hint` adds advice that is particular to an assignment."""
    return Finding(code=code, message=evidence, advice=f"{_ADVICE[code]} {hint}".strip())


def diagnose_symptoms(training: TrainingRecord, assessment: Assessment) -> Iterator[Finding]:
    """Yield one finding for each code that the assignment has not reported itself."""
    reported = {finding.code for finding in assessment.findings}
    if assessment.succeeded:
        # Training that reached the target was long enough.
        reported.add("stopped-early")
    for symptom in training.symptoms:
        if symptom.code in _ADVICE and symptom.code not in reported:
            reported.add(symptom.code)
            yield build_symptom_finding(symptom.code, symptom.evidence).model_copy(
                update={"cell": symptom.cell, "line": symptom.line, "minor": assessment.succeeded}
            )
