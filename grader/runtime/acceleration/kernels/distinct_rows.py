"""Find the equal rows of a batch. A discrete environment repeats its states, often many times."""

import numpy as np

from grader.runtime.acceleration.kernels.layers import copy_values, get_row
from grader.runtime.numba_support.jit import Float32Array, Int64Array, compile_routine

_MULTIPLIER = np.uint64(0x9E3779B1)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@compile_routine()
def _hash_row(bits: np.ndarray) -> np.int64:
    total = np.uint64(0)
    for j in range(len(bits)):
        total += np.uint64(bits[j]) * np.uint64(np.uint32(np.uint64(j + 1) * _MULTIPLIER))
    return np.int64(((total ^ (total >> np.uint64(29))) * _MIXER) >> np.uint64(32))


@compile_routine()
def _are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    difference = np.uint32(0)
    for j in range(len(first)):
        difference = np.uint32(difference | (first[j] ^ second[j]))
    return not difference


@compile_routine()
def find_first_occurrences(x: Float32Array) -> Int64Array:
    """Return, for each row, the index of the first row with the same bits."""
    table_size = 4
    while table_size < 2 * len(x):
        table_size *= 2
    first_indices, table = np.empty(len(x), np.int64), np.full(table_size, -1)
    _fill_first_occurrences(x.view(np.uint32), first_indices, table)
    return first_indices


@compile_routine()
def _fill_first_occurrences(bits: np.ndarray, first_indices: Int64Array, table: Int64Array) -> None:
    mask = len(table) - 1
    for row in range(len(bits)):
        slot = _hash_row(bits[row]) & mask
        while table[slot] >= 0 and not _are_equal(bits[table[slot]], bits[row]):
            slot = (slot + 1) & mask
        if table[slot] < 0:
            table[slot] = row
        first_indices[row] = table[slot]


@compile_routine()
def gather_distinct_rows(
    x: Float32Array,
    indices: Int64Array,
    first_indices: Int64Array,
    positions: Int64Array,
    buffer: Float32Array,
) -> int:
    """Copy each distinct row of `x[indices]` to `buffer`, and return their count.

    Row `i` is then at `positions[first_indices[i]]`.
    """
    for index in indices:
        positions[first_indices[index]] = -1
    count = 0
    for index in indices:
        if positions[first_indices[index]] < 0:
            positions[first_indices[index]] = count
            copy_values(x[index], get_row(buffer, count, x.shape[1]))
            count += 1
    return count
