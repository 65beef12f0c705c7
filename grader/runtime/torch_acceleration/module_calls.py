"""Report module calls to the runtime's hooks, and fuse the layers of a `Sequential`."""

from itertools import groupby
from typing import Any

import torch
from torch.nn import Module, Sequential

from grader.runtime.torch_acceleration import dense_chain, forward_hooks
from grader.runtime.torch_acceleration.forward_hooks import output_hooks, training_input_hooks
from grader.runtime.torch_acceleration.replacement import replace_function


def install() -> None:
    original_call, original_getattr = Module.__call__, Module.__getattr__
    is_grad_enabled = torch.is_grad_enabled
    forward_hooks.is_active = True

    @replace_function(Module, "__call__")
    def call_module(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if args and is_grad_enabled():
            for input_hook in training_input_hooks:
                input_hook(args[0])
        output = original_call(self, *args, **kwargs)
        weight = self._parameters.get("weight")
        for output_hook in output_hooks:
            output_hook(output, [] if weight is None else [weight])
        return output

    @replace_function(Module, "__getattr__")
    def get_member(self: Any, name: str) -> Any:
        # A name is never both a submodule and a parameter or buffer.
        modules = self.__dict__.get("_modules", ())
        return modules[name] if name in modules else original_getattr(self, name)

    @replace_function(Sequential, "forward")
    def run_sequential(self: Any, input: Any) -> Any:
        for is_fusable, group in groupby(self, dense_chain.is_fusable_module):
            layers = tuple(group)
            is_chain = is_fusable and len(layers) > 1
            if is_chain and (output := dense_chain.run_chain(input, *layers)) is not None:
                input = output
            else:
                for layer in layers:
                    input = layer(input)
        return input
