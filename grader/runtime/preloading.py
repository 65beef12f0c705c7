"""Import libraries before a kernel is confined, and detect an import of one that was left out."""

import gc
import importlib
import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from grader.models.libraries import LIBRARIES

_COMMON_MODULES = (
    "grader.runtime.kernel",
    "grader.runtime.gym_probe",
    "grader.runtime.forward_pass_tracker",
    "grader.runtime.network_inspection",
    "grader.runtime.sampling_tracker",
    "grader.runtime.saved_weights",
    # A kernel would import these as it starts.
    "ipykernel.debugger",
    "IPython.core.completerlib",
    "IPython.core.debugger",
    "IPython.core.oinspect",
    "tornado.platform.asyncio",
    "gymnasium.envs.classic_control",
)
_MATPLOTLIB_MODULES = (
    "matplotlib.pyplot",
    "matplotlib.backends.backend_agg",
    "matplotlib_inline.backend_inline",
)
_KERAS_MODULES = (
    "grader.runtime.acceleration",
    "grader.runtime.compiled_keras.installation",
    "grader.runtime.frameworks.keras",
    "grader.runtime.network_diagnosis.keras_observer",
    "grader.runtime.layer_export",
    "tensorflow.keras.models",
    "tensorflow.keras.layers",
)
# The first optimizer imports `_dynamo`.
_TORCH_MODULES = ("torch", "torch._dynamo", "grader.runtime.frameworks.torch")


def preload_common_modules() -> None:
    """Import what every kernel needs. `preload_libraries` must follow."""
    # Imports create little garbage, and collecting it would take a sixth of their time.
    gc.disable()
    # No client debugs a kernel.
    with _hide_packages("debugpy"):
        _import_modules(_COMMON_MODULES)


def preload_libraries(libraries: Collection[str]) -> None:
    """Import `libraries`, which are keys of `LIBRARIES`, and install the compatibility patches."""
    if "matplotlib" in libraries:
        _import_modules(_MATPLOTLIB_MODULES)
    if "keras" in libraries:
        # Keras would import these for its audio datasets and for `compat/keras_wrappers.py`.
        with _hide_packages("scipy.signal", "sklearn"):
            _import_modules(_KERAS_MODULES)
    if "torch" in libraries:
        # PyTorch is optional. A notebook that imports it gets the same error.
        with suppress(ImportError, OSError):
            _import_modules(_TORCH_MODULES)
            importlib.import_module("grader.runtime.torch_acceleration").import_patches()
    if "keras" not in libraries:
        # TensorBoard's marker for using its own file writer instead of importing TensorFlow.
        sys.modules["tensorboard.compat.notf"] = ModuleType("tensorboard.compat.notf")
    importlib.import_module("grader.runtime.compat").install()
    sys.meta_path.insert(0, _MissingLibraryFinder(libraries))
    # Collections then skip all that was imported, which also keeps those pages shared.
    gc.freeze()
    gc.enable()


def _import_modules(names: Collection[str]) -> None:
    for name in names:
        importlib.import_module(name)


@contextmanager
def _hide_packages(*names: str) -> Iterator[None]:
    """Make the packages `names` appear not to be installed, to skip optional imports of them."""
    hidden_names = set(names) - sys.modules.keys()
    sys.modules.update(dict.fromkeys(hidden_names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden_names:
            del sys.modules[name]


class _MissingLibraryFinder:
    """Exits the process when it imports a library that is not in `libraries`."""

    def __init__(self, libraries: Collection[str]) -> None:
        self._exit_codes = {
            package: library.exit_code
            for key, library in LIBRARIES.items()
            if key not in libraries
            for package in library.packages
        }

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if name not in self._exit_codes or (spec := PathFinder.find_spec(name)) is None:
            return None
        # In the loader, because libraries call `find_spec` to test what is installed.
        spec.loader = self  # type: ignore[assignment]
        return spec

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        os._exit(self._exit_codes[module.__name__])
