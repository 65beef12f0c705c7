"""Discard Keras's TensorBoard logs, which nobody reads, and accept subclasses of older releases."""

from typing import Any

import keras
import tensorflow as tf


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


class _SilentTensorBoard(keras.callbacks.Callback):  # type: ignore[misc]
    # Subclasses assign it, which Keras 3's property refuses.
    model = None
    _write_logs = _do_nothing

    def __init__(self, log_dir: Any = "logs", *_: Any, **__: Any) -> None:
        super().__init__()
        self.log_dir = self._log_write_dir = str(log_dir)


class _SilentFileWriter:
    __init__ = add_summary = add_graph = add_event = flush = close = _do_nothing


def install() -> None:
    for callbacks in (keras.callbacks, tf.keras.callbacks):
        callbacks.TensorBoard = _SilentTensorBoard
    tf.summary.FileWriter = tf.compat.v1.summary.FileWriter = _SilentFileWriter
    keras.Model._train_counter = keras.Model._test_counter = 0
