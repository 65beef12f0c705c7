"""Run a chain of linear layers and ReLUs as one kernel, and as one node of the autograd graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.autograd import forward_ad
from torch.nn import LeakyReLU, Linear, ReLU, functional

from grader.runtime.torch_acceleration.forward_hooks import output_hooks, training_input_hooks
from grader.runtime.torch_acceleration.kernels import chains
from grader.runtime.torch_acceleration.module_hooks import GLOBAL_HOOKS, is_customized
from grader.runtime.torch_acceleration.tensor_memory import LayoutCache, get_addresses

# Beyond this many multiplications in a forward pass, PyTorch's overhead is negligible.
_MAX_MULTIPLICATIONS = 50_000_000
_NO_ACTIVATION = 1.0
_FORWARD_METHODS = {cls: cls.forward for cls in (Linear, ReLU, LeakyReLU)}
_SLOPES_BY_FUNCTION_ID = {
    id(functional.relu): 0.0,
    id(torch.relu): 0.0,
    id(functional.leaky_relu): 0.01,
}


class _Layout(NamedTuple):
    widths: NDArray[np.int64]
    slopes: NDArray[np.float32]
    row_count: int
    input_size: int
    # For `empty_like`, which allocates faster than any other function.
    param_templates: list[Any]
    output_template: Any
    hidden_template: Any
    requires_grad: bool


def _build_layout(tensors: Sequence[Any], key: Any) -> _Layout | None:
    """`tensors` is the input, followed by each layer's weight and bias."""
    x, *params = tensors
    widths = list(x.shape[-1:])
    for weight, bias in zip(params[::2], params[1::2], strict=True):
        if not widths or bias.ndim != 1 or weight.shape != (len(bias), widths[-1]):
            return None
        widths.append(len(bias))
    row_count = x.numel() // widths[0]
    if row_count * sum(param.numel() for param in params) > _MAX_MULTIPLICATIONS:
        return None
    requires_grad = any(tensor.requires_grad for tensor in tensors)
    if requires_grad and not all(param.requires_grad for param in params):
        return None
    return _Layout(
        np.array(widths, np.int64),
        np.array(key[-1], np.float32),
        row_count,
        x.numel(),
        [torch.empty_like(param) for param in params],
        x.new_empty((*x.shape[:-1], widths[-1])),
        x.new_empty(row_count * sum(widths[1:-1])),
        requires_grad,
    )


_layouts = LayoutCache(_build_layout)
_backward_layouts = LayoutCache(lambda _tensors, _key: True)


def is_fusable_module(module: Any) -> bool:
    return type(module) in _FORWARD_METHODS


def run_chain(x: Any, *layers: Any) -> Any:
    """Return the result of passing `x` through `layers`, or None if PyTorch must compute it."""
    if type(x) is not torch.Tensor or x.is_nested or any(GLOBAL_HOOKS):
        return None
    tensors, slopes = [x], []
    for layer in layers:
        layer_class = type(layer)
        if layer_class in _FORWARD_METHODS:
            if is_customized(layer) or layer_class.forward is not _FORWARD_METHODS[layer_class]:
                return None
            if layer_class is Linear:
                tensors += layer._parameters.get("weight"), layer._parameters.get("bias")
                slopes.append(_NO_ACTIVATION)
                continue
            slope = 0.0 if layer_class is ReLU else layer.negative_slope
            # At zero, a leaky ReLU differs from a ReLU on infinite values.
            if layer_class is LeakyReLU and not (type(slope) is float and 0 < slope < 1):
                return None
        else:
            slope = _SLOPES_BY_FUNCTION_ID.get(id(layer))
        if slope is None or not slopes or slopes[-1] != _NO_ACTIVATION:
            return None
        slopes[-1] = slope
    layout = _layouts.get_layout(tensors, (id(layers[0]), x.shape, tuple(slopes)))
    if layout is None or forward_ad._current_level >= 0:
        return None
    if is_training := torch.is_grad_enabled():
        for input_hook in training_input_hooks:
            input_hook(x)
    if is_training and layout.requires_grad:
        output = _apply_function(layout, *tensors)
    else:
        output = _compute_output(layout, tensors)
    for output_hook in output_hooks:
        output_hook(output, tensors[1::2])
    return output


def _compute_output(layout: _Layout, tensors: Sequence[Any], hidden_address: int = 0) -> Any:
    output = torch.empty_like(layout.output_template)
    addresses = get_addresses((output, *tensors))
    chains.run_forward(addresses, layout.widths, layout.slopes, layout.row_count, hidden_address)
    return output


class DenseChain(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, layout: _Layout, *tensors: Any) -> Any:
        hidden = torch.empty_like(layout.hidden_template)
        output = _compute_output(layout, tensors, hidden.data_ptr())
        context.layout, context.params = layout, tensors[1:]
        # Save what PyTorch's own nodes do, so that the same in-place changes are errors. A
        # detached weight keeps its values if `.data` is assigned, as their transposed view does.
        x, weights = tensors[0], tensors[1::2] if tensors[0].requires_grad else tensors[3::2]
        activated_output = output if layout.slopes[-1] != _NO_ACTIVATION else None
        context.save_for_backward(activated_output, hidden, x, *map(torch.Tensor.detach, weights))
        return output

    @staticmethod
    def backward(context: Any, output_grad: Any) -> Any:
        layout, has_input_grad = context.layout, context.needs_input_grad[1]
        output, hidden, x, *weights = context.saved_tensors
        output_grad = output_grad.contiguous()
        is_dense = _backward_layouts.get_layout((output_grad, x), id(layout))
        if torch.is_grad_enabled() or not is_dense or x.numel() != layout.input_size:
            return None, *_differentiate_with_torch(layout, [x, *context.params], output_grad)
        grads = list(map(torch.empty_like, layout.param_templates))
        input_grad = torch.empty_like(x) if has_input_grad else None
        # The kernel ignores the tensors that `x` and `output_grad` substitute for here.
        output = output_grad if output is None else output
        if has_input_grad:
            tensors = output_grad, output, hidden, x, *weights, *grads, input_grad
        else:
            tensors = output_grad, output, hidden, x, x, *weights, *grads
        addresses = get_addresses(tensors)
        chains.run_backward(
            addresses, layout.widths, layout.slopes, layout.row_count, has_input_grad
        )
        return None, input_grad, *grads


# `Function.apply` only adds the handling of `torch.func` transforms, which the guard excludes.
_apply_function = super(torch.autograd.Function, DenseChain).apply


def _differentiate_with_torch(layout: _Layout, tensors: list[Any], output_grad: Any) -> list[Any]:
    """Return the gradients of `tensors` from PyTorch's operations, which are differentiable."""
    creates_graph = torch.is_grad_enabled()
    with torch.enable_grad():
        # Views, so that the hooks of `tensors` do not run for this inner differentiation.
        x, *params = views = [tensor.view_as(tensor) for tensor in tensors]
        for weight, bias, slope in zip(params[::2], params[1::2], layout.slopes, strict=True):
            x = functional.linear(x, weight, bias)
            x = functional.leaky_relu(x, float(slope)) if slope else x.relu()
    inputs = [view for view in views if view.requires_grad]
    grads = torch.autograd.grad(x, inputs, output_grad, create_graph=creates_graph)
    return [None] * (len(tensors) - len(grads)) + list(grads)
