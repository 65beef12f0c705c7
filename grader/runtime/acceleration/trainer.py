"""Recognise a loss and an optimizer, and train a network with them."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import keras
import numpy as np
from keras import losses, optimizers

from grader.runtime.acceleration import kernels
from grader.runtime.acceleration.kernels import Float32Array, Float64Array, Int64Array
from grader.runtime.acceleration.mirror import VariableMirror
from grader.runtime.acceleration.network import (
    DenseNetwork,
    UnsupportedCallError,
    are_same_objects,
    require,
)
from grader.runtime.compat.keras_optimizers import get_optimizer_for

_LOSS_FUNCTIONS = {
    losses.mean_squared_error: kernels.MSE,
    losses.mean_absolute_error: kernels.MAE,
    losses.huber: kernels.HUBER,
}
_LOSS_CLASSES = (losses.MeanSquaredError, losses.MeanAbsoluteError, losses.Huber)
_UNSUPPORTED_OPTIONS = (
    "amsgrad",
    "centered",
    "weight_decay",
    "use_ema",
    "loss_scale_factor",
    "gradient_accumulation_steps",
)


@dataclass(frozen=True)
class Loss:
    kind: int
    delta: float = 1.0


def parse_loss(loss: Any) -> Loss:
    if isinstance(loss, str):
        loss = losses.get(loss)
    if type(loss) in _LOSS_CLASSES:
        require(loss.reduction in ("sum_over_batch_size", "mean"), "another loss reduction")
        require(loss.dtype == "float32", "a precision other than float32")
        return Loss(_LOSS_FUNCTIONS[loss.fn], loss._fn_kwargs.get("delta", 1.0))
    require(callable(loss) and loss in _LOSS_FUNCTIONS, "a loss other than MSE, MAE and Huber")
    return Loss(_LOSS_FUNCTIONS[loss])


class Trainer:
    """An optimizer's state and settings, bound to the network that it trains."""

    def __init__(self, network: DenseNetwork, optimizer: Any) -> None:
        self._network = network
        self._settings = _get_settings(optimizer)
        optimizer = get_optimizer_for(optimizer, network.variables)
        rate = optimizer._learning_rate
        if type(rate) is optimizers.schedules.InverseTimeDecay and not rate.staircase:
            require(not self._settings[kernels.DECAY], "both decay and a learning-rate schedule")
            self._settings[kernels.DECAY] = rate.decay_rate / rate.decay_steps
            rate = keras.Variable(rate.initial_learning_rate, dtype="float32")
        require(isinstance(rate, keras.Variable), "a learning-rate schedule")
        if not optimizer.built:
            with keras.name_scope(optimizer.name, caller=optimizer):
                optimizer.build(network.variables)
        is_exclusive = are_same_objects(optimizer._trainable_variables, network.variables)
        require(is_exclusive, "an optimizer that was built for other weights")
        momenta = getattr(optimizer, "_momentums", None) or getattr(optimizer, "momentums", [])
        self._slots = VariableMirror([*momenta, *getattr(optimizer, "_velocities", [])])
        self._schedule = VariableMirror([optimizer._iterations, rate], np.float64)

    def train(
        self, x: Float32Array, y: Float32Array, loss: Loss, row_orders: Int64Array, batch_size: int
    ) -> list[list[float]]:
        """Run one epoch for each row of `row_orders`, and return each epoch's metrics."""
        network, metric_values = self._network, np.zeros((len(row_orders), 4))
        kernels.train(
            network.mirror.write(),
            network.layout,
            network.slopes,
            network.mirror.bounds,
            x,
            y,
            row_orders,
            min(batch_size, len(x)),
            loss.kind,
            loss.delta,
            self._slots.write(),
            self._settings,
            self._schedule.write(),
            metric_values,
        )
        return metric_values.tolist()

    def step(self, x: Float32Array, y: Float32Array, loss: Loss) -> list[float]:
        """Take one step on the whole batch, and return the metrics from before it."""
        return self.train(x, y, loss, get_row_orders(1, len(x)), len(x))[0]


@lru_cache(maxsize=4)
def get_row_orders(epoch_count: int, row_count: int) -> Int64Array:
    """Return each epoch's row indices, unshuffled. The array is shared: do not change it."""
    return np.tile(np.arange(row_count, dtype=np.int64), (epoch_count, 1))


def _get_settings(optimizer: Any) -> Float64Array:
    kind = type(optimizer)
    if kind is optimizers.Adam:
        update_rule = [kernels.ADAM, optimizer.beta_1, optimizer.beta_2, optimizer.epsilon, False]
    elif kind is optimizers.RMSprop:
        update_rule = [kernels.RMSPROP, optimizer.momentum, optimizer.rho, optimizer.epsilon, False]
    elif kind is optimizers.SGD:
        update_rule = [kernels.SGD, optimizer.momentum, 0, 0, optimizer.nesterov]
    else:
        raise UnsupportedCallError(f"the {kind.__name__} optimizer")
    for option in _UNSUPPORTED_OPTIONS:
        require(not getattr(optimizer, option, None), f"the optimizer option {option}")
    clips = [optimizer.clipvalue, optimizer.clipnorm, optimizer.global_clipnorm]
    decay = getattr(optimizer, "_legacy_decay", 0)
    values = [*update_rule, decay, *(clip or 0 for clip in clips)]
    require(all(isinstance(v, int | float) for v in values), "an optimizer setting that can vary")
    return np.array(values, np.float64)
