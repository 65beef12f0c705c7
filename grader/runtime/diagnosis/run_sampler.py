"""Sample short windows of consecutive steps from one run of an episode loop."""

from dataclasses import dataclass, field
from functools import cached_property
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from grader.runtime import networks
from grader.runtime.agent_discovery import reachable_state
from grader.runtime.agent_discovery.episode_loops import EpisodeLoop
from grader.runtime.diagnosis.network_choices import NetworkChoices
from grader.runtime.diagnosis.state_variables import find_state_variables
from grader.runtime.diagnosis.value_tables import Row, list_table_candidates, read_row, to_state_key

_MAX_TABLES, _MAX_SEARCHED_OBJECTS = 4, 1500
_MAX_STATE_SIZE = 4096


class Step(NamedTuple):
    """A call of the environment's `step`."""

    episode_index: int
    # None unless the action space is discrete.
    action: int | None
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    # The recorder's count of training steps.
    training_step: int


@dataclass(slots=True)
class TableSample:
    """A transition, with the rows of its two states before and after the notebook's update."""

    step: Step
    action: int
    window_index: int
    has_moved: bool
    row: Row
    updated_row: Row
    next_row: Row | None
    updated_next_row: Row | None
    next_action: int | None
    # Whether the previous update may have changed `row` after `action` was chosen, as in SARSA.
    follows_own_update: bool


class NetworkSample(NamedTuple):
    training_step: int
    was_consulted: bool
    is_non_greedy: bool


@dataclass(slots=True)
class _PendingTransition:
    step: Step
    key: Any
    next_key: Any
    follows_own_update: bool
    # The two states' rows in each table.
    rows: list[tuple[Row | None, Row | None]]


