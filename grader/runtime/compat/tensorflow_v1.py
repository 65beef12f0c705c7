"""Run TensorFlow 1 graph code through `tf.compat.v1`.

Keras 3 needs eager execution, and many Keras 2 notebooks disabled it only for speed. A request for
graph mode therefore yields to Keras, unless the notebook creates a placeholder.
"""

import sys
from typing import Any

import keras
import tensorflow as tf
import wrapt
from IPython.core.getipython import get_ipython
from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager import context
from tensorflow.python.framework import ops

from grader.runtime.compat import tensorflow_v1_layers
from grader.runtime.patching import patch_method

v1 = tf.compat.v1
# Graph code may call these before its first placeholder.
_GRAPH_FUNCTIONS = (
    "Session InteractiveSession reset_default_graph variable_scope get_variable "
    "random_uniform random_normal truncated_normal"
)
_EXTENDED_MODULES = ("train", "nn", "summary", "random", "math")


class _ExecutionMode:
    """Switches this process between eager execution and graph mode."""

    def __init__(self) -> None:
        self._disable_v2_behavior = v1.disable_v2_behavior
        self._disable_eager_execution = ops.disable_eager_execution
        self._is_graph_mode = self._needs_eager = self._has_placeholder = False

    def request_v1_behavior(self) -> None:
        self.request_graph()
        if self._is_graph_mode:
            self._disable_v2_behavior()

    def request_graph(self) -> None:
        if not self._needs_eager and tf.executing_eagerly():
            self._enter_graph_mode()

    def require_graph(self) -> None:
        """Does nothing inside a trace or an explicit graph, where Keras creates placeholders."""
        if tf.executing_eagerly():
            self._enter_graph_mode()
        self._has_placeholder |= self._is_graph_mode and not tf.inside_function()

    def request_eager(self) -> None:
        self._needs_eager = True
        if self._is_graph_mode and not self._has_placeholder:
            self._is_graph_mode = False
            seed = v1.get_default_graph().seed
            # The public function refuses once a graph exists.
            context.default_execution_mode = context.EAGER_MODE
            context.context()._thread_local_data.is_eager = True
            v1.enable_v2_behavior()
            context.set_global_seed(seed)

    def _enter_graph_mode(self) -> None:
        self._is_graph_mode = True
        self._disable_eager_execution()
        # Otherwise each new graph would be seeded from the system's entropy.
        tf.Graph.seed = property(
            lambda graph: context.global_seed() if graph._seed is None else graph._seed,
            tf.Graph.seed.fset,
        )


def _get_public_members(module: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def _call_after(prepare: Any, function: Any) -> Any:
    """Return a proxy of `function` that first calls `prepare`."""

    def call(wrapped: Any, _instance: Any, args: Any, kwargs: Any) -> Any:
        prepare()
        return wrapped(*args, **kwargs)

    return wrapt.FunctionWrapper(function, call)


def _replace_v2_names() -> None:
    """Give the names that both versions have, such as `tf.losses`, their first meaning."""
    members = _get_public_members(v1)
    vars(tf).update({name: members[name] for name in members.keys() - {"keras", "compat"}})


def _install_session_hooks() -> None:
    @patch_method(v1.train.Optimizer, "apply_gradients")
    def mark_update(
        original: Any, self: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        update = original(self, pairs, *args, **kwargs)
        if not tf.executing_eagerly():
            update._trained_weight = next(weight for grad, weight in pairs if grad is not None)
        return update

    @patch_method(BaseSession, "run")
    def record_updates(
        original: Any, session: Any, fetches: Any, feed_dict: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        recorder = getattr(get_ipython(), "training_recorder", None)
        for fetch in tf.nest.flatten(fetches):
            if recorder and (weight := getattr(fetch, "_trained_weight", None)) is not None:
                batches = [value for key, value in (feed_dict or {}).items() if _is_batch(key)]
                recorder.record_update(weight, batch_size=max(map(len, batches), default=0))
        return original(session, fetches, feed_dict, *args, **kwargs)

    # The agent is evaluated after the notebook has left its `with tf.Session()` block.
    v1.Session.close = lambda _session: None


def _is_batch(placeholder: Any) -> bool:
    return tf.is_tensor(placeholder) and bool(placeholder.shape.rank)


def install() -> None:
    # Importing these names would otherwise load second copies, without the patches.
    sys.modules.update({"tensorflow.compat": tf.compat, "tensorflow.compat.v1": v1})
    mode = _ExecutionMode()
    tensorflow_v1_layers.install()
    _install_session_hooks()
    v1.disable_eager_execution = ops.disable_eager_execution = mode.request_graph
    v1.disable_v2_behavior = mode.request_v1_behavior
    v1.placeholder = _call_after(mode.require_graph, v1.placeholder)

    for name in _GRAPH_FUNCTIONS.split():
        setattr(tf, name, _call_after(mode.request_graph, getattr(v1, name)))
    tf.placeholder = _call_after(_replace_v2_names, v1.placeholder)
    tf.enable_eager_execution = lambda *_, **__: mode.request_eager()
    # Looked up at each call, because the kernel patches it later.
    tf.set_random_seed = lambda seed: tf.random.set_seed(seed)
    for module, source in ((tf, v1), *((vars(tf)[n], vars(v1)[n]) for n in _EXTENDED_MODULES)):
        for name, value in _get_public_members(source).items():
            vars(module).setdefault(name, value)

    for keras_class in (keras.Layer, keras.optimizers.Optimizer):

        @patch_method(keras_class, "__init__")
        def init_eagerly(original: Any, /, *args: Any, **kwargs: Any) -> None:
            mode.request_eager()
            original(*args, **kwargs)
