"""Translate ATen operations into the interpreter's instructions.

`Lowering` has one method for each supported operation, under its name. It receives the traced
result and then the operation's arguments, and must not depend on the values of any tensor.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from grader.runtime.torch_acceleration.kernels import interpreter as op
from grader.runtime.torch_acceleration.traced_updates.program import ProgramBuilder
from grader.runtime.torch_acceleration.traced_updates.signatures import UnsupportedUpdateError

_NO_REDUCTION, _MEAN = 0, 1


def _require(condition: Any, requirement: str) -> None:
    if not condition:
        raise UnsupportedUpdateError(f"Expected {requirement}")


class Lowering:
    def __init__(self, builder: ProgramBuilder) -> None:
        self._builder, self._emit = builder, builder.emit_elementwise

    def _compute(self, opcode: int, *arguments: Any) -> Any:
        shape = torch.broadcast_shapes(*(getattr(value, "shape", ()) for value in arguments))
        return self._emit(opcode, self._builder.create_temporary(shape), *arguments)

    def _emit_float(self, opcode: int, out: Any, *arguments: Any) -> None:
        _require(out.dtype is torch.float32, "a float32 result")
        self._emit(opcode, out, *arguments)

    def _emit_sum(self, opcode: int, out: Any, first: Any, second: Any, alpha: Any) -> None:
        is_small = all(torch.is_tensor(v) or abs(v) < op.MAX_INTEGER for v in (first, second))
        is_exact = out.dtype is torch.float32 or (out.dtype is torch.int64 and is_small)
        _require(is_exact and alpha == 1, "a sum of floats or of small integers")
        self._emit(opcode, out, first, second)

    def zeros(self, out: Any, *_: Any, **__: Any) -> None:
        """Any operation whose result depends only on constants and shapes."""
        _require(out.is_floating_point() or out.long().abs().max() < op.MAX_INTEGER, "small values")
        self._emit(op.COPY, out, self._builder.create_constant(out))

    zeros_like = new_zeros = ones_like = arange = scalar_tensor = lift_fresh = zeros

    def clone(self, out: Any, x: Any, **_: Any) -> None:
        is_exact = out.dtype in (x.dtype, torch.float32) or x.dtype is torch.bool
        _require(is_exact, "a conversion that does not truncate")
        self._emit(op.COPY, out, x)

    _to_copy = clone

    def copy(self, out: Any, _destination: Any, source: Any) -> None:
        self.clone(out, source)

    def add(self, out: Any, x: Any, y: Any, alpha: Any = 1) -> None:
        self._emit_sum(op.ADD, out, x, y, alpha)

    def sub(self, out: Any, x: Any, y: Any, alpha: Any = 1) -> None:
        self._emit_sum(op.SUBTRACT, out, x, y, alpha)

    def rsub(self, out: Any, x: Any, y: Any, alpha: Any = 1) -> None:
        self._emit_sum(op.SUBTRACT, out, y, x, alpha)

    def mul(self, out: Any, x: Any, y: Any) -> None:
        self._emit_float(op.MULTIPLY, out, x, y)

    def div(self, out: Any, x: Any, y: Any) -> None:
        self._emit_float(op.DIVIDE, out, x, y)

    def neg(self, out: Any, x: Any) -> None:
        self.mul(out, x, -1)

    def abs(self, out: Any, x: Any) -> None:
        self._emit(op.ABS, out, x)

    def pow(self, out: Any, x: Any, exponent: Any) -> None:
        _require(not torch.is_tensor(exponent) and exponent in (1, 2), "an exponent of 1 or 2")
        self.mul(out, x, x if exponent == 2 else 1)

    def clamp(self, out: Any, x: Any, low: Any = None, high: Any = None) -> None:
        low, high = -math.inf if low is None else low, math.inf if high is None else high
        _require(not torch.is_tensor(low) and not torch.is_tensor(high), "constant bounds")
        self._emit_float(op.CLAMP, out, x, low, high)

    def logical_not(self, out: Any, x: Any) -> None:
        _require(x.dtype is torch.bool, "a boolean operand")
        self._emit(op.SUBTRACT, out, 1, x)

    bitwise_not = logical_not

    def where(self, out: Any, condition: Any, x: Any, y: Any) -> None:
        self._emit_float(op.WHERE, out, condition, x, y)

    def masked_fill(self, out: Any, x: Any, mask: Any, value: Any) -> None:
        self.where(out, mask, value, x)

    def relu(self, out: Any, x: Any) -> None:
        self._emit(op.RELU, out, x)

    def threshold_backward(self, out: Any, grad: Any, x: Any, threshold: Any) -> None:
        _require(threshold == 0, "a threshold of 0")
        self._emit(op.RELU_BACKWARD, out, grad, x)

    def leaky_relu(self, out: Any, x: Any, slope: float = 0.01) -> None:
        self._emit(op.LEAK, out, x, x, slope)

    def leaky_relu_backward(self, out: Any, grad: Any, x: Any, slope: float, _: bool) -> None:
        self._emit(op.LEAK, out, grad, x, slope)

    def tanh(self, out: Any, x: Any) -> None:
        self._emit_float(op.TANH, out, x)

    def tanh_backward(self, out: Any, grad: Any, y: Any) -> None:
        self.mul(out, grad, self._compute(op.SUBTRACT, 1, self._compute(op.MULTIPLY, y, y)))

    def sigmoid(self, out: Any, x: Any) -> None:
        self._emit_float(op.SIGMOID, out, x)

    def sigmoid_backward(self, out: Any, grad: Any, y: Any) -> None:
        self.mul(out, grad, self._compute(op.MULTIPLY, y, self._compute(op.SUBTRACT, 1, y)))

    def mm(self, out: Any, x: Any, y: Any) -> None:
        _require(out.dtype is torch.float32 and out.is_contiguous(), "a dense float32 product")
        if not y.is_contiguous() and not y.t().is_contiguous():
            y = self._compute(op.COPY, y)
        if not x.is_contiguous() and not (x.t().is_contiguous() and y.is_contiguous()):
            x = self._compute(op.COPY, x)
        # Viewing a contiguous matrix normalises the stride of a dimension of size 1.
        x, y = (m.view(-1).view(m.shape) if m.is_contiguous() else m for m in (x, y))
        self._builder.emit(op.MATMUL, out.shape, out, x, y, option=x.shape[1])

    def addmm(self, out: Any, bias: Any, x: Any, y: Any) -> None:
        self.mm(out, x, y)
        self._emit(op.ACCUMULATE, out, bias, out)

    def sum(self, out: Any, x: Any, dims: Sequence[int] | None = None, _keep: bool = False) -> None:
        _require(out.dtype is torch.float32, "a float32 sum")
        rows = _view_reduction(x, dims or range(x.ndim))
        self._builder.emit(op.SUM, rows.shape, out.view(-1), rows)

    def mean(self, out: Any, x: Any, *args: Any) -> None:
        self.sum(out, x, *args)
        self.div(out, out, x.numel() // out.numel())

    def max(self, out: Any, x: Any, dim: int, _keep: bool = False) -> None:
        (values, indices), rows = out, _view_reduction(x, [dim])
        self._builder.emit(op.MAX, rows.shape, values.view(-1), rows, indices.view(-1))

    def argmax(self, out: Any, x: Any, dim: int, _keep: bool = False) -> None:
        self.max((self._builder.create_temporary(out.shape), out), x, dim)

    def _emit_indexing(self, opcode: int, out: Any, x: Any, indices: Sequence[Any]) -> None:
        matrix, values = (x, out) if opcode == op.TAKE else (out, x)
        _require(matrix.ndim == len(indices) == 2, "two indices into a matrix")
        _require(all(i.dtype not in (torch.bool, torch.float64) for i in indices), "integers")
        rows, columns, values = torch.broadcast_tensors(*indices, values)
        operands = (values, matrix) if opcode == op.TAKE else (matrix, values)
        shape = len(matrix) * op.SHAPE_RADIX + matrix.shape[1]
        self._builder.emit(opcode, rows.shape, *operands, rows, columns, option=shape)

    def _list_gather_indices(self, dim: int, index: Any) -> tuple[Any, Any]:
        _require(index.ndim == 2 and dim in (1, -1), "an index along the columns of a matrix")
        return self._builder.create_constant(torch.arange(len(index))[:, None]), index

    def gather(self, out: Any, x: Any, dim: int, index: Any) -> None:
        self._emit_indexing(op.TAKE, out, x, self._list_gather_indices(dim, index))

    def scatter_add(self, out: Any, x: Any, dim: int, index: Any, values: Any) -> None:
        _require(index.shape == values.shape, "one value for each index")
        self.index_put(out, x, self._list_gather_indices(dim, index), values, accumulate=True)

    def scatter(self, out: Any, x: Any, dim: int, index: Any, values: Any) -> None:
        _require(index.shape == values.shape, "one value for each index")
        self.index_put(out, x, self._list_gather_indices(dim, index), values)

    def index(self, out: Any, x: Any, indices: Sequence[Any]) -> None:
        self._emit_indexing(op.TAKE, out, x, indices)

    def index_put(
        self, out: Any, x: Any, indices: Sequence[Any], values: Any, accumulate: bool = False
    ) -> None:
        self._emit_float(op.COPY, out, x)
        if len(indices) > 1 or (mask := indices[0]).dtype is not torch.bool:
            self._emit_indexing(op.PUT_ADD if accumulate else op.PUT, out, values, indices)
        elif values.numel() == 1 and not accumulate:
            mask = mask.view(*mask.shape, *[1] * (out.ndim - mask.ndim))
            self.where(out, mask, values.view(()), out)
        else:
            _require(mask.numel() == out.numel() and not accumulate, "a mask of single elements")
            _require(len(values) == values.numel(), "one value for each selected element")
            operands = out.view(-1), values.view(-1), mask.view(-1)
            self._builder.emit(op.MASKED_PUT, (out.numel(),), *operands, option=len(values))

    def select_backward(self, out: Any, grad: Any, _shape: Any, dim: int, index: int) -> None:
        self._emit(op.COPY, out, 0)
        self._emit(op.COPY, out.select(dim, index), grad)

    def _emit_loss(self, out: Any, losses: Any, reduction: int) -> None:
        if reduction == _NO_REDUCTION:
            self.clone(out, losses)
        elif reduction == _MEAN:
            self.mean(out, losses)
        else:
            self.sum(out, losses)

    def _emit_loss_backward(
        self, out: Any, grad: Any, slopes: Any, reduction: int, factor: float
    ) -> None:
        factor /= out.numel() if reduction == _MEAN else 1
        self.mul(out, self._compute(op.MULTIPLY, slopes, factor), grad)

    def mse_loss(self, out: Any, x: Any, y: Any, reduction: int = _MEAN) -> None:
        errors = self._compute(op.SUBTRACT, x, y)
        self._emit_loss(out, self._compute(op.MULTIPLY, errors, errors), reduction)

    def mse_loss_backward(self, out: Any, grad: Any, x: Any, y: Any, reduction: int) -> None:
        self._emit_loss_backward(out, grad, self._compute(op.SUBTRACT, x, y), reduction, 2)

    def huber_loss(
        self, out: Any, x: Any, y: Any, reduction: int = _MEAN, delta: float = 1
    ) -> None:
        losses = self._compute(op.HUBER, self._compute(op.SUBTRACT, x, y), delta)
        self._emit_loss(out, losses, reduction)

    def huber_loss_backward(
        self, out: Any, grad: Any, x: Any, y: Any, reduction: int, delta: float
    ) -> None:
        slopes = self._compute(op.CLAMP, self._compute(op.SUBTRACT, x, y), -delta, delta)
        self._emit_loss_backward(out, grad, slopes, reduction, 1)

    def smooth_l1_loss(
        self, out: Any, x: Any, y: Any, reduction: int = _MEAN, beta: float = 1
    ) -> None:
        self.huber_loss(out, x, y, reduction, beta)
        self.div(out, out, beta)

    def smooth_l1_loss_backward(
        self, out: Any, grad: Any, x: Any, y: Any, reduction: int, beta: float
    ) -> None:
        self.huber_loss_backward(out, grad, x, y, reduction, beta)
        self.div(out, out, beta)


def _view_reduction(x: Any, dims: Sequence[int]) -> Any:
    """View `x` as a matrix, each row of which is reduced to one value."""
    reduced = sorted(dim % x.ndim for dim in dims)
    kept = [dim for dim in range(x.ndim) if dim not in reduced]
    return x.permute([*kept, *reduced]).view(math.prod(x.shape[dim] for dim in kept), -1)
