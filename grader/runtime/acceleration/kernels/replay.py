"""Store transitions in a table, and turn a sample of them into a batch for Q-learning.

A row of the table holds the addresses of the caller's own state arrays, so a later change to their
values is seen. The caller must keep those arrays alive.
"""

import numpy as np

from grader.runtime.acceleration.kernels.passes import predict
from grader.runtime.numba_support.jit import (
    Float32Array,
    Float64Array,
    Int64Array,
    compile_entry_point,
    compile_routine,
)
from grader.runtime.numba_support.memory import view_memory

TRANSITION_COLUMN_COUNT = 5
_STATE, _NEXT_STATE, _ACTION, _REWARD_BITS, _IS_TERMINAL = range(TRANSITION_COLUMN_COUNT)
_NETWORK = "f4[::1], i8[:,::1], f4[::1]"


@compile_entry_point("void(i8[:,::1], i8, f8[:,::1], i8, f8, f8[:,::1], b1)")
def store_transition(
    table: Int64Array,
    slot: int,
    state: Float64Array,
    action: int,
    reward: float,
    next_state: Float64Array,
    is_terminal: bool,
) -> None:
    table[slot, _STATE], table[slot, _NEXT_STATE] = state.ctypes.data, next_state.ctypes.data
    table[slot, _ACTION], table[slot, _IS_TERMINAL] = action, is_terminal
    table[slot, _REWARD_BITS] = np.float64(reward).view(np.int64)


@compile_routine()
def _gather_states(
    table: Int64Array, slots: Int64Array, column: int, out: Float32Array | Float64Array
) -> None:
    for row in range(len(slots)):
        state = view_memory(table[slots[row], column], out.shape[1], np.float64)
        for j in range(len(state)):
            out[row, j] = state[j]


@compile_entry_point(
    *(
        f"void(i8[:,::1], i8[::1], i8, i8, {_NETWORK}, {_NETWORK}, f8, {matrix}, {matrix})"
        for matrix in ("f4[:,::1]", "f8[:,::1]")
    )
)
def build_q_batch(
    table: Int64Array,
    indices: Int64Array,
    first_slot: int,
    slot_count: int,
    params: Float32Array,
    layout: Int64Array,
    slopes: Float32Array,
    target_params: Float32Array,
    target_layout: Int64Array,
    target_slopes: Float32Array,
    discount: float,
    inputs: Float32Array | Float64Array,
    targets: Float32Array | Float64Array,
) -> None:
    """Fill `inputs` and `targets`. The slots form a ring, in which index 0 is `first_slot`."""
    count = len(indices)
    slots = np.empty(count, np.int64)
    for row in range(count):
        slots[row] = (first_slot + indices[row]) % slot_count
    states = np.empty((2 * count, inputs.shape[1]), np.float32)
    _gather_states(table, slots, _STATE, inputs)
    _gather_states(table, slots, _STATE, states)
    _gather_states(table, slots, _NEXT_STATE, states[count:])
    values = np.empty((2 * count, targets.shape[1]), np.float32)
    if params.ctypes.data == target_params.ctypes.data:
        predict(params, layout, slopes, states, values)
    else:
        predict(params, layout, slopes, states[:count], values[:count])
        predict(target_params, target_layout, target_slopes, states[count:], values[count:])
    for row in range(count):
        best = values[count + row, 0]
        for j in range(targets.shape[1]):
            targets[row, j] = values[row, j]
            if values[count + row, j] > best or np.isnan(values[count + row, j]):
                best = values[count + row, j]
        slot = slots[row]
        reward = np.int64(table[slot, _REWARD_BITS]).view(np.float64)
        target = reward if table[slot, _IS_TERMINAL] else reward + discount * best
        targets[row, table[slot, _ACTION]] = target
