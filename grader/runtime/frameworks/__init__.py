"""One adapter for each deep learning framework that notebooks may use."""

import pkgutil
import sys
from collections.abc import Callable
from functools import cache, partial

import wrapt

from grader.runtime.frameworks.base import FrameworkAdapter

# By package. An adapter's module may import its framework, so it is loaded after that package.
_ADAPTER_CLASSES = {"keras": "KerasAdapter", "torch": "TorchAdapter"}
FRAMEWORK_PACKAGES = ("keras", "tensorflow", "torch")


@cache
def _load_adapter(package: str) -> FrameworkAdapter:
    adapter_class = pkgutil.resolve_name(f"{__name__}.{package}:{_ADAPTER_CLASSES[package]}")
    adapter: FrameworkAdapter = adapter_class()
    return adapter


def find_adapter(value: object) -> FrameworkAdapter | None:
    """Return the adapter for `value`, or None if `value` is not a network."""
    for package in _ADAPTER_CLASSES:
        if package in sys.modules and (adapter := _load_adapter(package)).is_network(value):
            return adapter
    return None


def register_import_hook(hook: Callable[[FrameworkAdapter], None]) -> None:
    """Call `hook` with each framework's adapter: now if it is imported, otherwise on its import."""
    for package in _ADAPTER_CLASSES:
        call_hook = partial(lambda bound, _module: hook(_load_adapter(bound)), package)
        wrapt.register_post_import_hook(call_hook, package)
