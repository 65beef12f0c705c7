"""Observe a PyTorch update, through the autograd graph of its loss."""

import math
import sys
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from grader.runtime.network_diagnosis.observation import (
    MIN_BROADCAST_SIZE,
    ForwardPass,
    UpdateObserver,
    extract_action_targets,
)
from grader.runtime.networks import to_array
from grader.runtime.student_code import get_calling_line

_MAX_NODES = 200
_LOSSES = {"MseLoss", "SmoothL1Loss", "HuberLoss", "L1Loss"}
_VIEWS = {"View", "UnsafeView", "Squeeze", "Unsqueeze", "Expand", "Clone", "ToCopy", "Alias"}
_SELECTIONS = {"Gather", "Index", "Select"}
_ARITHMETIC = {"Add", "Sub", "Rsub", "Neg", "Mul", "Sum", "Mean", "Stack", "Cat", "Where"}
_BROADCASTS = {"Sub", "Rsub", "Add", "Mul", "Expand"}
_ACTIVATIONS = {"Softmax": "softmax", "Relu": "relu", "Sigmoid": "sigmoid", "Tanh": "tanh"}
_LAYERS = {"Addmm", "Mm", "Bmm", "Convolution", "DenseChain"}


class TorchObserver(UpdateObserver):
    def install_hooks(self, model: Any) -> None:
        torch = sys.modules["torch"]
        self._gradient = gradient = self.weight.grad
        self._previous_gradient = None if gradient is None else to_array(gradient).copy()
        self._stale_norms: list[float] = []

        def record_module(module: Any, inputs: Any, outputs: Any) -> None:
            self._run_hook(self._record_module, module, inputs, outputs)

        def run_backward(original: Any, loss: Any, /, *args: Any, **kwargs: Any) -> Any:
            self._run_hook(self._record_gradient)
            self._run_hook(self._inspect_loss, loss)
            return original(loss, *args, **kwargs)

        handle = torch.nn.modules.module.register_module_forward_hook(record_module)
        self._cleanup.callback(handle.remove)
        self._patch_temporarily(torch.Tensor, "backward", run_backward)

    def inspect_update(self, model: Any, targets: Any) -> None:
        if self._stale_norms and self.weight.grad is self._gradient:
            self.observation.stale_gradient_norm = min(self._stale_norms)

    def _record_module(self, module: Any, inputs: Any, outputs: Any) -> None:
        if (weight := module._parameters.get("weight")) is not None:
            self._record_weight(weight)
        elif id(weight := next(module.parameters(), None)) in self.observation.queried_weights:
            # The outermost module returns last. Its caller is the line that queries the network.
            self.observation.queried_weights[id(weight)] = weight, get_calling_line()
        if inputs and getattr(outputs, "ndim", 0) in (1, 2):
            self.forward_passes.append(ForwardPass(inputs[0], outputs, get_calling_line()))

    def _record_gradient(self) -> None:
        """Record the norm of the gradient that `backward` is about to add to."""
        gradient = self.weight.grad
        values = np.zeros(1) if gradient is None else to_array(gradient)
        # A gradient that was scaled since the update, as an eligibility trace is, is deliberate.
        is_stale = self._stale_norms or np.array_equal(values, self._previous_gradient)  # type: ignore[arg-type]
        self._stale_norms.append(float(np.linalg.norm(values)) if is_stale else 0.0)

    def _inspect_loss(self, loss: Any) -> None:
        observation = self.observation
        if not observation.broadcast_size:
            observation.loss_location = get_calling_line()
        nodes = list(_iterate_nodes(loss.grad_fn))
        observation.broadcast_size = observation.broadcast_size or _find_broadcast_size(nodes)
        for node in nodes:
            if _is_regression(node):
                self._inspect_regression(node)

    def _inspect_regression(self, node: Any) -> None:
        observation, is_loss = self.observation, _get_kind(node) in _LOSSES
        output = _find_selected_output(node)
        targets = to_array(node._saved_target).copy() if is_loss else None
        if output is None and targets is not None:
            targets = extract_action_targets(
                np.atleast_2d(to_array(node._saved_self)), np.atleast_2d(targets)
            )
            output = None if targets is None else _skip_views(_list_inputs(node)[0])
        if output is None or len(shape := _get_shape(output)) > 2 or shape[-1] < 2:
            return
        if not any(getattr(leaf, "variable", None) is self.weight for leaf in _iterate_all(output)):
            return
        activation = _ACTIVATIONS.get(_get_kind(output), "")
        # The nearest module, since a functional activation or a dueling sum is not one.
        passes = {p.outputs.grad_fn: p for p in reversed(self.forward_passes)}
        nearest = next((passes[n] for n in _iterate_nodes(output) if n in passes), None)
        if activation:
            values = output._saved_result
        elif nearest:
            values = nearest.outputs
        else:
            return
        observation.q_values = np.atleast_2d(to_array(values)).copy()
        observation.targets = None if targets is None else targets.ravel()
        observation.output_activation = activation
        observation.output_location = nearest.location if nearest else None


