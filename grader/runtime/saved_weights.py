"""Preserve submitted weights, whatever this attempt's training saves or learns."""

import builtins
import io
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import wrapt

from grader.runtime import frameworks, networks
from grader.runtime.frameworks.base import FrameworkAdapter
from grader.runtime.patching import patch_method
from grader.runtime.recorder import TrainingRecorder


class SavedWeightsTracker:
    """Restores a submitted file before each read, and snapshots the networks loaded from it.

    Args:
        recorder: The recorder of this attempt.
        paths: The files that may contain weights, relative to the notebook's directory.

    Attributes:
        files_read: The names of those files that the notebook opened for reading.
    """

    def __init__(self, recorder: TrainingRecorder, paths: list[str]) -> None:
        self.files_read: set[str] = set()
        self._recorder = recorder
        self._contents = {os.path.abspath(path): Path(path).read_bytes() for path in paths}  # noqa: PTH100
        self._update_count_at_read: int | None = None
        # By the id of a network: the network, and the function that restores its weights.
        self._snapshots: dict[int, tuple[Any, Callable[[], object]]] = {}
        if paths:
            self._patch_file_access()
            frameworks.register_import_hook(self._patch_framework)

    def restore_weights(self) -> None:
        """Undo the training of the networks that were loaded from a submitted file."""
        self._update_count_at_read = None
        for _, restore in self._snapshots.values():
            restore()

    def has_loaded_any(self, weights: list[Any]) -> bool:
        """Whether any of `weights` belongs to a network that was loaded from a submitted file."""
        if self.files_read and not self._snapshots:
            # A network can also be unpickled, in which case only the file access is observed.
            return bool(weights) and not any(map(self._recorder.was_trained, weights))
        loaded = {id(w) for net, _ in self._snapshots.values() for w in networks.get_weights(net)}
        return any(id(weight) in loaded for weight in weights)

    def _restore_file(self, file: Any, mode: str) -> None:
        if not isinstance(file, str | os.PathLike) or not mode.startswith("r"):
            return
        path = os.path.abspath(file)  # noqa: PTH100
        if path in self._contents:
            Path(path).write_bytes(self._contents[path])
            self.files_read.add(Path(path).name)
            self._update_count_at_read = self._recorder.update_count

    def _snapshot_network(self, network: Any) -> None:
        """Weights that are set between a file read and the next update come from that file."""
        follows_read = self._update_count_at_read == self._recorder.update_count
        if follows_read and (adapter := frameworks.find_adapter(network)):
            self._snapshots[id(network)] = network, adapter.snapshot_weights(network)

    def _patch_file_access(self) -> None:
        def open_file(original: Any, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
            self._restore_file(file, mode)
            return original(file, mode, *args, **kwargs)

        for owner in (builtins, io):
            patch_method(owner, "open")(open_file)

        def open_hdf5_file(
            original: Any, file: Any, name: Any, mode: str = "r", *args: Any, **kwargs: Any
        ) -> None:
            self._restore_file(name, mode)
            original(file, name, mode, *args, **kwargs)

        wrapt.register_post_import_hook(
            lambda h5py: patch_method(h5py.File, "__init__")(open_hdf5_file), "h5py"
        )

    def _patch_framework(self, adapter: FrameworkAdapter) -> None:
        def set_weights(original: Any, network: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = original(network, *args, **kwargs)
            self._snapshot_network(network)
            return result

        def load_model(original: Any, *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            for value in result.values() if isinstance(result, dict) else [result]:
                self._snapshot_network(value)
            return result

        targets = adapter.get_patch_targets()
        for owner, name in targets.weight_setters:
            patch_method(owner, name)(set_weights)
        for owner, name in targets.model_loaders:
            patch_method(owner, name)(load_model)
