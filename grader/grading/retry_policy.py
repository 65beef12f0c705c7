"""Decide whether to run another attempt."""

from collections.abc import Sequence

from grader.grading.config import GradingConfig
from grader.models.assessment import Attempt
from grader.models.run_record import find_deductible_error

# These recur with any seed.
_DETERMINISTIC_ERRORS = {
    "NameError",
    "SyntaxError",
    "IndentationError",
    "TypeError",
    "AttributeError",
}


def should_retry(config: GradingConfig, attempts: Sequence[Attempt]) -> bool:
    """Return whether attempts remain, and another seed could improve the score."""
    latest = attempts[-1]
    if len(attempts) >= config.rubric.training.attempts or not latest.assessment.trained:
        return False
    if latest.assessment.is_seed_independent or any(e.cause == "limit" for e in latest.errors):
        return False
    success_count = sum(attempt.assessment.succeeded for attempt in attempts)
    error = find_deductible_error(latest.errors)
    if error and error.name not in _DETERMINISTIC_ERRORS and error.cause != "import":
        # The error may depend on the seed, so a single success does not end the retries.
        return success_count <= 1
    return success_count == 0