def _get_kind(node: Any) -> str:
    return type(node).__name__.partition("Backward")[0]


def _get_shape(node: Any) -> tuple[int, ...]:
    """Return the shape of the tensor that `node`'s operation produced."""
    return tuple(node._input_metadata[0].shape)


def _list_inputs(node: Any) -> list[Any]:
    return [source for source, _ in node.next_functions if source is not None]


def _iterate_all(root: Any, stop_kinds: Container[str] = ()) -> Iterator[Any]:
    """Yield the nodes that `root` depends on, the nearest first, and none below `stop_kinds`."""
    queue, seen = [root], {root}
    for node in queue:
        yield node
        if _get_kind(node) not in stop_kinds and len(queue) < _MAX_NODES:
            inputs = [source for source in _list_inputs(node) if source not in seen]
            queue += inputs
            seen.update(inputs)


def _iterate_nodes(root: Any) -> Iterator[Any]:
    """Yield the nodes from `root` to the last layer of each network."""
    return _iterate_all(root, _LAYERS)


def _is_regression(node: Any) -> bool:
    kind = _get_kind(node)
    is_square = kind == "Pow" and getattr(node, "_saved_exponent", 0) == 2
    return is_square or kind in _LOSSES or kind == "Abs"


def _skip_views(node: Any) -> Any:
    while _get_kind(node) in _VIEWS | _SELECTIONS:
        node = _list_inputs(node)[0]
    return node


def _find_selected_output(regression: Any) -> Any:
    """Return the node whose entries `regression` selects. A policy's logarithm hides it."""
    queue = _list_inputs(regression)
    for node in queue:
        kind, inputs = _get_kind(node), _list_inputs(node)
        if kind in _SELECTIONS:
            return _skip_views(node)
        if kind == "Sum" and _get_kind(inputs[0]) == "Mul":
            # A product with a one-hot mask.
            factors = _list_inputs(inputs[0])
            return _skip_views(factors[0]) if len(factors) == 1 else None
        if kind in _VIEWS | _ARITHMETIC and len(queue) < _MAX_NODES:
            queue += inputs
    return None


def _find_broadcast_size(nodes: list[Any]) -> int:
    """Return n if an operation of the loss makes an (n, n) tensor from n predictions."""
    layer_widths = {_get_shape(node)[-1] for node in nodes if _get_kind(node) in _LAYERS}
    for node in nodes:
        if _get_kind(node) in _BROADCASTS and len(shape := _get_shape(node)) == 2:
            size = shape[0]
            is_square = shape[1] == size >= MIN_BROADCAST_SIZE and size not in layer_widths
            if is_square and any(math.prod(_get_shape(n)) == size for n in _list_inputs(node)):
                return size
    return 0
