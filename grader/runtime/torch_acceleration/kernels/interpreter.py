"""Run a program of matrix instructions. Every value is a float32, integers and booleans included.

An instruction is a row: opcode, rows, columns, option, and then four operands, the first of which
is the destination. An operand is a slot, an offset in elements, a row stride and a column stride.
"""

from typing import Any

import numpy as np

from grader.runtime.numba_support.exponentials import compute_sigmoid, compute_tanh
from grader.runtime.numba_support.jit import (
    ONE,
    ZERO,
    Float32Array,
    Int64Array,
    compile_entry_point,
    compile_routine,
    f32,
)
from grader.runtime.numba_support.memory import view_floats, view_memory
from grader.runtime.torch_acceleration.kernels.products import LEFT, NEITHER, RIGHT, multiply

# Element-wise.
COPY, ADD, SUBTRACT, MULTIPLY, DIVIDE, ABS, CLAMP, WHERE, HUBER = range(9)
# ACCUMULATE is an ADD whose second argument is the destination.
RELU, RELU_BACKWARD, LEAK, ACCUMULATE, TANH, SIGMOID = range(9, 15)
# MATMUL's option is the summed dimension, TAKE's and PUT's the packed shape of the indexed matrix.
MATMUL, SUM, MAX, TAKE, PUT, PUT_ADD, MASKED_PUT, LOAD, STORE = range(15, 24)
# The options of LOAD and STORE.
INT64, BOOL, FLOAT64 = range(3)
# The other slots index the addresses of the inputs and outputs.
ARENA_SLOT, CONSTANT_SLOT = -1, -2
SHAPE_RADIX = 2**31
# Sums of a few such integers are exact in float32.
MAX_INTEGER = 2**20
_UNBOUNDED = 2**40


@compile_routine(reorders_arithmetic=False)
def _apply_to_row(opcode: int, out: Any, a: Any, b: Any) -> None:
    if opcode == COPY:
        for i in range(len(out)):
            out[i] = a[i]
    elif opcode == ACCUMULATE:
        for i in range(len(out)):
            out[i] += a[i]
    elif opcode == RELU:
        for i in range(len(out)):
            out[i] = ZERO if a[i] <= ZERO else a[i]
    elif opcode == TANH:
        for i in range(len(out)):
            out[i] = compute_tanh(a[i])
    else:
        for i in range(len(out)):
            value = a[i]
            out[i] = ZERO if b[i] <= ZERO else value


@compile_routine(reorders_arithmetic=False)
def _apply_to_element(opcode: int, a: Any, b: Any, c: Any) -> Any:
    if opcode == COPY:
        return a
    if opcode in (ADD, ACCUMULATE):
        return a + b
    if opcode == SUBTRACT:
        return a - b
    if opcode == MULTIPLY:
        return a * b
    if opcode == DIVIDE:
        return a / b
    if opcode == ABS:
        return abs(a)
    if opcode == CLAMP:
        lower_bounded = b if a < b else a
        return c if lower_bounded > c else lower_bounded
    if opcode == WHERE:
        return b if a else c
    if opcode == HUBER:
        return f32(0.5) * a * a if abs(a) < b else b * (abs(a) - f32(0.5) * b)
    if opcode == RELU:
        return ZERO if a <= ZERO else a
    if opcode == TANH:
        return compute_tanh(a)
    if opcode == SIGMOID:
        return compute_sigmoid(a)
    if opcode == RELU_BACKWARD:
        return ZERO if b <= ZERO else a
    return a if b > ZERO else a * c


@compile_routine(reorders_arithmetic=False)
def _locate(operand: Any, row: int, column: int) -> Any:
    """Return the memory from an element on. `operand` is an address and two strides."""
    return view_floats(operand[0] + 4 * (row * operand[1] + column * operand[2]), _UNBOUNDED)


@compile_routine(reorders_arithmetic=False)
def _run_elementwise(
    opcode: int, rows: int, columns: int, out: Any, a: Any, b: Any, c: Any
) -> None:
    # Only these run on whole layers, where vectorising pays.
    is_unary = opcode in (COPY, RELU, ACCUMULATE, TANH)
    is_vectorised = is_unary or (opcode == RELU_BACKWARD and b[2] == 1)
    for i in range(rows):
        target, x, y, z = _locate(out, i, 0), _locate(a, i, 0), _locate(b, i, 0), _locate(c, i, 0)
        if is_vectorised and out[2] == a[2] == 1:
            _apply_to_row(opcode, target[:columns], x, y)
        else:
            for j in range(columns):
                value = _apply_to_element(opcode, x[j * a[2]], y[j * b[2]], z[j * c[2]])
                target[j * out[2]] = value


@compile_routine(reorders_arithmetic=False)
def _run_sum(rows: int, columns: int, out: Any, a: Any) -> None:
    """Sum each row of `a` into the contiguous `out`."""
    totals = view_floats(out[0], rows)
    totals[:] = ZERO
    for j in range(columns):
        column = _locate(a, 0, j)
        if a[1] == 1:
            _apply_to_row(ACCUMULATE, totals, column, column)
        else:
            for i in range(rows):
                totals[i] += column[i * a[1]]


