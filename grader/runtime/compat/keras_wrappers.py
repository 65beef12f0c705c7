"""Load Keras's scikit-learn wrappers on first use, since Keras is imported without scikit-learn."""

import importlib
import sys
from functools import cache
from types import ModuleType
from typing import Any

_WRAPPER_NAMES = ("SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer")


@cache
def _reload_wrappers() -> ModuleType:
    for name in ("fixes", "utils", "sklearn_wrapper"):
        module = importlib.reload(sys.modules[f"keras.src.wrappers.{name}"])
    return module


def _get_wrapper(name: str) -> Any:
    if name not in _WRAPPER_NAMES:
        raise AttributeError(f"module 'keras.wrappers' has no attribute {name!r}")
    return getattr(_reload_wrappers(), name)


def install() -> None:
    for root in ("keras", "keras._tf_keras.keras", "tensorflow.keras"):
        module = importlib.import_module(f"{root}.wrappers")
        for name in _WRAPPER_NAMES:
            vars(module).pop(name, None)
        vars(module)["__getattr__"] = _get_wrapper
