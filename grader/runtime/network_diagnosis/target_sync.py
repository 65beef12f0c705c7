"""Detect a target network that training queries and never changes."""

import ast
import sys
import traceback
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.runtime.agent_discovery.reachable_state import collect_reachable, list_global_names
from grader.runtime.network_diagnosis.observation import Location, Observation
from grader.runtime.networks import to_array
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.student_code import get_syntax_tree, is_student_file

_MIN_UPDATES = 100
# If the loop has code that copies weights, its interval may only not have elapsed yet.
_MIN_UPDATES_IF_FINISHED, _MIN_UPDATES_IF_STOPPED = 1000, 20_000
_MAX_OBJECTS = 1500
_OPTIMIZER_NAMES = {"Adam", "AdamW", "RMSprop", "SGD"}
_WEIGHT_COPY_NAMES = {
    *("set_weights", "load_weights", "load_model", "clone_model", "assign", "deepcopy"),
    *("load_state_dict", "load", "copy_", "lerp_", "add_", "update_parameters"),
}


@dataclass
class _QueriedNetwork:
    weight: Any
    initial_values: NDArray[Any]
    location: Location
    query_count: int = 0


class TargetNetworkTracker:
    """Tracks the networks that the updates of the network with first weight `weight` query."""

    def __init__(self, weight: Any, recorder: TrainingRecorder) -> None:
        self._weight, self._recorder = weight, recorder
        self._initial_values = to_array(weight).copy()
        self._networks: dict[int, _QueriedNetwork] = {}
        self._observation_count = 0
        self._may_copy_weights = True

    def record_observation(self, observation: Observation) -> None:
        """Must be called during the update, while the training loop is on the stack."""
        self._observation_count += 1
        for key, (weight, location) in observation.queried_weights.items():
            if not self._recorder.was_trained(weight):
                if not self._networks:
                    self._may_copy_weights = _can_loop_copy_weights()
                if key not in self._networks:
                    self._networks[key] = _QueriedNetwork(weight, to_array(weight).copy(), location)
                self._networks[key].query_count += 1

    def find_unsynced_network(self, update_count: int) -> _QueriedNetwork | None:
        """Return the target network, if it is unchanged after `update_count` updates."""
        required_count = _MIN_UPDATES
        if self._may_copy_weights:
            was_stopped = self._recorder.budget_stop_count
            required_count = _MIN_UPDATES_IF_STOPPED if was_stopped else _MIN_UPDATES_IF_FINISHED
        if update_count < required_count or _has_values(self._weight, self._initial_values):
            return None
        # Several networks are a target that is replaced, or have another purpose.
        if len(self._networks) != 1:
            return None
        (network,) = self._networks.values()
        is_queried = network.query_count > max(2, self._observation_count / 2)
        is_unchanged = _has_values(network.weight, network.initial_values)
        return network if is_queried and is_unchanged else None


def _has_values(weight: Any, values: NDArray[Any]) -> bool:
    return np.array_equal(to_array(weight), values)


def _can_loop_copy_weights() -> bool:
    """Whether the running loops, or a function that they name, might copy weights."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    if any(frame.f_globals.get("__name__", "").startswith("stable_baselines") for frame in frames):
        return True
    names: set[str] = set()
    functions: set[FunctionType] = set()
    for frame in frames:
        if is_student_file(frame.f_code.co_filename):
            names |= _list_loop_names(frame)
            scope = frame.f_globals | dict(frame.f_locals)
            roots = {*list_global_names(frame.f_code), *frame.f_code.co_varnames}
            objects = collect_reachable(scope, roots, max_objects=_MAX_OBJECTS)
            functions |= {value for value in objects if isinstance(value, FunctionType)}
    while called := {function for function in functions if function.__name__ in names}:
        functions -= called
        names = names.union(*(list_global_names(function.__code__) for function in called))
    return not names or not names.isdisjoint(_WEIGHT_COPY_NAMES)


def _list_loop_names(frame: FrameType) -> set[str]:
    """Return the variables and attributes in the loops around the current line of `frame`."""
    loops = [
        node
        for statement in get_syntax_tree(frame.f_code.co_filename)
        if _contains_line(statement, frame.f_lineno)
        for node in ast.walk(statement)
        if isinstance(node, ast.For | ast.While) and _contains_line(node, frame.f_lineno)
    ]
    # A loop that creates an optimizer is a sweep, and its copy only initializes each run.
    return next((names for names in map(_list_names, loops) if not names & _OPTIMIZER_NAMES), set())


def _list_names(loop: ast.stmt) -> set[str]:
    return {
        node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(loop)
        if isinstance(node, ast.Name | ast.Attribute)
    }


def _contains_line(statement: ast.stmt, line: int) -> bool:
    return statement.lineno <= line <= (statement.end_lineno or statement.lineno)
