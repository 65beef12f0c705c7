"""Run a region and its backward pass on PyTorch, without side effects, and compile what it ran."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from grader.runtime.torch_acceleration import forward_hooks
from grader.runtime.torch_acceleration.traced_updates.lowering import Lowering
from grader.runtime.torch_acceleration.traced_updates.program import Program, ProgramBuilder
from grader.runtime.torch_acceleration.traced_updates.signatures import UnsupportedUpdateError

_RESULT_DTYPES = (torch.float32, torch.int64, torch.bool)
# Relative to the largest value of a tensor.
_TOLERANCE = 1e-3


class CompiledUpdate(NamedTuple):
    """The program returns the gradients, and then the region's outputs.

    Attributes:
        param_indices: For each gradient, the index of its parameter among the input tensors.
        weight_indices: The same for the `weight` of each module that the region calls.
        training_inputs: The first input of each shape that a module received with gradients.
        last_output: The output of the last module that returned a batch.
    """

    program: Program
    param_indices: list[int]
    weight_indices: list[int]
    training_inputs: list[Any]
    last_output: Any


class _Tracer(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, builder: ProgramBuilder) -> None:
        super().__init__()
        self._builder, self._lowering = builder, Lowering(builder)

    def __torch_dispatch__(self, operation: Any, _types: Any, args: Any, kwargs: Any = None) -> Any:
        builder, kwargs = self._builder, kwargs or {}
        name = operation.overloadpacket.__name__.removesuffix("_")
        lower = getattr(self._lowering, name, None)
        is_view = lower is None and (operation.is_view or name == "_unsafe_view")
        tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
        # These checks precede the operation, which might draw a random number or change an input.
        if lower is None and not is_view:
            raise UnsupportedUpdateError(f"{operation} has no translation")
        if name != "lift_fresh" and not all(map(builder.is_known, tensors)):
            raise UnsupportedUpdateError(f"{operation} reads a tensor that is not an input")
        if operation._schema.is_mutable and ("out" in kwargs or builder.is_input(args[0])):
            raise UnsupportedUpdateError(f"{operation} may change an input")
        result = operation(*args, **kwargs)
        for tensor in tree_leaves(result):
            dtypes = (args[0].dtype,) if is_view else _RESULT_DTYPES
            if tensor.dtype not in dtypes or not tensor.is_cpu:
                raise UnsupportedUpdateError(f"{operation} returns {tensor.dtype}")
            builder.add_temporary(tensor)
        if lower is not None:
            with torch.no_grad():
                lower(result, *args, **kwargs)
        return result


@contextmanager
def _replace_hooks(hooks: list[Any], hook: Callable[..., None]) -> Iterator[None]:
    saved_hooks, hooks[:] = hooks[:], [hook]
    try:
        yield
    finally:
        hooks[:] = saved_hooks


def compile_update(source: str, values: Sequence[Any], tensors: list[Any]) -> CompiledUpdate:
    """Trace the function `region` in `source` on `values`, which hold the input `tensors`.

    Raises:
        Exception: The region failed, or its program would not be equivalent to it.
    """
    namespace: dict[str, Any] = {}
    exec(source, namespace)
    # As an index they are equivalent, but NumPy could read a tensor without the tracer seeing it.
    values = [range if value is np.arange else value for value in values]
    builder, params = ProgramBuilder(tensors), [t for t in tensors if t.requires_grad]
    training_inputs: list[Any] = []
    calls: list[tuple[Any, list[Any]]] = []
    with (
        warnings.catch_warnings(action="ignore"),
        _replace_hooks(forward_hooks.training_input_hooks, training_inputs.append),
        _replace_hooks(forward_hooks.output_hooks, lambda *call: calls.append(call)),
        _Tracer(builder),
    ):
        loss, *outputs = namespace["region"](*values)
        grads = torch.autograd.grad(loss, params, allow_unused=True)
    batches = [output.detach() for output, _ in calls if output.ndim]
    # The runtime reads the action values from a forward pass on a single observation.
    if any(batch.ndim < 2 or len(batch) < 2 for batch in batches):
        raise UnsupportedUpdateError("A module was called on a single observation")
    if any(builder.is_input(output) or _has_usable_graph(output, params) for output in outputs):
        raise UnsupportedUpdateError("An output is a view of an input, or can be differentiated")
    gradients = {id(p): grad for p, grad in zip(params, grads, strict=True) if grad is not None}
    results = [result.detach() for result in (*gradients.values(), *outputs)]
    for result in results:
        builder.add_output(result)
    program = builder.build_program()
    _verify_results(program.compute_outputs(tensors), results)
    indices = {id(tensor): index for index, tensor in enumerate(tensors)}
    return CompiledUpdate(
        program,
        [indices[param_id] for param_id in gradients],
        list({indices[id(weight)]: None for _, weights in calls for weight in weights}),
        list({batch.shape: batch.detach() for batch in training_inputs}.values()),
        batches[-1],
    )


def _has_usable_graph(output: Any, params: list[Any]) -> bool:
    """Whether the notebook could still differentiate `output`, after the loss's backward pass."""
    try:
        torch.autograd.grad(output.sum(), params, retain_graph=True, allow_unused=True)
    except RuntimeError:
        return False
    return True


def _verify_results(actual: list[Any] | None, expected: list[Any]) -> None:
    if actual is None:
        raise UnsupportedUpdateError("The program rejected the traced inputs")
    for result, reference in zip(actual, expected, strict=True):
        tolerance = _TOLERANCE * reference.double().abs().max() + 1e-9
        if not (result.double() - reference.double()).abs().max() <= tolerance:
            raise UnsupportedUpdateError("The program did not reproduce the traced results")
