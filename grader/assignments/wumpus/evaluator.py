"""Run a student's agent, first in a few public worlds and then in the hidden ones."""

from contextlib import suppress
from dataclasses import dataclass, field, replace

from grader.assignments.wumpus import episodes, protocol
from grader.assignments.wumpus.provided.cave import Action, Percept, World
from grader.assignments.wumpus.settings import Settings
from grader.evaluation.agent_selection import AgentSelection, EpisodeRunner, select_agent
from grader.evaluation.remote_agent import NoActionError, RemoteAgent
from grader.evaluation.rollouts import EpisodeResult
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.requests import CountDqnComponents, DqnComponentCounts

PUBLIC_SEED, PUBLIC_EPISODES = 3547, 30


@dataclass(frozen=True)
class Evaluation:
    discovered: protocol.DiscoveredPlayer
    dqn_counts: DqnComponentCounts = field(default_factory=DqnComponentCounts)
    # Why an agent that may well be correct could not be run.
    unreadable_reason: str | None = None
    has_adapter: bool = False
    public: list[episodes.Episode] = field(default_factory=list)
    usage: protocol.NetworkUsage = field(default_factory=protocol.NetworkUsage)
    scorecard: episodes.Scorecard | None = None
    environment: protocol.EnvironmentReport = field(default_factory=protocol.EnvironmentReport)
    # Set only if the agent is one of the notebook's episode loops.
    selection: AgentSelection | None = None

    @property
    def needs_training(self) -> bool:
        return self.usage.query_rate > 0 and not self.usage.uses_saved_weights


class _UnknownActionOrderError(Exception):
    """The agent returned a number, and the probe could not map it to an action."""


def _create_remote_agent(client: RpcClient, timeout_seconds: float) -> episodes.Agent:
    agent = RemoteAgent(client, timeout_seconds)

    def choose_action(percept: Percept) -> Action:
        name = str(agent.choose_action(vars(percept), percept.time_step == 0)).upper()
        if not name:
            raise _UnknownActionOrderError
        if name not in Action.__members__:
            raise NoActionError("its answer was not an action")
        return Action[name]

    return choose_action


def evaluate_agent(
    client: RpcClient,
    settings: Settings,
    worlds: list[World],
    *,
    adapter: str | None,
    only_if_saved: bool = False,
) -> Evaluation:
    """With `only_if_saved`, stop before the hidden worlds if the agent still has to be trained."""
    counts, no_player = client.call(CountDqnComponents()), protocol.DiscoveredPlayer(name=None)
    if adapter:
        try:
            client.call(protocol.RunAdapter(adapter))
        except RpcError as error:
            return Evaluation(no_player, counts, f"The adapter failed with {error}")
    try:
        environment = client.call(protocol.InspectEnvironment())
    except RpcError as error:
        environment = protocol.EnvironmentReport(problem=str(error)[:300])
    discovered = client.call(protocol.FindPlayer())
    evaluation = Evaluation(discovered, counts, has_adapter=bool(adapter), environment=environment)
    # Public worlds go first: no text from the agent is kept once it has seen a hidden one.
    if discovered.name is not None:
        evaluation = _run_public_episodes(client, settings, evaluation)
    if _needs_episode_loop(evaluation):
        evaluation = _select_episode_loop(client, settings, evaluation)
    if evaluation.unreadable_reason or not evaluation.public:
        return evaluation
    if only_if_saved and evaluation.needs_training:
        return evaluation
    agent, usage = _create_remote_agent(client, settings.answer_seconds), evaluation.usage
    try:
        hidden = episodes.run_episodes(agent, worlds, settings)
    except _UnknownActionOrderError:
        return _reject_unknown_order(evaluation)
    with suppress(RpcError):
        # Only which side of each threshold these rates fall on reaches a report.
        final_usage = client.call(protocol.GetNetworkUsage())
        rates = final_usage.model_dump(include={"query_rate", "agreement_rate"})
        usage = usage.model_copy(update=rates)
    return replace(evaluation, scorecard=episodes.summarize_episodes(hidden, settings), usage=usage)


def _reject_unknown_order(evaluation: Evaluation) -> Evaluation:
    reason = (
        f"`{evaluation.discovered.name}` returns bare numbers, and the notebook has no single enum "
        "that numbers the six actions from 0"
    )
    return replace(evaluation, unreadable_reason=reason)


def _run_public_episodes(
    client: RpcClient, settings: Settings, evaluation: Evaluation
) -> Evaluation:
    agent, discovered = _create_remote_agent(client, settings.answer_seconds), evaluation.discovered
    worlds = episodes.sample_worlds(settings, PUBLIC_SEED, PUBLIC_EPISODES)
    try:
        public = episodes.run_episodes(agent, worlds, settings)
    except _UnknownActionOrderError:
        return _reject_unknown_order(evaluation)
    follows_contract = discovered.interface == "contract" and not evaluation.has_adapter
    if not follows_contract and not any(episode.actions for episode in public):
        reason = f"Given a percept, `{discovered.name}` failed with {public[0].forfeit_reason}"
        return replace(evaluation, unreadable_reason=reason)
    return replace(evaluation, public=public, usage=client.call(protocol.GetNetworkUsage()))


def _needs_episode_loop(evaluation: Evaluation) -> bool:
    """An adapter takes precedence, and so does an agent that plays, unless it is a baseline."""
    discovered = evaluation.discovered
    if evaluation.has_adapter or not evaluation.environment.step_method:
        return False
    is_baseline = bool(discovered.network_names) and not evaluation.usage.query_rate
    has_played = any(episode.actions for episode in evaluation.public)
    return not has_played or (is_baseline and discovered.interface != "contract")


def _select_episode_loop(
    client: RpcClient, settings: Settings, evaluation: Evaluation
) -> Evaluation:
    def create_runner() -> EpisodeRunner:
        agent = _create_remote_agent(client, settings.answer_seconds)

        def run_episode(seed: int) -> EpisodeResult:
            worlds = episodes.sample_worlds(settings, PUBLIC_SEED + seed, 1)
            (episode,) = episodes.run_episodes(agent, worlds, settings)
            return EpisodeResult(episode.score, len(episode.actions), [], episode.forfeit_reason)

        return run_episode

    try:
        selection = select_agent(client, create_runner)
    except RpcError as error:
        selection = AgentSelection(problems=[f"The search for episode loops failed with {error}"])
    if selection.selected is None:
        if not selection.problems and (evaluation.public or evaluation.unreadable_reason):
            return evaluation
        default = f"No episode loop that calls `{evaluation.environment.step_method}` has an agent"
        return replace(evaluation, unreadable_reason=next(iter(selection.problems), default))
    update = {"name": selection.selected.name[:200], "alternatives": [], "interface": "loop"}
    evaluation = replace(
        evaluation,
        discovered=evaluation.discovered.model_copy(update=update),
        selection=selection,
        unreadable_reason=None,
    )
    return _run_public_episodes(client, settings, evaluation)
