"""Findings about training and retries."""

from collections.abc import Iterator, Sequence

from grader.models.assessment import Attempt, Finding
from grader.models.learning_curve import is_still_improving
from grader.models.run_record import TrainingRecord, find_deductible_error


def diagnose_training_run(training: TrainingRecord, budget: int) -> Iterator[Finding]:
    if training.budget_stop_count:
        yield Finding(
            code="budget-reached",
            minor=True,
            message=f"Training was stopped at the budget of {budget:,} steps, and the agent was "
            "evaluated at that point. The stop itself costs no points.",
        )
    if training.fallbacks:
        yield Finding(
            code="plain-keras",
            minor=True,
            message="Some calls ran on plain Keras, which is far slower, because of: "
            f"{'; '.join(reason[:100] for reason in training.fallbacks)}.",
        )


def diagnose_attempts(
    attempts: Sequence[Attempt], best: Attempt, claims_success: bool
) -> Iterator[Finding]:
    """Request review of a failure that a larger budget or the student's seed might have avoided."""
    if any(attempt.assessment.succeeded for attempt in attempts):
        return
    if best.training.budget_stop_count and is_still_improving(best.training.curve):
        yield Finding(
            code="still-improving",
            message="Every attempt fell short, but the agent was still improving when training "
            "was stopped at the budget.",
            needs_review=True,
        )
    # A notebook that announces a success while it falls short here has reproduced its claim.
    is_reproduced = any(attempt.prints_success for attempt in attempts)
    if claims_success and not is_reproduced and not find_deductible_error(best.errors):
        yield Finding(
            code="success-not-reproduced",
            message="The saved output shows a success that no attempt reproduced.",
            needs_review=True,
        )
