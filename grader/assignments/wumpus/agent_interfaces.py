"""Recognize the interfaces of Wumpus agents, and adapt them to one. Runs in the sandbox."""

import copy
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from grader.assignments.wumpus.protocol import AgentInterface
from grader.runtime import networks
from grader.runtime.agent_discovery import AgentCandidate, CandidateSource, rank_latest_first
from grader.runtime.agent_discovery.namespace import match_objects, match_variable
from grader.runtime.patching import patch_method
from grader.runtime.student_code import register_class_hook

_ACTION_METHOD = re.compile(r"act|(next|select|choose|get|take|pick)_?action|decide|step", re.I)
_NON_PERCEPT_PARAMETER = re.compile(r"state|obs|feature|belief|action|^[sx]$", re.IGNORECASE)
_RESET_METHODS = ("reset", "new_episode", "start_episode", "new_game")


@dataclass(frozen=True)
class Player:
    """An agent, adapted to the documented interface."""

    interface: AgentInterface
    reset: Callable[[], object]
    act: Callable[[Any], Any]


def _get_sole_parameter(method: Any) -> str | None:
    """Return the name of the one required parameter, "" if there is none, and otherwise None."""
    try:
        parameters = inspect.signature(method).parameters.values()
    except TypeError, ValueError:
        return None
    required = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    if len(required) > 1:
        return None
    return required[0].name if required else ""


def _find_action_method(agent: Any) -> str | None:
    """Return the name of the method that takes a percept and returns an action."""
    for name in filter(_ACTION_METHOD.fullmatch, dir(type(agent))):
        if parameter := _get_sole_parameter(getattr(agent, name)):
            may_be_percept = name != "step" and not _NON_PERCEPT_PARAMETER.search(parameter)
            if may_be_percept or "percept" in parameter.lower():
                return name
    return None


def follows_contract(agent: Any) -> bool:
    has_methods = all(callable(getattr(agent, name, None)) for name in ("reset", "act"))
    return has_methods and not isinstance(agent, type)


def _is_percept_agent(value: Any) -> bool:
    return hasattr(value, "__dict__") and bool(_find_action_method(value))


def _get_network_ids(agent: Any) -> tuple[int, ...]:
    return tuple(id(v) for v in getattr(agent, "__dict__", {}).values() if networks.is_network(v))


def identify_agent(agent: Any) -> tuple[type, tuple[int, ...]]:
    """Instances of one class that hold the same networks count as one agent."""
    return type(agent), _get_network_ids(agent)


def _copy_agent(agent: Any) -> Any:
    """Copy an agent's memory, and share its networks and optimizers."""
    shared = {id(v): v for v in vars(agent).values() if networks.is_framework_object(v)}
    return copy.deepcopy(agent, shared)


class InitialAgentSnapshots:
    """Copies agents as they are constructed, for those that have no reset method."""

    def __init__(self) -> None:
        self._snapshots: dict[tuple[type, tuple[int, ...]], Any] = {}
        register_class_hook(self._instrument_class)

    def _instrument_class(self, cls: Any) -> None:
        if cls.__init__ is object.__init__ or not any(map(_ACTION_METHOD.fullmatch, dir(cls))):
            return

        @patch_method(cls, "__init__")
        def take_snapshot(original: Any, agent: Any, /, *args: Any, **kwargs: Any) -> None:
            original(agent, *args, **kwargs)
            if type(agent) is cls and (key := identify_agent(agent)) not in self._snapshots:
                self._snapshots[key] = None
                with suppress(Exception):
                    if _find_action_method(agent):
                        self._snapshots[key] = _copy_agent(agent)

    def get_snapshot(self, agent: Any) -> Any:
        if type(agent).__init__ is object.__init__:
            return type(agent)()
        return self._snapshots.get(identify_agent(agent))

    def match_network_agents(self, _namespace: dict[str, Any]) -> list[AgentCandidate]:
        """Match the latest snapshot of each class that holds a network, under the class's name."""
        items = self._snapshots.items()
        agents = {cls.__name__: agent for (cls, ids), agent in items if ids and agent is not None}
        return rank_latest_first(agents)


def list_agent_sources(name: str, snapshots: InitialAgentSnapshots) -> list[CandidateSource]:
    return [
        match_variable(name, lambda v: follows_contract(v) or bool(_find_action_method(v))),
        match_objects(lambda value: _is_percept_agent(value) and bool(_get_network_ids(value))),
        snapshots.match_network_agents,
        match_objects(_is_percept_agent),
    ]


def create_contract_player(agent: Any) -> Player:
    parameter = _get_sole_parameter(agent.act) or ""
    takes_percept = "percept" in parameter or not _NON_PERCEPT_PARAMETER.search(parameter)
    return Player("contract" if takes_percept else "percepts", agent.reset, agent.act)


def create_percept_player(agent: Any, snapshots: InitialAgentSnapshots) -> Player | None:
    """Return None if there is no way to reset `agent` between episodes."""
    action_method, agent_class = _find_action_method(agent) or "", type(agent)
    resets = [n for n in _RESET_METHODS if _get_sole_parameter(getattr(agent, n, None)) == ""]
    snapshot = None if resets else snapshots.get_snapshot(agent)
    if not resets and snapshot is None:
        return None

    def reset() -> None:
        nonlocal agent
        if resets:
            getattr(agent, resets[0])()
        else:
            agent = _copy_agent(snapshot)
        if isinstance(getattr(agent, "epsilon", None), int | float):
            agent.epsilon = 0.0

    def act(percept: Any) -> Any:
        nonlocal agent
        result = getattr(agent, action_method)(percept)
        # An agent in a functional style returns its successor beside the action.
        if isinstance(result, tuple) and len(result) == 2:
            for successor, action in (result, result[::-1]):
                if type(successor) is agent_class:
                    agent = successor
                    return action
        return result

    return Player("percepts", reset, act)


def create_network_player(network: Any, cave: Any) -> Player:
    """Adapt a bare network that was trained on the provided features and action order."""
    belief: Any = None
    last_action = None

    def reset() -> None:
        nonlocal belief, last_action
        belief, last_action = cave.Belief(), None

    def act(percept: Any) -> Any:
        nonlocal last_action
        belief.update(percept, last_action)
        q_values = networks.compute_outputs(network, belief.features()[None])
        last_action = cave.Action(int(q_values.argmax()))
        return last_action

    return Player("network", reset, act)