@dataclass(eq=False)
class RunSampler:
    loop: EpisodeLoop
    action_count: int
    # The result of `read_fractions` as the run began.
    initial_fractions: dict[str, float]
    returns: list[float] = field(default_factory=list)
    # Every object that the loop can reach, and those that may be Q-tables, with their samples.
    objects: list[Any] = field(default_factory=list)
    tables: list[tuple[Any, list[TableSample]]] = field(default_factory=list)
    network_samples: list[NetworkSample] = field(default_factory=list)
    trains_network: bool = False
    # The sampled steps whose observation changed, and how many of those left the state as it was.
    moved_count: int = 0
    stale_count: int = 0
    window_index: int = -1
    next_sample_step: int = 0
    _previous: Step | None = None
    _previous_observation_moved: bool = False
    _previous_state: list[bytes] | None = None
    _pending: _PendingTransition | None = None

    @cached_property
    def state_variables(self) -> list[str]:
        return find_state_variables(self.loop)

    def begin_window(self, frame: FrameType) -> None:
        self.window_index += 1
        self._previous = self._previous_state = self._pending = None
        self._previous_observation_moved = False
        # A table may be empty at first, so the search repeats, at doubling intervals.
        if self.window_index.bit_count() <= 1 and not self.has_changed_table():
            self._find_tables(frame)

    def has_changed_table(self) -> bool:
        return any(s.row != s.updated_row for _, samples in self.tables for s in samples)

    def record_step(
        self, step: Step, reset_observation: Any, frame: FrameType, choices: NetworkChoices
    ) -> None:
        """Sample `step`, which has returned but which the notebook has not yet learned from."""
        previous, self._previous = self._previous, step
        if previous is None:
            return
        is_same_episode = previous.episode_index == step.episode_index
        observation = previous.observation if is_same_episode else reset_observation
        state = [_read_variable(frame, name) for name in self.state_variables]
        self._compare_state(state, is_same_episode, observation, step.observation)
        if step.action is None:
            return
        self._sample_network(step, previous, choices)
        key = to_state_key(observation)
        if key is None and state:
            # The notebook discretizes its observations.
            key = to_state_key(state[0])
        self._sample_tables(step, key, is_same_episode)

    def _find_tables(self, frame: FrameType) -> None:
        scope = frame.f_globals | dict(frame.f_locals)
        names = {*reachable_state.list_global_names(frame.f_code), *frame.f_code.co_varnames}
        self.objects = reachable_state.collect_reachable(
            scope, {*names, *frame.f_code.co_cellvars}, max_objects=_MAX_SEARCHED_OBJECTS
        )
        known = {id(table) for table, _ in self.tables}
        candidates = list_table_candidates(self.objects, self.action_count)
        self.tables += [(table, []) for table in candidates if id(table) not in known]
        del self.tables[_MAX_TABLES:]

    def _compare_state(
        self, state: list[Any], is_same_episode: bool, observation: Any, next_observation: Any
    ) -> None:
        current = _fingerprint(state)
        if is_same_episode and self._previous_observation_moved and current:
            self.moved_count += 1
            self.stale_count += current == self._previous_state
        self._previous_state = current
        pair = _fingerprint([observation, next_observation])
        self._previous_observation_moved = pair is not None and pair[0] != pair[1]

    def _sample_network(self, step: Step, previous: Step, choices: NetworkChoices) -> None:
        if choices.greedy_actions:
            is_non_greedy = step.action not in choices.greedy_actions
        elif choices.was_consulted:
            return
        else:
            # An action that is repeated, as by a frame-skipping wrapper, needs no network either.
            is_non_greedy = step.action != previous.action
        sample = NetworkSample(step.training_step, choices.was_consulted, is_non_greedy)
        self.network_samples.append(sample)

    def _sample_tables(self, step: Step, key: Any, is_same_episode: bool) -> None:
        pending, count = self._pending, self.action_count
        if pending:
            self._complete_transition(pending, step if is_same_episode else None, key)
        next_key = to_state_key(step.observation)
        rows = [(read_row(t, key, count), read_row(t, next_key, count)) for t, _ in self.tables]
        follows_own_update = is_same_episode and (pending is None or pending.key == key)
        self._pending = _PendingTransition(step, key, next_key, follows_own_update, rows)

    def _complete_transition(
        self, pending: _PendingTransition, next_step: Step | None, current_key: Any
    ) -> None:
        next_key = current_key if pending.next_key is None and next_step else pending.next_key
        has_moved = next_key != pending.key
        for (table, samples), (row, next_row) in zip(self.tables, pending.rows, strict=True):
            updated_row = read_row(table, pending.key, self.action_count)
            if row is None or updated_row is None or pending.step.action is None:
                continue
            updated_next_row = read_row(table, next_key, self.action_count)
            # A discretized state is known only now. Its row is as before, unless it was updated.
            inferred_row = updated_next_row if has_moved else row
            samples.append(
                TableSample(
                    step=pending.step,
                    action=pending.step.action,
                    window_index=self.window_index,
                    has_moved=has_moved,
                    row=row,
                    updated_row=updated_row,
                    next_row=inferred_row if pending.next_key is None else next_row,
                    updated_next_row=updated_next_row,
                    next_action=next_step.action if next_step else None,
                    follows_own_update=pending.follows_own_update,
                )
            )


def read_fractions(loop: EpisodeLoop) -> dict[str, float]:
    """Return the variables and attributes in the scope of `loop` with a value from 0 to 1."""
    variables = loop.global_bindings | (loop.local_bindings or {})
    for name, value in list(variables.items()):
        if reachable_state.is_student_defined(type(value)):
            variables |= {f"{name}.{k}": v for k, v in getattr(value, "__dict__", {}).items()}
    return {
        name: float(value)
        for name, value in variables.items()
        if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value <= 1
    }


def _read_variable(frame: FrameType, name: str) -> Any:
    return frame.f_locals.get(name, frame.f_globals.get(name))


def _fingerprint(values: list[Any]) -> list[bytes] | None:
    """Return the contents of `values`, or None unless all are numbers or arrays of numbers."""
    contents = []
    for value in values:
        if isinstance(value, (int, np.integer)):
            contents.append(b"%d" % value)
            continue
        if not isinstance(value, (tuple, list)) and not hasattr(value, "shape"):
            return None
        try:
            array = networks.to_array(value)
        except TypeError, ValueError, RuntimeError:
            return None
        if array.dtype.kind not in "biuf" or array.size > _MAX_STATE_SIZE:
            return None
        contents.append(array.tobytes())
    return contents
