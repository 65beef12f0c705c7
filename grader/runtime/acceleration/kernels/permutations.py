"""Draw NumPy's legacy permutation, from the same random stream and several times faster."""

import ctypes
from functools import lru_cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from grader.runtime.numba_support.jit import Int64Array, compile_entry_point


@intrinsic  # type: ignore[untyped-decorator]
def _draw_uint32(_context: Any, function_address: Any, state_address: Any) -> Any:
    """Call a bit generator. Numba takes far longer to unpack a generator or a ctypes function."""

    def generate_code(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        pointer_type = ir.IntType(8).as_pointer()
        function_type = ir.FunctionType(ir.IntType(32), [pointer_type])
        function = builder.inttoptr(arguments[0], function_type.as_pointer())
        return builder.call(function, [builder.inttoptr(arguments[1], pointer_type)])

    return types.uint32(function_address, state_address), generate_code


@compile_entry_point("void(i8, i8, i8, i8[::1])")
def _permute_range(size: int, function_address: int, state_address: int, out: Int64Array) -> None:
    order = np.arange(size)
    mask = 1
    while mask < size - 1:
        mask += mask + 1
    last = size - 1
    while last > 0:
        while last > mask >> 1:
            drawn = _draw_uint32(function_address, state_address) & mask
            # A rejected draw swaps `last` with itself: a branch would often be mispredicted.
            first, second = np.uint64(last), np.uint64(min(drawn, last))
            order[first], order[second] = order[second], order[first]
            last -= drawn <= last
        mask >>= 1
    for i in range(len(out)):
        out[i] = order[i]


@lru_cache(maxsize=1)
def _get_addresses(bit_generator: Any) -> tuple[int, int]:
    interface = bit_generator.ctypes
    return ctypes.cast(interface.next_uint32, ctypes.c_void_p).value or 0, interface.state_address


def draw_distinct_indices(size: int, count: int) -> Int64Array:
    """Return `np.random.permutation(size)[:count]`, and advance the global stream as it does."""
    indices = np.empty(min(size, count), np.int64)
    bit_generator = np.random.get_bit_generator()  # type: ignore[attr-defined]
    _permute_range(size, *_get_addresses(bit_generator), indices)
    return indices
