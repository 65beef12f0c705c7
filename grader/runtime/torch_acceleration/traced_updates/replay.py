"""Run a region through its compiled program, once its signature has recurred."""

import builtins
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from grader.runtime.student_code import register_rewrite
from grader.runtime.torch_acceleration.forward_hooks import output_hooks, training_input_hooks
from grader.runtime.torch_acceleration.module_hooks import GLOBAL_HOOKS
from grader.runtime.torch_acceleration.tensor_memory import LayoutCache
from grader.runtime.torch_acceleration.traced_updates import regions, signatures
from grader.runtime.torch_acceleration.traced_updates.program import CONVERTED_DTYPES
from grader.runtime.torch_acceleration.traced_updates.tracing import CompiledUpdate, compile_update

# A trace costs as much as tens of updates, so the required run count doubles as traces accumulate.
_MIN_RUN_COUNT, _TRACES_PER_DOUBLING = 4, 16
# A region is abandoned once its failed traces outnumber its successful ones by this many.
_MAX_FAILURE_SURPLUS = 3
# By a region's source.
_trace_counts: Counter[str] = Counter()
_failure_surpluses: Counter[str] = Counter()


@dataclass(slots=True)
class _Variant:
    """A region with one signature."""

    run_count: int = 0
    was_traced: bool = False
    compiled: CompiledUpdate | None = None


def _create_variant(tensors: Sequence[Any], _key: object) -> _Variant | None:
    # Any other tensor that requires a gradient may have a graph of its own.
    has_graph = any(t.requires_grad and type(t) is not torch.nn.Parameter for t in tensors)
    return None if has_graph else _Variant()


_variants = LayoutCache(_create_variant, (torch.float32, *CONVERTED_DTYPES))


@dataclass(slots=True)
class ComputedUpdate:
    """The results of a region, whose gradients have not been added to the parameters yet."""

    outputs: list[Any]
    params: list[Any]
    gradients: list[Any]

    def accumulate_gradients(self) -> None:
        for param, gradient in zip(self.params, self.gradients, strict=True):
            if param.grad is None:
                param.grad = gradient
            else:
                param.grad.detach().add_(gradient)


def compute_update(source: str, *values: Any) -> ComputedUpdate | None:
    """Return the results of the region `source` on `values`, or None if PyTorch must run it."""
    if _failure_surpluses.get(source, 0) >= _MAX_FAILURE_SURPLUS:
        return None
    if any(GLOBAL_HOOKS) or not torch.is_grad_enabled() or torch.is_anomaly_enabled():
        return None
    try:
        signature, tensors = signatures.describe_inputs(values)
    except signatures.UnsupportedUpdateError, AttributeError, KeyError, NameError, TypeError:
        return None
    variant = _variants.get_layout(tensors, (source, signature, torch.get_default_dtype()))
    if variant is None:
        return None
    if not variant.was_traced:
        _trace_if_recurring(variant, source, values, tensors)
    compiled = variant.compiled
    if compiled is None or (results := compiled.program.compute_outputs(tensors)) is None:
        return None
    for input_hook in training_input_hooks:
        for batch in compiled.training_inputs:
            input_hook(batch)
    weights = [tensors[index] for index in compiled.weight_indices]
    for output_hook in output_hooks:
        output_hook(compiled.last_output, weights)
    params = [tensors[index] for index in compiled.param_indices]
    return ComputedUpdate(results[len(params) :], params, results[: len(params)])


def _trace_if_recurring(
    variant: _Variant, source: str, values: Sequence[Any], tensors: list[Any]
) -> None:
    variant.run_count += 1
    if variant.run_count >= _MIN_RUN_COUNT << _trace_counts[source] // _TRACES_PER_DOUBLING:
        variant.was_traced = True
        _trace_counts[source] += 1
        # If the error is the notebook's, its own statements raise it next.
        with suppress(Exception):
            variant.compiled = compile_update(source, values, tensors)
        _failure_surpluses[source] += 1 if variant.compiled is None else -1


def install() -> None:
    vars(builtins)[regions.UPDATE_FUNCTION] = compute_update
    vars(builtins)[regions.DECLARATION_FUNCTION] = signatures.declare_pure
    # An input of a branch that is not taken may not exist. The region raises any other error again.
    vars(builtins)[regions.INPUT_ERROR] = Exception
    register_rewrite(regions.UpdateTransformer())
