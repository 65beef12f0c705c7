"""Save and load models under the file names that Keras 2 accepted."""

from pathlib import Path
from typing import Any

import h5py
import keras
import tensorflow as tf
from keras.src.legacy.saving import legacy_h5_format

from grader.runtime.patching import patch_method

_HDF5_SUFFIXES = (".h5", ".hdf5")
# An .h5 file names these by their short names, which Keras 3 cannot look up again.
_LOSS_ALIASES = {"mse": keras.losses.mean_squared_error, "mae": keras.losses.mean_absolute_error}


def _add_suffix(path: object, suffix: str) -> str:
    """Return the path to write instead of `path`, which Keras 3 rejects, and create its parent."""
    target = Path(f"{path}{suffix}")
    target.parent.mkdir(parents=True, exist_ok=True)
    return str(target)


def _find_saved_file(path: object, suffix: str) -> object:
    return f"{path}{suffix}" if Path(f"{path}{suffix}").exists() else path


def install() -> None:
    @patch_method(keras.Model, "save_weights")
    def save_weights(original: Any, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("save_format", None)
        if str(filepath).endswith((".weights.h5", ".weights.json")):
            return original(model, filepath, *args, **kwargs)
        if not str(filepath).endswith(_HDF5_SUFFIXES):
            return original(model, _add_suffix(filepath, ".weights.h5"), *args, **kwargs)
        with h5py.File(filepath, "w") as file:
            return legacy_h5_format.save_weights_to_hdf5_group(file, model)

    @patch_method(keras.Model, "load_weights")
    def load_weights(original: Any, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        return original(model, _find_saved_file(filepath, ".weights.h5"), *args, **kwargs)

    @patch_method(keras.Model, "save")
    def save(original: Any, model: Any, filepath: Any, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("save_format", None)
        has_suffix = str(filepath).endswith((".keras", *_HDF5_SUFFIXES))
        return original(
            model, filepath if has_suffix else _add_suffix(filepath, ".keras"), *args, **kwargs
        )

    for module in {keras.models, keras.saving, tf.keras.models}:

        @patch_method(module, "load_model")
        def load_model(
            original: Any, filepath: Any, custom_objects: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            objects = {**_LOSS_ALIASES, **(custom_objects or {})}
            return original(_find_saved_file(filepath, ".keras"), objects, *args, **kwargs)
