"""Call Keras callbacks in Keras's order, on the calling thread, and skip their empty hooks."""

from functools import cache
from typing import Any

import keras

from grader.runtime.acceleration.network import require
from grader.runtime.compiled_keras.steps import Logs, call_with_filtered_traceback

_Callback = keras.callbacks.Callback
_HOOK_NAMES = frozenset(name for name in vars(_Callback) if name.startswith("on_"))
# Keras's default for each of these calls the older hook.
_OLDER_HOOKS = {"on_batch_begin": "on_train_batch_begin", "on_batch_end": "on_train_batch_end"}


@cache
def _list_overridden_hooks(callback_class: type) -> frozenset[str]:
    return frozenset(
        name
        for name in _HOOK_NAMES
        if getattr(callback_class, name) is not getattr(_Callback, name)
    )


class CallbackDispatcher:
    """Raises UnsupportedCallError unless `callbacks` is None, a callback or a list of them.

    Attributes:
        hooks: The bound methods that are implemented, by hook name.
        history: The `History` among the callbacks, if there is one.
    """

    def __init__(self, callbacks: Any) -> None:
        if isinstance(callbacks, _Callback):
            callbacks = [callbacks]
        require(callbacks is None or isinstance(callbacks, list | tuple), "other callback types")
        self._callbacks = list(callbacks or ())
        self.hooks: dict[str, list[Any]] = {}
        self.history: Any = None
        for callback in self._callbacks:
            is_list = isinstance(callback, keras.callbacks.CallbackList)
            require(isinstance(callback, _Callback) and not is_list, "other callback types")
            if isinstance(callback, keras.callbacks.History):
                self.history = callback
            names = _list_overridden_hooks(callback.__class__) | (
                _HOOK_NAMES & vars(callback).keys()
            )
            for name in {_OLDER_HOOKS.get(name, name) for name in names}:
                self.hooks.setdefault(name, []).append(getattr(callback, name))

    def attach(self, model: Any, params: dict[str, Any]) -> None:
        for callback in self._callbacks:
            call_with_filtered_traceback(callback.set_model, model)
        for callback in self._callbacks:
            call_with_filtered_traceback(callback.set_params, params)

    def dispatch(self, name: str, *arguments: int, logs: Logs | None = None) -> Logs:
        """Call the hook `name` with a copy of `logs`, and return it as the callbacks left it."""
        logs = dict(logs) if logs else {}
        for hook in self.hooks.get(name, ()):
            if "batch" in name:
                call_with_filtered_traceback(hook, *arguments, logs=logs)
            else:
                call_with_filtered_traceback(hook, *arguments, logs)
        return logs
