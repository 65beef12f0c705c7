"""Remove PyTorch's per-call overhead from the training of small float32 networks on the CPU.

Tensors, autograd graphs and optimizer state remain PyTorch's own, so any call can fall back to it.
This module does not import PyTorch. A fork server that does should call `import_patches`, since the
kernels cannot be loaded from Numba's cache after confinement.
"""

import importlib
from types import ModuleType

import wrapt

from grader.runtime.torch_acceleration import replay_sampling

# The release whose internals the fast paths reproduce. Any other runs unaccelerated.
SUPPORTED_TORCH_VERSION = "2.16."


def install() -> None:
    """Enable the fast paths now if PyTorch is imported, and otherwise on its import.

    Call this before any other patch of PyTorch or `random`, since the fast paths bypass those.
    """
    replay_sampling.install()
    wrapt.register_post_import_hook(_patch_torch, "torch")


def import_patches() -> ModuleType | None:
    """Import PyTorch, and the fast paths if they support its release."""
    version = str(importlib.import_module("torch").__version__)
    is_supported = version.startswith(SUPPORTED_TORCH_VERSION)
    return importlib.import_module(f"{__name__}.patches") if is_supported else None


def _patch_torch(_torch: ModuleType) -> None:
    if patches := import_patches():
        patches.install()
