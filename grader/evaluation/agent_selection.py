"""Choose which of a notebook's agents to evaluate, on public validation episodes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from grader.evaluation.rollouts import EpisodeResult
from grader.evaluation.statistics import MeanEstimate
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.assessment import Finding
from grader.models.requests import AgentDescription, CountAgents, PrepareAgent, SelectAgent

_MAX_CANDIDATES = 40
# Each candidate plays the minimum number of episodes, and then more until it reaches a maximum.
_MIN_EPISODES, _MAX_EPISODES, _MAX_STEPS = 3, 100, 2500

# Plays the probe's current agent on a seed.
type EpisodeRunner = Callable[[int], EpisodeResult]


@dataclass(frozen=True)
class AgentSelection:
    # None if no candidate returned an action.
    selected: AgentDescription | None = None
    compared_count: int = 0
    # Reasons why a low score might be due to the discovery, and not to the student's agent.
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Candidate:
    index: int
    description: AgentDescription
    episodes: list[EpisodeResult]

    @property
    def forfeit_reason(self) -> str:
        return next((e.forfeit_reason for e in self.episodes if e.forfeit_reason), "")

    @property
    def is_trusted(self) -> bool:
        return self.description.is_validated and not self.forfeit_reason

    @property
    def estimate(self) -> MeanEstimate:
        return MeanEstimate.from_samples([episode.score for episode in self.episodes])


def select_agent(client: RpcClient, create_runner: Callable[[], EpisodeRunner]) -> AgentSelection:
    """Make the probe serve the best of the notebook's agents.

    A declared agent that plays excludes every candidate that does not use it. Among the rest the
    highest mean wins, but a policy that was not validated only if it is clearly better.

    Args:
        client: The connection to a `GymAgentProbe`.
        create_runner: Called once for each candidate.

    Returns:
        The selection. No hidden episode has been played, so its texts may be shown.
    """
    candidates: list[_Candidate] = []
    problems: list[str] = []
    count = min(client.call(CountAgents()), _MAX_CANDIDATES)
    for index in range(count):
        try:
            description = client.call(PrepareAgent(index))
        except RpcError as error:
            problems.append(f"An episode loop could not be run on its own: {error}")
            continue
        if not any(_excludes(candidate, description) for candidate in candidates):
            client.call(SelectAgent(index))
            episodes = run_public_episodes(create_runner(), _MAX_STEPS if count > 1 else 0)
            candidates.append(_Candidate(index, description, episodes))
    playing = [c for c in candidates if any(episode.steps for episode in c.episodes)]
    if not playing:
        problems += [_describe_problem(candidate) for candidate in candidates]
        return AgentSelection(problems=problems)
    best = _find_best(playing)
    client.call(SelectAgent(best.index))
    problems += map(_describe_problem, _find_unresolved(best, candidates))
    return AgentSelection(best.description, len(playing), problems)


def _excludes(candidate: _Candidate, other: AgentDescription) -> bool:
    description = candidate.description
    if description.kind == "declared":
        return candidate.is_trusted and not other.uses_declared_agent
    if other.kind == "guess":
        return candidate.is_trusted and not set(description.state_ids).isdisjoint(other.state_ids)
    is_same_code = other.location and other.location == description.location
    return bool(is_same_code and candidate.is_trusted and other.state_ids == description.state_ids)


def run_public_episodes(run_episode: EpisodeRunner, max_steps: int) -> list[EpisodeResult]:
    """Play seeds from 0 upward, until about `max_steps` steps have been taken."""
    episodes = [run_episode(seed) for seed in range(_MIN_EPISODES)]
    while len(episodes) < _MAX_EPISODES and sum(episode.steps for episode in episodes) < max_steps:
        if any(episode.forfeit_reason for episode in episodes):
            break
        episodes.append(run_episode(len(episodes)))
    return episodes


def _find_best(candidates: list[_Candidate]) -> _Candidate:
    def rank(candidate: _Candidate) -> tuple[bool, float]:
        # Where steps cost points, a forfeit would otherwise look like a good score.
        return not candidate.forfeit_reason, candidate.estimate.mean

    best = max(candidates, key=rank)
    if trusted := max((c for c in candidates if c.is_trusted), key=rank, default=None):
        lead = best.estimate.mean - trusted.estimate.mean
        if lead <= max(best.estimate.margin, trusted.estimate.margin):
            return trusted
    return best


def _find_unresolved(best: _Candidate, candidates: list[_Candidate]) -> Iterator[_Candidate]:
    """Yield the candidates that may be the student's agent, and were not reliably evaluated."""
    if not best.is_trusted:
        yield best
    covered_ids = {
        state_id
        for candidate in candidates
        if candidate.is_trusted and candidate.description.kind == "loop"
        for state_id in candidate.description.state_ids
    }
    for candidate in candidates:
        description = candidate.description
        is_plausible = description.kind == "loop" or not best.description.state_ids
        is_other_agent = description.state_ids and covered_ids.isdisjoint(description.state_ids)
        if candidate is not best and not candidate.is_trusted and is_plausible and is_other_agent:
            yield candidate


def _describe_problem(candidate: _Candidate) -> str:
    name = candidate.description.name
    if candidate.forfeit_reason:
        return f"Calling {name} failed: {candidate.forfeit_reason}"
    problem = candidate.description.problem or "no episode loop shows how it is meant to be used"
    return f"The policy of {name} could not be validated: {problem}."


def diagnose_selection(selection: AgentSelection, *, has_succeeded: bool) -> Iterator[Finding]:
    """Say which code was evaluated. A low score that may not be the student's needs review."""
    if selection.problems and not has_succeeded:
        message = " ".join(dict.fromkeys(selection.problems[:3]))
        yield Finding(code="policy-not-validated", message=message, needs_review=True)
    selected = selection.selected
    if selected and (selected.kind != "declared" or selection.compared_count > 1):
        message = f"The evaluated agent is {selected.name}, with exploration and learning off."
        if (count := selection.compared_count) > 1:
            message += f" It was selected from {count} candidates on public episodes."
        location = selected.location
        yield Finding(
            code="evaluated-code",
            message=message,
            snippet=location.source if location else "",
            cell=location.cell if location else None,
            line=location.first_line if location and location.cell else None,
            minor=True,
        )
