"""The adapter for Keras on TensorFlow. Updates on the fast path are reported by that path."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import keras
import tensorflow as tf
from numpy.typing import NDArray
from tensorflow.python.eager.polymorphic_function.concrete_function import ConcreteFunction

from grader.runtime.frameworks.base import ForwardHook, FrameworkAdapter, PatchTargets, fix_draw
from grader.runtime.patching import patch_method
from grader.runtime.recorder import TrainingRecorder


class _UpdateScope:
    """One call of `fit` or `train_on_batch` is one update, whatever runs inside it."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1


update_scope = _UpdateScope()
# Called with the graph and the outputs of each call that bypasses `ConcreteFunction`.
graph_call_hooks: list[Callable[[Any, Any], None]] = []


class KerasAdapter(FrameworkAdapter):
    packages = ("keras", "tensorflow")

    def is_network(self, value: object) -> bool:
        return isinstance(value, keras.Model)

    def get_weights(self, network: Any) -> list[Any]:
        return list(network.weights)

    def compute_outputs(self, network: Any, batch: NDArray[Any]) -> Any:
        return network(batch, training=False)

    def snapshot_weights(self, network: Any) -> Callable[[], object]:
        return partial(network.set_weights, network.get_weights())

    def set_seed(self, seed: int) -> None:
        """Also seeds the global generators of `random` and NumPy."""
        keras.utils.set_random_seed(seed)

    def get_patch_targets(self) -> PatchTargets:
        seed_functions = [(module, "set_random_seed") for module in {keras.utils, tf.keras.utils}]
        loaders = {keras.models, keras.saving, tf.keras.models}
        return PatchTargets(
            seed_functions=[(tf.random, "set_seed"), *seed_functions],
            sampling_functions={(tf.random, "uniform"): _get_uniform_draw_size},
            weight_setters=[(keras.Model, "load_weights"), (keras.Model, "set_weights")],
            model_loaders=[(module, "load_model") for module in loaders],
        )

    def install_update_hooks(self, recorder: TrainingRecorder) -> None:
        record_update = partial(recorder.record_update, keras_path="plain")
        # The batch size of the latest model call, which a custom training step then learns from.
        last_batch_size = 0

        def record_fit(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
            if update_scope.depth:
                return original(model, *args, **kwargs)
            batch_size = _get_batch_size(args[0] if args else kwargs.get("x"))
            targets = args[1] if len(args) > 1 else kwargs.get("y")
            weight = next(iter(model.weights), model)
            record_update(weight, batch_size=batch_size, model=model, targets=targets)
            with update_scope:
                return original(model, *args, **kwargs)

        for name in ("fit", "train_on_batch"):
            patch_method(keras.Model, name)(record_fit)

        @patch_method(keras.Model, "__call__")
        def record_batch_size(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal last_batch_size
            if args:
                last_batch_size = _get_batch_size(args[0])
            return original(model, *args, **kwargs)

        def record_optimizer_step(weight: Any, batch_size: int) -> None:
            if not tf.executing_eagerly():
                for graph in _iterate_open_graphs():
                    graph._trained_weight = weight
            elif not update_scope.depth:
                record_update(weight, batch_size=batch_size)

        @patch_method(keras.optimizers.Optimizer, "apply")
        def apply(original: Any, self: Any, grads: Any, trainable_variables: Any = None) -> Any:
            variables = None if trainable_variables is None else list(trainable_variables)
            weight = next(iter(variables or self._trainable_variables), self)
            record_optimizer_step(weight, last_batch_size)
            return original(self, grads, variables)

        # Every `tf.function` runs through `_call_flat`.
        @patch_method(ConcreteFunction, "_call_flat")
        def call_graph(original: Any, self: Any, tensor_inputs: Any, captured_inputs: Any) -> Any:
            if (weight := getattr(self.graph, "_trained_weight", None)) is not None:
                # A symbolic input may be of unknown rank.
                batch_size = _get_batch_size(tensor_inputs) if tf.executing_eagerly() else 0
                record_optimizer_step(weight, batch_size)
            return original(self, tensor_inputs, captured_inputs)

    def install_forward_hook(self, hook: ForwardHook) -> None:
        """A model is identified by its first weight."""
        # Listing a model's weights takes far longer than a fast call. Holding the model keeps its
        # id from being reused.
        first_weights: dict[int, tuple[Any, Any]] = {}

        def report_models(output: Any, models: list[Any]) -> None:
            weights = []
            if tf.executing_eagerly():
                for model in models:
                    if id(model) not in first_weights and model.weights:
                        first_weights[id(model)] = model, model.weights[0]
                    if entry := first_weights.get(id(model)):
                        weights.append(entry[1])
            else:
                for graph in _iterate_open_graphs():
                    graph._called_models = list({*getattr(graph, "_called_models", []), *models})
            hook(output, weights)

        def call_model(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
            output = original(model, *args, **kwargs)
            report_models(output, [model])
            return output

        for name in ("__call__", "predict", "predict_on_batch"):
            patch_method(keras.Model, name)(call_model)

        def report_graph(graph: Any, output: Any) -> None:
            if models := getattr(graph, "_called_models", None):
                report_models(output, models)

        graph_call_hooks.append(report_graph)

        @patch_method(ConcreteFunction, "_call_flat")
        def call_graph(original: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            output = original(function, *args, **kwargs)
            report_graph(function.graph, output)
            return output

    def disable_learning(self) -> None:
        history = keras.callbacks.History()
        history.history = defaultdict(lambda: [0.0])
        keras.Model.fit = lambda *_, **__: history
        keras.Model.train_on_batch = lambda *_, **__: 0.0
        keras.optimizers.Optimizer.apply = lambda *_, **__: None

    def fix_random_draws(self, get_uniform_value: Callable[[], float | None]) -> None:
        def get_argmax(_value: float, sample: Any, logits: Any, *_: Any, **__: Any) -> Any:
            return 0 * sample + tf.argmax(logits, -1, sample.dtype)[:, None]

        def get_mean(
            _value: float, sample: Any, shape: Any, mean: Any = 0, *_: Any, **__: Any
        ) -> Any:
            return 0 * sample + mean

        def get_constant(value: float, sample: Any, *_: Any, **__: Any) -> Any:
            return 0 * sample + value if sample.dtype.is_floating else sample

        rules = {"categorical": get_argmax, "normal": get_mean, "uniform": get_constant}
        for name, rule in rules.items():
            fix_draw(tf.random, name, get_uniform_value, rule)  # type: ignore[arg-type]

    def set_inference_mode(self, network: Any) -> None:
        """A Keras call is in inference mode by default."""


def _get_uniform_draw_size(shape: Any, minval: Any = 0, maxval: Any = 1, *_: Any, **__: Any) -> Any:
    return maxval - minval, shape


def _get_batch_size(batch: Any) -> int:
    shape = getattr(next(iter(tf.nest.flatten(batch)), None), "shape", None)
    return int(shape[0] or 0) if shape is not None and len(shape) else 0


def _iterate_open_graphs() -> Iterator[Any]:
    """Yield the graph that is being traced, then the graphs that enclose it."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        yield graph
        graph = getattr(graph, "outer_graph", None)
