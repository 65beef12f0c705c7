"""Assemble the instructions of a trace. A tensor stands for its storage, offset and strides."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from grader.runtime.numba_support.jit import Float32Array, Int64Array
from grader.runtime.torch_acceleration.kernels import interpreter
from grader.runtime.torch_acceleration.tensor_memory import get_addresses
from grader.runtime.torch_acceleration.traced_updates.signatures import UnsupportedUpdateError

CONVERTED_DTYPES = {
    torch.int64: interpreter.INT64,
    torch.bool: interpreter.BOOL,
    torch.float64: interpreter.FLOAT64,
}
# In elements: 16 MB, far beyond the networks whose time is PyTorch's overhead.
_MAX_ARENA_SIZE = 2**22
_ALIGNMENT = 16
# Programs run one at a time, and share their temporary memory so that it stays in the cache.
_allocation = np.empty(_MAX_ARENA_SIZE + _ALIGNMENT, np.float32)
_arena = _allocation[-_allocation.ctypes.data // 4 % _ALIGNMENT :]


class Program(NamedTuple):
    instructions: Int64Array
    constants: Float32Array
    output_templates: list[Any]

    def compute_outputs(self, inputs: list[Any]) -> list[Any] | None:
        """Return new output tensors, or None if the values of `inputs` need PyTorch."""
        outputs = list(map(torch.empty_like, self.output_templates))
        addresses = get_addresses(inputs + outputs)
        is_valid = interpreter.run_program(self.instructions, addresses, _arena, self.constants)
        return outputs if is_valid else None


@dataclass(eq=False)
class _Buffer:
    # Referenced, so that the address of its storage is not reused.
    tensor: Any
    slot: int = interpreter.ARENA_SLOT
    # What to add to a view's storage offset. In the arena, `_allocate_arena` adds to this.
    offset: int = 0
    is_input: bool = False


class _Operand(NamedTuple):
    buffer: _Buffer
    offset: int
    strides: tuple[int, ...]


def _get_storage_key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class ProgramBuilder:
    """Its methods raise UnsupportedUpdateError for what the interpreter cannot express."""

    def __init__(self, inputs: Sequence[Any]) -> None:
        self._buffers: dict[int, _Buffer] = {}
        self._instructions: list[tuple[tuple[int, ...], list[_Operand]]] = []
        self._constants: list[float] = [0.0]
        self._output_templates: list[Any] = []
        self._slots = itertools.count()
        for tensor in inputs:
            if _get_storage_key(tensor) in self._buffers:
                raise UnsupportedUpdateError("Two inputs share a storage")
            buffer = _Buffer(tensor, offset=-tensor.storage_offset(), is_input=True)
            self._buffers[_get_storage_key(tensor)] = buffer
            if tensor.dtype is torch.float32:
                buffer.slot = next(self._slots)
            else:
                source = _Operand(_Buffer(tensor, next(self._slots)), 0, (1, 0))
                header = interpreter.LOAD, tensor.numel(), 1, CONVERTED_DTYPES[tensor.dtype]
                self._instructions.append((header, [self._get_operand(tensor.view(-1)), source]))

    def is_known(self, tensor: Any) -> bool:
        return _get_storage_key(tensor) in self._buffers

    def is_input(self, tensor: Any) -> bool:
        return self._buffers[_get_storage_key(tensor)].is_input

    def add_temporary(self, tensor: Any) -> Any:
        self._buffers.setdefault(_get_storage_key(tensor), _Buffer(tensor))
        return tensor

    def create_temporary(self, shape: Sequence[int]) -> Any:
        return self.add_temporary(torch.empty(shape, dtype=torch.float32))

    def create_constant(self, value: Any) -> Any:
        """Return a tensor that always has the current value of the number or tensor `value`."""
        constant = torch.as_tensor(value).to(torch.float32, copy=True).contiguous()
        buffer = _Buffer(constant, interpreter.CONSTANT_SLOT, len(self._constants))
        self._buffers[_get_storage_key(constant)] = buffer
        self._constants += constant.flatten().tolist()
        return constant

    def emit(self, opcode: int, shape: Sequence[int], *operands: Any, option: int = 0) -> None:
        """Append an instruction on `operands`, which are vectors or matrices."""
        rows, columns = (*shape, 1)[:2]
        header = opcode, rows, columns, option
        self._instructions.append((header, list(map(self._get_operand, operands))))

    def emit_elementwise(self, opcode: int, out: Any, *arguments: Any) -> Any:
        """Append an instruction that broadcasts numbers and tensors to `out`, and return `out`."""
        tensors = [a if torch.is_tensor(a) else self.create_constant(a) for a in arguments]
        views = [tensor.expand(out.shape).squeeze() for tensor in (out, *tensors)]
        if all(view.ndim < 2 or view.is_contiguous() or not any(view.stride()) for view in views):
            views = [view.view(1, -1) for view in views]
        self.emit(opcode, views[0].shape, *views)
        return out

    def add_output(self, tensor: Any) -> None:
        template = torch.empty(tensor.shape, dtype=tensor.dtype)
        buffer = self._buffers[_get_storage_key(template)] = _Buffer(template, next(self._slots))
        self._output_templates.append(template)
        if tensor.dtype is torch.float32:
            self.emit_elementwise(interpreter.COPY, template, tensor)
        else:
            dense = self.create_temporary(tensor.shape)
            self.emit_elementwise(interpreter.COPY, dense, tensor)
            option = CONVERTED_DTYPES[buffer.tensor.dtype]
            shape = (tensor.numel(),)
            self.emit(interpreter.STORE, shape, template.view(-1), dense.view(-1), option=option)

    def build_program(self) -> Program:
        self._allocate_arena()
        rows = []
        for header, operands in self._instructions:
            fields = [(o.buffer.slot, o.buffer.offset + o.offset, *o.strides) for o in operands]
            fields += [(interpreter.CONSTANT_SLOT, 0, 0, 0)] * (4 - len(fields))
            rows.append([*header, *itertools.chain(*fields)])
        constants = np.array(self._constants, np.float32)
        return Program(np.array(rows, np.int64), constants, self._output_templates)

    def _get_operand(self, view: Any) -> _Operand:
        if view.ndim > 2 or not view.numel():
            raise UnsupportedUpdateError(f"An operand has the shape {view.shape}")
        strides = (*view.stride(), 0, 0)[:2]
        return _Operand(self._buffers[_get_storage_key(view)], view.storage_offset(), strides)

    def _allocate_arena(self) -> None:
        """Give each temporary an offset. It reuses that of an equally large one that is dead."""
        uses = [
            dict.fromkeys(o.buffer for o in operands if o.buffer.slot == interpreter.ARENA_SLOT)
            for _, operands in self._instructions
        ]
        last_uses = {buffer: index for index, buffers in enumerate(uses) for buffer in buffers}
        allocations: dict[_Buffer, tuple[int, int]] = {}
        free_offsets: dict[int, list[int]] = {}
        arena_size = 0
        for index, buffers in enumerate(uses):
            for buffer in (buffer for buffer in buffers if buffer not in allocations):
                tensor = buffer.tensor
                capacity = tensor.untyped_storage().nbytes() // tensor.element_size()
                size = -(-(tensor.numel() if buffer.is_input else capacity) // _ALIGNMENT)
                if not free_offsets.setdefault(size, []):
                    free_offsets[size].append(arena_size)
                    arena_size += size * _ALIGNMENT
                allocations[buffer] = size, free_offsets[size].pop()
                buffer.offset += allocations[buffer][1]
            for size, offset in (allocations[b] for b in buffers if last_uses[b] == index):
                free_offsets[size].append(offset)
        if arena_size > _MAX_ARENA_SIZE:
            raise UnsupportedUpdateError(f"The temporaries have {arena_size} elements")
