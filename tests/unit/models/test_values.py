"""Values survive the sandbox's encoding, and no encoding yields an object of another kind."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

from grader.models.values import Decoder, Encoder

SCALARS = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
VALUES = st.recursive(
    SCALARS | st.binary() | st.frozensets(SCALARS),
    lambda items: st.lists(items) | st.tuples(items, items) | st.dictionaries(SCALARS, items),
    max_leaves=15,
)


def decode_value(data):
    return Decoder(lambda *_: "handle", [], {}).decode(json.loads(json.dumps(data)))


def copy_value(value):
    return decode_value(Encoder(id, {}).encode(value))


@given(VALUES)
def test_a_plain_value_is_copied(value):
    copy = copy_value(value)
    assert (copy, type(copy)) == (value, type(value))


@given(
    array_strategies.arrays(
        array_strategies.floating_dtypes() | array_strategies.integer_dtypes(),
        array_strategies.array_shapes(min_dims=0, min_side=0),
    )
)
def test_an_array_is_copied(array):
    np.testing.assert_array_equal(copy_value(array.T), array.T, strict=True)


@pytest.mark.parametrize("base", [int, float, str, list, dict])
def test_a_subclass_becomes_a_handle(base):
    assert copy_value([type("Subclass", (base,), {})()]) == ["handle"]


@pytest.mark.parametrize(
    "data",
    [
        ["exception", "eval"],
        ["exception", "SystemExit"],
        ["exception", "Mine", ["list", []], 1],
        ["array", "O", [1], "AAAAAAAAAAA=", False],
        ["array", "<f8", [10**12], "", False],
        {"a": 1},
    ],
)
def test_a_forged_encoding_is_refused(data):
    with pytest.raises((TypeError, ValueError)):
        decode_value(data)
