"""Products of small row-major matrices, which are stored in flat arrays.

BLAS first repacks its operands, and for a layer of 64 units that takes as long as the product.
These tiles keep their sums in vector registers, which Numba's own vectorizer does not do.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from grader.runtime.numba_support.jit import Float32Array, compile_routine

_TILE_ROWS = 4
# A larger right operand no longer fits the cache, and repacking it pays.
_MAX_TILED_SIZE = 128 * 128
_FLAGS = ("contract",)


def _get_vector_pointer(builder: Any, data: Any, offset: Any, width: int) -> Any:
    vector_type = ir.VectorType(ir.FloatType(), width)
    return builder.bitcast(builder.gep(data, [offset]), vector_type.as_pointer())


def _shuffle(builder: Any, first: Any, second: Any, indices: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), indices)
    return builder.shuffle_vector(first, second, mask)


def _create_tile_product(width: int) -> Any:
    """Return an intrinsic that writes `width` columns of the given rows of `c = a @ b`."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        a, b, c = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:3], arguments, strict=False)
        )
        row_stride, depth_stride, depth, column_count, column = arguments[4:]
        rows = cgutils.unpack_tuple(builder, arguments[3])
        zeros = ir.Constant(ir.VectorType(ir.FloatType(), width), [0.0] * width)
        sums = [cgutils.alloca_once_value(builder, zeros) for _ in rows]

        def get_tile_row(data: Any, row: Any) -> Any:
            offset = builder.add(builder.mul(row, column_count), column)
            return _get_vector_pointer(builder, data, offset, width)

        with cgutils.for_range(builder, depth) as loop:
            b_row = builder.load(get_tile_row(b, loop.index), align=4)
            depth_offset = builder.mul(loop.index, depth_stride)
            for row, total in zip(rows, sums, strict=True):
                offset = builder.add(builder.mul(row, row_stride), depth_offset)
                value = builder.load(_get_vector_pointer(builder, a, offset, 1), align=4)
                product = builder.fmul(
                    _shuffle(builder, value, value, [0] * width), b_row, flags=_FLAGS
                )
                builder.store(builder.fadd(builder.load(total), product, flags=_FLAGS), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), get_tile_row(c, row), align=4)

    @intrinsic  # type: ignore[untyped-decorator]
    def multiply_tile(_context: Any, a: Any, b: Any, c: Any, rows: Any, *sizes: Any) -> Any:
        return types.void(a, b, c, rows, types.StarArgTuple.from_types(sizes)), unpack_sizes

    def unpack_sizes(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        sizes = cgutils.unpack_tuple(builder, arguments[4])
        generate_code(context, builder, signature, [*arguments[:4], *sizes])

    return multiply_tile


def _create_tiled_product(width: int) -> Any:
    multiply_tile = _create_tile_product(width)

    @compile_routine()
    def multiply_tiles(
        a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any, strides: Any
    ) -> None:
        rows, depth, columns = sizes
        last = rows - 1
        # A tile at an edge repeats some rows or columns, so that none needs a partial vector.
        for start in range(0, columns, width):
            column = min(start, columns - width)
            for row in range(0, rows, _TILE_ROWS):
                tile_rows = (row, min(row + 1, last), min(row + 2, last), min(row + 3, last))
                multiply_tile(a, b, c, tile_rows, strides[0], strides[1], depth, columns, column)

    return multiply_tiles


_multiply_by_16, _multiply_by_4, _multiply_by_1 = map(_create_tiled_product, (16, 4, 1))


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_tile(_context: Any, source: Any, target: Any, offsets: Any, strides: Any) -> Any:
    """Transpose 4 by 4 values. `offsets` and `strides` give the source's, then the target's."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def list_rows(side: int) -> list[Any]:
            data = context.make_array(signature.args[side])(context, builder, arguments[side]).data
            offset, stride = (builder.extract_value(pair, side) for pair in arguments[2:])
            starts = (builder.add(offset, builder.mul(stride, stride.type(i))) for i in range(4))
            return [_get_vector_pointer(builder, data, start, 4) for start in starts]

        vectors = [builder.load(row, align=4) for row in list_rows(0)]
        for _ in range(2):
            vectors = [
                _shuffle(builder, vectors[index], vectors[index + 2], lanes)
                for index in (0, 1)
                for lanes in ([0, 4, 1, 5], [2, 6, 3, 7])
            ]
        for vector, row in zip(vectors, list_rows(1), strict=True):
            builder.store(vector, row, align=4)

    return types.void(source, target, offsets, strides), generate_code


@compile_routine()
def _transpose(source: Float32Array, target: Float32Array, rows: int, columns: int) -> None:
    if min(rows, columns) < 4:
        for row in range(rows):
            for column in range(columns):
                target[column * rows + row] = source[row * columns + column]
        return
    for column_start in range(0, columns, 4):
        column = min(column_start, columns - 4)
        for row_start in range(0, rows, 4):
            row = min(row_start, rows - 4)
            offsets = (row * columns + column, column * rows + row)
            _transpose_tile(source, target, offsets, (columns, rows))


@compile_routine()
def _multiply_small(
    a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any, strides: Any
) -> None:
    if sizes[2] >= 16:
        _multiply_by_16(a, b, c, sizes, strides)
    elif sizes[2] >= 4:
        _multiply_by_4(a, b, c, sizes, strides)
    else:
        _multiply_by_1(a, b, c, sizes, strides)


@compile_routine()
def _multiply_large(
    a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any, transposed_operand: int
) -> None:
    rows, depth, columns = sizes
    a, b = a[: rows * depth], b[: depth * columns]
    result = c[: rows * columns].reshape(rows, columns)
    if transposed_operand == 1:
        np.dot(a.reshape(depth, rows).T, b.reshape(depth, columns), result)
    elif transposed_operand == 2:
        np.dot(a.reshape(rows, depth), b.reshape(columns, depth).T, result)
    elif rows == 1:
        np.dot(a, b.reshape(depth, columns), result[0])
    else:
        np.dot(a.reshape(rows, depth), b.reshape(depth, columns), result)


@compile_routine()
def multiply(a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any) -> None:
    """Set `c = a @ b`. `sizes` holds the rows of `c`, the summed dimension, and its columns."""
    if sizes[1] * sizes[2] > _MAX_TILED_SIZE:
        _multiply_large(a, b, c, sizes, 0)
    else:
        _multiply_small(a, b, c, sizes, (sizes[1], 1))


@compile_routine()
def multiply_left_transposed(a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any) -> None:
    """Set `c = a.T @ b`, with `sizes` as in `multiply`."""
    if max(sizes[0], sizes[1]) * sizes[2] > _MAX_TILED_SIZE:
        _multiply_large(a, b, c, sizes, 1)
    else:
        _multiply_small(a, b, c, sizes, (1, sizes[0]))


@compile_routine()
def multiply_right_transposed(
    a: Float32Array, b: Float32Array, c: Float32Array, sizes: Any, scratch: Float32Array
) -> None:
    """Set `c = a @ b.T`, with `sizes` as in `multiply`. `scratch` is at least as large as `b`."""
    if sizes[1] * sizes[2] > _MAX_TILED_SIZE:
        _multiply_large(a, b, c, sizes, 2)
    else:
        _transpose(b, scratch, sizes[2], sizes[1])
        _multiply_small(a, scratch, c, sizes, (sizes[1], 1))
