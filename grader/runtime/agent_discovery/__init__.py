"""Find the agent that a notebook trained.

A probe passes `discover_agents` its candidate sources in order of preference. Those in
`namespace.py` search the notebook's variables; any function of the same type can be added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from grader.models.requests import DiscoveredAgent
from grader.runtime.networks import is_network

_MAX_ALTERNATIVES = 5


@dataclass(frozen=True, eq=False)
class AgentCandidate:
    # How reports refer to the agent, such as "model" or "trainer.network".
    name: str
    agent: Any


type Namespace = dict[str, Any]
# Returns the candidate to evaluate, followed by any that fit equally well.
type CandidateSource = Callable[[Namespace], list[AgentCandidate]]


def discover_agents(namespace: Namespace, *sources: CandidateSource) -> list[AgentCandidate]:
    """Return the candidates of the first source that has any.

    Args:
        namespace: The notebook's global variables.
        *sources: The sources to try, most specific first.

    Returns:
        The candidate to evaluate, followed by its alternatives. Empty if there is no agent.
    """
    for source in sources:
        if candidates := source(namespace):
            return candidates
    return []


def rank_latest_first(agents: dict[str, Any]) -> list[AgentCandidate]:
    """Prefer the agent that was defined last. The others follow in order of definition."""
    candidates = [AgentCandidate(name, agent) for name, agent in agents.items()]
    return [*candidates[-1:], *candidates[:-1]]


def select_best_agent(
    discovered: list[AgentCandidate],
    trained: list[AgentCandidate],
    compute_score: Callable[[Any], Any],
) -> tuple[Any, DiscoveredAgent]:
    """Select the best agent that was trained, unless the discovered one is as good.

    Args:
        discovered: The result of `discover_agents`.
        trained: The agents that were trained in this run, in order of training.
        compute_score: Scores an agent on public episodes; higher is better. It is called only if
            there are several agents.

    Returns:
        The agent to evaluate, or None, and its description for the evaluator.
    """
    default_agent = discovered[0].agent if discovered else None
    others = [candidate for candidate in reversed(trained) if candidate.agent is not default_agent]
    pool = [*discovered[:1], *others]
    if len(pool) > 1:
        best = max(pool, key=lambda candidate: compute_score(candidate.agent))
        trained_ids = {id(candidate.agent) for candidate in trained}
        if id(best.agent) in trained_ids:
            uncompared = [other for other in discovered[1:] if id(other.agent) not in trained_ids]
            description = describe_candidates([best, *uncompared])
            return best.agent, description.model_copy(update={"compared_count": len(pool)})
    candidates = discovered or pool
    return (candidates[0].agent if candidates else None), describe_candidates(candidates)


def describe_candidates(candidates: list[AgentCandidate]) -> DiscoveredAgent:
    """Summarize the result of `discover_agents` for the evaluator."""
    if not candidates:
        return DiscoveredAgent(name=None)
    best, *others = candidates
    names = [candidate.name for candidate in others[:_MAX_ALTERNATIVES]]
    return DiscoveredAgent(name=best.name, alternatives=names, is_network=is_network(best.agent))
