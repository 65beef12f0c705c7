"""Convert and slice in-memory data as Keras's array adapter does."""

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import keras
import numpy as np
import tensorflow as tf
from keras.src.backend import config
from keras.src.trainers.data_adapters.data_adapter_utils import class_weight_to_sample_weights
from numpy.typing import NDArray

from grader.runtime.acceleration.methods import parse_count
from grader.runtime.acceleration.network import (
    ARRAY_TYPES,
    UnsupportedCallError,
    require,
    to_tensor,
)

# The nesting of the arrays, in hashable form: None, _ARRAY, or a container type with its items.
type Layout = Any
_ARRAY = "array"


class Batch(NamedTuple):
    """Nested arrays in flat form. The arrays are copies that the notebook cannot change."""

    layout: Layout
    arrays: list[NDArray[Any]]

    def get_signature(self) -> tuple[Any, ...]:
        return self.layout, *[(array.shape, array.dtype) for array in self.arrays]

    def to_tensors(self) -> list[Any]:
        return [to_tensor(array) for array in self.arrays]

    def select_rows(self, rows: slice | NDArray[np.int64]) -> Batch:
        if isinstance(rows, slice):
            return Batch(self.layout, [array[rows] for array in self.arrays])
        return Batch(self.layout, [array.take(rows, 0) for array in self.arrays])

    @property
    def row_count(self) -> int:
        return len(self.arrays[0])


def _flatten(value: Any, arrays: list[NDArray[Any]], floatx: str | None) -> Layout:
    """Append the arrays in `value`. With `floatx`, convert floats and lists as a dataset does."""
    kind = type(value)
    if kind in ARRAY_TYPES:
        array = value if kind is np.ndarray else np.asarray(value.numpy())
        dtype = array.dtype
        if dtype.kind not in "fiub" or not dtype.isnative or dtype.itemsize > 8 or not array.ndim:
            raise UnsupportedCallError("data of another shape or type")
        arrays.append(array.astype(floatx if floatx and dtype.kind == "f" else dtype, order="C"))
        return _ARRAY
    if kind is tuple or kind is list:
        items = [_flatten(item, arrays, floatx) for item in value]
        return tuple if floatx else kind, tuple(items)
    if kind is dict:
        return dict, tuple((key, _flatten(item, arrays, floatx)) for key, item in value.items())
    require(value is None, "data that is not in arrays")
    return None


def pack_values(layout: Layout, values: Iterator[Any]) -> Any:
    """Nest `values`, one for each array, as the arrays were nested."""
    if layout is None:
        return None
    if layout == _ARRAY:
        return next(values)
    kind, items = layout
    if kind is dict:
        return {key: pack_values(item, values) for key, item in items}
    return kind([pack_values(item, values) for item in items])


def build_batch(data: Any, floatx: str | None = None) -> Batch:
    """Without `floatx`, keep the types in `data`, as the `*_on_batch` methods do."""
    arrays: list[NDArray[Any]] = []
    layout = _flatten(data, arrays, floatx)
    require(arrays, "data that is not in arrays")
    return Batch(layout, arrays)


def compute_class_weights(y: Any, sample_weight: Any, class_weight: Any) -> Any:
    """Return the sample weights that `class_weight` stands for."""
    require(sample_weight is None and type(y) in ARRAY_TYPES, "class weights for these targets")
    try:
        return class_weight_to_sample_weights(y, class_weight)
    except (TypeError, ValueError) as error:
        raise UnsupportedCallError("invalid class weights") from error


def build_dataset(x: Any, y: Any = None, sample_weight: Any = None) -> Batch:
    """Return all the rows that `fit`, `evaluate` or `predict` iterates over."""
    require(x is not None, "data that is not in arrays")
    data: Any
    if sample_weight is None:
        data = (x, y) if y is not None else (x,) if isinstance(x, tuple | list) else x
    else:
        data = x, y, _match_sample_weights(y, sample_weight)
    dataset = build_batch(data, config.floatx())
    row_count = dataset.row_count
    for array in dataset.arrays:
        require(row_count and len(array) == row_count, "arrays of different lengths, or empty ones")
    return dataset


def _match_sample_weights(y: Any, weights: Any) -> Any:
    """Give each of several targets its own weights."""
    reason = "sample weights that do not match the targets"
    if type(y) in ARRAY_TYPES:
        return weights
    require(type(y) in (list, tuple, dict), reason)
    if type(weights) in ARRAY_TYPES:
        require(tuple(weights.shape[1:]) in ((), (1,)), reason)
        return keras.tree.map_structure(lambda _: weights, y)
    require(build_batch(y).layout == build_batch(weights).layout, reason)
    return weights


@lru_cache(maxsize=512)
def _get_permutation(row_count: int) -> NDArray[np.int64]:
    """Keras traces its shuffle with a constant seed, so that every epoch has this order."""
    indices = tf.range(row_count, dtype=tf.int64)
    return np.array(tf.random.experimental.stateless_shuffle(indices, seed=[0, 0]))


def split_validation_set(dataset: Batch, fraction: Any, data: Any) -> tuple[Batch, Batch]:
    """Return the training and validation sets, from `validation_split` or `validation_data`."""
    if data is not None:
        require(type(data) in (tuple, list) and 1 <= len(data) <= 3, "other validation data")
        return dataset, build_dataset(*data)
    require(isinstance(fraction, float) and 0 < fraction < 1, "an invalid validation split")
    index = math.floor(dataset.row_count * (1.0 - fraction))
    require(0 < index < dataset.row_count, "an invalid validation split")
    return dataset.select_rows(slice(index)), dataset.select_rows(slice(index, None))


def split_batches(
    dataset: Batch, size: Any, step_count: Any, *, shuffle: Any = False
) -> list[Batch]:
    """`size` and `step_count` are a notebook's `batch_size` and `steps`, and may be None."""
    row_count = dataset.row_count
    require(config.max_steps_per_epoch() is None, "a global limit on steps")
    if step_count is None:
        batch_size = parse_count(size, 32)
    else:
        batch_size = parse_count(size, math.ceil(row_count / parse_count(step_count, 1)))
        require(math.ceil(row_count / batch_size) == step_count, "steps that are not one epoch")
    if shuffle and row_count > 1:
        dataset = dataset.select_rows(_get_permutation(row_count))
    if row_count <= batch_size:
        return [dataset]
    starts = range(0, row_count, batch_size)
    return [dataset.select_rows(slice(start, start + batch_size)) for start in starts]
