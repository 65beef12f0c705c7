"""Install every fast path that needs PyTorch."""

import builtins

from grader.runtime.student_code import register_rewrite
from grader.runtime.torch_acceleration import (
    conversions,
    dense_chain,
    gradients,
    module_calls,
    module_state,
    optimizers,
    source_transforms,
)
from grader.runtime.torch_acceleration.traced_updates import replay


def install() -> None:
    # `replay` reads `forward` methods before the other rewrites change them.
    for module in (gradients, module_calls, module_state, optimizers, replay):
        module.install()
    vars(builtins)[source_transforms.CHAIN_FUNCTION] = dense_chain.run_chain
    vars(builtins)[source_transforms.SELECTION_FUNCTION] = conversions.select_function
    register_rewrite(source_transforms.LayerChainTransformer())
    register_rewrite(source_transforms.ConversionTransformer())
