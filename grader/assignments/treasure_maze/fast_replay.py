"""Assemble the provided GameExperience's batches in compiled code. Runs in the sandbox.

The provided module needs only NumPy, because students also run it without the grader.
"""

from operator import itemgetter
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from grader.runtime.acceleration import kernels, mirror
from grader.runtime.acceleration.methods import call_as_array
from grader.runtime.acceleration.network import DenseNetwork, UnsupportedCallError, require
from grader.runtime.acceleration.plan import get_network
from grader.runtime.patching import replace_function

_FLAG_TYPES = frozenset((bool, np.bool_, str, int))
_ACTION_TYPES = frozenset((int, np.int64, np.int32))
_NUMBER_TYPES = frozenset((float, int, np.float64))
_FALLBACK_ERRORS = (UnsupportedCallError, AttributeError, LookupError, TypeError, ValueError)
_MISMATCH = "a memory that differs from the remembered transitions"
_UNOBSERVED_PREDICT = DenseNetwork.predict


class TransitionIndex:
    """A ring buffer that mirrors the `memory` list of one replay, while only `remember` edits it.

    Attributes:
        is_valid: False once a transition could not be mirrored.
    """

    def __init__(self) -> None:
        self.is_valid = True
        self._table = np.empty((64, kernels.TRANSITION_COLUMN_COUNT), np.int64)
        # Shallow copies, in the order of `memory`. They keep the table's arrays alive, and show
        # whether a transition was edited.
        self._copies: list[Any] = []
        self._first_slot = self._max_action = 0
        self._state_shape: tuple[int, ...] | None = None
        self._sampled_indices = np.empty(0, np.int64)
        self._select_sample: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the replay has other arrays, and so no index."""
        return type(None), ()

    def append(self, transition: Any, memory_size: int) -> None:
        """Mirror one call of `remember`, after which the memory has `memory_size` transitions."""
        # Stays false after any exception, a time limit's interrupt included.
        self.is_valid = False
        state, action, reward, next_state, flag = copy = transition[:]
        self._state_shape = shape = self._state_shape or (1, state.size)
        is_supported = (
            type(transition) in (list, tuple)
            and type(action) in _ACTION_TYPES
            and action >= 0
            and type(reward) in _NUMBER_TYPES
            and type(flag) in _FLAG_TYPES
            and state.shape == shape == next_state.shape
        )
        require(is_supported, "a transition of other types")
        slot = size = len(self._copies)
        if memory_size == size > 0:
            slot, self._first_slot = self._first_slot, (self._first_slot + 1) % size
            del self._copies[0]
        else:
            require(memory_size == size + 1 and not self._first_slot, _MISMATCH)
            if size == len(self._table):
                self._table = np.concatenate([self._table, self._table])
        kernels.store_transition(self._table, slot, state, action, reward, next_state, bool(flag))
        self._copies.append(copy)
        if action > self._max_action:
            self._max_action = action
        self.is_valid = True

    def draw_sample(self, memory: list[Any], count: int) -> list[Any]:
        """Return `count` distinct transitions, at least two, as the provided `sample` does."""
        self._sampled_indices = kernels.draw_distinct_indices(len(memory), count)
        self._select_sample = itemgetter(*self._sampled_indices.tolist())
        return list(self._select_sample(memory))

    def build_batch(self, replay: Any, transitions: list[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the inputs and targets for `transitions`, if they are the latest sample."""
        # Equal lists hold the same arrays: comparing two different ones raises ValueError.
        require(tuple(transitions) == self._select_sample(self._copies), _MISMATCH)
        network = get_network(replay.model)
        target = get_network(replay.target_model) if replay._has_target else network
        is_supported = (
            (1, *network.input_shape) == (1, *target.input_shape) == self._state_shape
            and network.output_shape == target.output_shape
            and self._max_action < network.output_shape[0]
            and type(replay.discount) in _NUMBER_TYPES
            # Network diagnosis patches it while it observes an update.
            and DenseNetwork.predict is _UNOBSERVED_PREDICT
        )
        require(is_supported, "a network of another shape, or one that is being observed")
        dtype = np.float32 if replay._has_target else np.float64
        inputs = np.empty((len(transitions), network.input_shape[0]), dtype)
        targets = np.empty((len(transitions), network.output_shape[0]), dtype)
        kernels.build_q_batch(
            self._table,
            self._sampled_indices,
            self._first_slot,
            len(self._copies),
            network.mirror.read(),
            network.layout,
            network.slopes,
            target.mirror.read(),
            target.layout,
            target.slopes,
            replay.discount,
            inputs,
            targets,
        )
        return inputs, targets


def install(module: ModuleType) -> None:
    """Speed up the GameExperience of `module`, unless it is an instructor's own."""
    replay_class = module.GameExperience
    if not mirror.is_installed() or not hasattr(replay_class, "_build_batch"):
        return
    vars(module)["_called"] = call_as_array
    remember, sample, build_batch = (
        getattr(replay_class, name) for name in ("remember", "sample", "_build_batch")
    )

    @replace_function(replay_class, "remember")
    def index_transition(replay: Any, episode: Any) -> None:
        remember(replay, episode)
        if (index := getattr(replay, "_index", None)) is None:
            index = replay._index = TransitionIndex()
        if index.is_valid:
            try:
                index.append(episode, len(replay.memory))
            except _FALLBACK_ERRORS:
                return

    @replace_function(replay_class, "sample")
    def draw_sample(replay: Any, batch_size: Any = 32) -> Any:
        memory, index = replay.memory, getattr(replay, "_index", None)
        if index is None or type(batch_size) is not int or not 1 < batch_size <= len(memory):
            return sample(replay, batch_size)
        return index.draw_sample(memory, batch_size)

    @replace_function(replay_class, "_build_batch")
    def build_indexed_batch(replay: Any, transitions: list[Any]) -> Any:
        if (index := getattr(replay, "_index", None)) and index.is_valid:
            try:
                return index.build_batch(replay, transitions)
            except _FALLBACK_ERRORS:
                pass
        return build_batch(replay, transitions)