@compile_routine(reorders_arithmetic=False)
def _run_max(rows: int, columns: int, values: Any, a: Any, indices: Any) -> None:
    """As in PyTorch, the first NaN or else the first maximum of a row wins."""
    for i in range(rows):
        best, best_index = _locate(a, i, 0)[0], 0
        for j in range(1, columns):
            value = _locate(a, i, j)[0]
            if not (value <= best or np.isnan(best)):
                best, best_index = value, j
        _locate(values, i, 0)[0], _locate(indices, i, 0)[0] = best, best_index


@compile_routine(reorders_arithmetic=False)
def _run_indexing(
    opcode: int, rows: int, columns: int, shape: int, out: Any, a: Any, b: Any, c: Any
) -> bool:
    """`b` and `c` hold row and column indices: into `a` for TAKE, and otherwise into `out`."""
    for i in range(rows):
        for j in range(columns):
            row, column = int(_locate(b, i, j)[0]), int(_locate(c, i, j)[0])
            if not (0 <= row < shape // SHAPE_RADIX and 0 <= column < shape % SHAPE_RADIX):
                return False
            if opcode == TAKE:
                _locate(out, i, j)[0] = _locate(a, row, column)[0]
            elif opcode == PUT:
                _locate(out, row, column)[0] = _locate(a, i, j)[0]
            else:
                _locate(out, row, column)[0] += _locate(a, i, j)[0]
    return True


@compile_routine(reorders_arithmetic=False)
def _run_masked_put(rows: int, value_count: int, out: Any, values: Any, mask: Any) -> bool:
    index = 0
    for i in range(rows):
        if _locate(mask, i, 0)[0]:
            if index == value_count:
                return False
            _locate(out, i, 0)[0] = _locate(values, index, 0)[0]
            index += 1
    return index == value_count


@compile_routine(reorders_arithmetic=False)
def _run_conversion(opcode: int, size: int, dtype: int, converted: int, floats: int) -> bool:
    """Convert between the contiguous memory at the addresses `converted` and `floats`."""
    values, doubles = view_floats(floats, size), view_memory(converted, size, np.float64)
    integers, flags = view_memory(converted, size, np.int64), view_memory(converted, size, np.uint8)
    for i in range(size):
        if opcode == STORE and dtype == INT64:
            integers[i] = values[i]
        elif opcode == STORE:
            flags[i] = values[i] != ZERO
        elif dtype == FLOAT64:
            values[i] = doubles[i]
        elif dtype == BOOL:
            values[i] = ONE if flags[i] else ZERO
        elif -MAX_INTEGER < integers[i] < MAX_INTEGER:
            values[i] = integers[i]
        else:
            return False
    return True


@compile_routine(reorders_arithmetic=False)
def _decode_operand(fields: Any, addresses: Any, arena: Any, constants: Any) -> Any:
    if fields[0] == ARENA_SLOT:
        base = np.int64(arena.ctypes.data)
    elif fields[0] == CONSTANT_SLOT:
        base = np.int64(constants.ctypes.data)
    else:
        base = addresses[fields[0]]
    return base + 4 * fields[1], fields[2], fields[3]


@compile_entry_point("b1(i8[:, ::1], i8[::1], f4[::1], f4[::1])")
def run_program(
    instructions: Int64Array, addresses: Int64Array, arena: Float32Array, constants: Float32Array
) -> bool:
    """Return False if the data needs PyTorch, as an index that is out of range does."""
    for fields in instructions:
        opcode, rows, columns, option = fields[0], fields[1], fields[2], fields[3]
        out = _decode_operand(fields[4:8], addresses, arena, constants)
        a = _decode_operand(fields[8:12], addresses, arena, constants)
        b = _decode_operand(fields[12:16], addresses, arena, constants)
        c = _decode_operand(fields[16:20], addresses, arena, constants)
        is_valid = True
        if opcode < MATMUL:
            _run_elementwise(opcode, rows, columns, out, a, b, c)
        elif opcode == MATMUL:
            transposed = LEFT if a[2] != 1 else RIGHT if b[2] != 1 else NEITHER
            multiply(a[0], b[0], out[0], (rows, option, columns), transposed)
        elif opcode == SUM:
            _run_sum(rows, columns, out, a)
        elif opcode == MAX:
            _run_max(rows, columns, out, a, b)
        elif opcode == MASKED_PUT:
            is_valid = _run_masked_put(rows, option, out, a, b)
        elif opcode == LOAD:
            is_valid = _run_conversion(opcode, rows, option, a[0], out[0])
        elif opcode == STORE:
            is_valid = _run_conversion(opcode, rows, option, out[0], a[0])
        else:
            is_valid = _run_indexing(opcode, rows, columns, option, out, a, b, c)
        if not is_valid:
            return False
    return True
