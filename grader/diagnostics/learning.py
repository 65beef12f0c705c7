"""Findings that assignments share, about which agent was evaluated and whether it learned."""

from collections.abc import Iterator

from grader.diagnostics.symptoms import build_symptom_finding
from grader.models.assessment import Finding
from grader.models.requests import DiscoveredAgent

DIVERGED = build_symptom_finding(
    "diverged", "Some of the network's Q-values became huge, infinite or not numbers (NaN)."
)


def build_staff_review_finding(code: str, message: str) -> Finding:
    """Build a finding that holds the grade for review and is hidden from the student."""
    return Finding(code=code, message=message, needs_review=True, staff_only=True)


NOT_FROM_WEIGHTS = build_staff_review_finding(
    "answers-not-from-weights",
    "The Q-values that the agent returns differ from those computed from its weights.",
)
NOT_LEARNED_FROM_PLAY = build_staff_review_finding(
    "not-learned-from-play",
    "The agent succeeds, but it was not seen to be a network that learned from episodes played "
    "during this run.",
)


def build_shortcut_finding(evidence: str) -> Finding:
    """Report `evidence` that the agent succeeds without having learned from rewards."""
    return build_staff_review_finding("not-learned-from-rewards", evidence)


def build_never_trains_finding(message: str, advice: str, *, needs_review: bool = False) -> Finding:
    return Finding(code="never-trains", message=message, advice=advice, needs_review=needs_review)


def build_never_explores_finding(message: str) -> Finding:
    return build_symptom_finding("never-explores", message)


def build_unreadable_agent_finding(message: str, *, needs_review: bool = True) -> Finding:
    return Finding(code="unreadable-agent", message=message, needs_review=needs_review)


def locate_finding(finding: Finding, location: tuple[int | None, int | None] | None) -> Finding:
    """Return a copy of `finding` that points at `location`, a (cell, line) pair, if known."""
    cell, line = location or (None, None)
    return finding.model_copy(update={"cell": cell, "line": line})


def diagnose_agent_discovery(discovered: DiscoveredAgent, expected_name: str) -> Iterator[Finding]:
    """Report an agent that is missing, ambiguous, one of several or under another name.

    Args:
        discovered: The probe's response to `FindAgent`.
        expected_name: The variable that the rubric tells students to use.

    Yields:
        At most one finding.
    """
    advice = f"Keep what you trained in a variable named `{expected_name}`."
    if discovered.name is None:
        message = f"The notebook left no `{expected_name}` to evaluate."
        yield Finding(code="no-agent", message=message, advice=advice)
    elif discovered.alternatives:
        names = ", ".join(f"`{name[:100]}`" for name in discovered.alternatives)
        message = f"`{discovered.name}` was evaluated, but the agent could also be: {names}."
        yield Finding(code="several-agents", message=message, advice=advice, needs_review=True)
    elif isinstance(discovered, DiscoveredAgent) and discovered.compared_count:
        yield Finding(
            code="best-agent-selected",
            message=f"The notebook has {discovered.compared_count} agents. The best on the "
            f"assignment's public episodes was evaluated: {discovered.name}.",
            minor=True,
        )
    elif discovered.name != expected_name:
        yield Finding(
            code="other-agent-name",
            message=f"There is no `{expected_name}`, so the one object that fits was used: "
            f"{discovered.name}.",
            minor=True,
        )
