"""Candidate sources that search a notebook's variables."""

import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from numpy.typing import NDArray

from grader.runtime.agent_discovery import (
    AgentCandidate,
    CandidateSource,
    Namespace,
    rank_latest_first,
)
from grader.runtime.networks import compute_outputs, get_weights, is_network, was_trained
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.student_code import is_student_file

type Predicate = Callable[[Any], bool]


def iterate_named_objects(namespace: Namespace) -> Iterator[tuple[str, Any]]:
    """Yield the notebook's variables, then the attributes of its own objects, each object once."""
    variables = [(name, value) for name, value in namespace.items() if not name.startswith("_")]
    attributes = [
        (f"{name}.{attribute_name}", attribute)
        for name, value in variables
        if type(value).__module__ == "__main__" and not is_network(value)
        for attribute_name, attribute in getattr(value, "__dict__", {}).items()
    ]
    seen_ids = set()
    for name, value in (*variables, *attributes):
        if id(value) not in seen_ids:
            seen_ids.add(id(value))
            yield name, value


def find_networks(namespace: Namespace, predicate: Predicate = lambda _: True) -> dict[str, Any]:
    objects = iterate_named_objects(namespace)
    return {name: value for name, value in objects if is_network(value) and predicate(value)}


def name_trained_agents(namespace: Namespace, agents: Iterable[Any]) -> list[AgentCandidate]:
    """Name each agent by its variable or, if it has none, by its index in the order of training."""
    names = {id(value): name for name, value in iterate_named_objects(namespace)}
    return [
        AgentCandidate(names.get(id(agent), f"trained agent {number}"), agent)
        for number, agent in enumerate(agents, start=1)
    ]


class TrainedNetworkRegistry:
    """Keeps each trained network alive, even if its variable is rebound or goes out of scope."""

    def __init__(self) -> None:
        # By the id of the weight that identifies it to the recorder. None if it was not found.
        self._networks: dict[int, Any] = {}

    def register_network(self, weight: Any, model: Any) -> None:
        """Handle `TrainingRecorder.on_network_switch`."""
        if id(weight) not in self._networks:
            self._networks[id(weight)] = _find_weight_owner(weight) if model is None else model

    def list_candidates(self, namespace: Namespace, predicate: Predicate) -> list[AgentCandidate]:
        """Return the trained networks that satisfy `predicate`, in order of training."""
        variables = find_networks(namespace).values()
        owners = {id(weight): network for network in variables for weight in get_weights(network)}
        found = (owners.get(key) if n is None else n for key, n in self._networks.items())
        distinct = {id(network): network for network in found if network is not None}
        return name_trained_agents(namespace, filter(predicate, distinct.values()))


def _find_weight_owner(weight: Any) -> Any:
    """Search the student's stack frames for the largest network that contains `weight`."""
    owners = [
        network
        for frame, _ in traceback.walk_stack(sys._getframe().f_back)
        if is_student_file(frame.f_code.co_filename)
        for network in find_networks(dict(frame.f_locals)).values()
        if any(weight is other for other in get_weights(network))
    ]
    return max(owners, key=lambda network: len(get_weights(network)), default=None)


def has_output_size(network: Any, inputs: NDArray[Any], size: int) -> bool:
    """Return whether `network` accepts `inputs` and returns `size` values."""
    try:
        return compute_outputs(network, inputs).size == size
    except Exception:
        return False


def match_variable(name: str, predicate: Predicate = lambda _: True) -> CandidateSource:
    """Match the variable `name`, if it is set and satisfies `predicate`."""

    def find_candidates(namespace: Namespace) -> list[AgentCandidate]:
        value = namespace.get(name)
        return [AgentCandidate(name, value)] if value is not None and predicate(value) else []

    return find_candidates


def match_objects(predicate: Predicate) -> CandidateSource:
    """Match every object, other than a class, that satisfies `predicate`."""

    def find_candidates(namespace: Namespace) -> list[AgentCandidate]:
        objects = iterate_named_objects(namespace)
        matches = {name: v for name, v in objects if not isinstance(v, type) and predicate(v)}
        return rank_latest_first(matches)

    return find_candidates


def match_networks(
    recorder: TrainingRecorder, name: str, predicate: Predicate = lambda _: True
) -> CandidateSource:
    """Match the variable `name`, or else the networks that satisfy `predicate`, trained first."""

    def find_candidates(namespace: Namespace) -> list[AgentCandidate]:
        networks = find_networks(namespace, predicate)
        trained = {key: value for key, value in networks.items() if was_trained(value, recorder)}
        if (named := namespace.get(name)) is not None:
            if is_network(named) and was_trained(named, recorder):
                return [AgentCandidate(name, named)]
            return [AgentCandidate(*item) for item in [(name, named), *trained.items()]]
        # A network that was local to a function is in no variable.
        last_trained = recorder.last_trained_model
        if not trained and last_trained is not None and predicate(last_trained):
            return [AgentCandidate("the last network trained", last_trained)]
        return rank_latest_first(trained or networks)

    return find_candidates
