"""Let code that configures a GPU's memory run on a machine that has no GPU."""

from typing import Any

import tensorflow as tf

from grader.runtime.patching import patch_method


class _DeviceList(list[Any]):
    """Has its true length, but gives the CPU for the index of a device that is absent."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int) and index >= len(self):
            return tf.config.list_physical_devices("CPU")[0]
        return super().__getitem__(index)


def install() -> None:
    for module in (tf.config, tf.config.experimental):

        @patch_method(module, "list_physical_devices")
        def list_devices(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _DeviceList(original(*args, **kwargs))

    tf.config.experimental.set_memory_growth = lambda device, enable: None
