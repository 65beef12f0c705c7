"""Create and combine eager float32 tensors through NumPy, such as a running total of losses.

TensorFlow takes 30 microseconds or more to dispatch one conversion or operator.
"""

from typing import Any

import numpy as np
import tensorflow as tf

from grader.runtime.acceleration.methods import is_eager_inference
from grader.runtime.acceleration.network import to_result_tensor
from grader.runtime.patching import replace_function

_EagerTensor = tf.__internal__.EagerTensor
_OPERATORS = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.true_divide}
_FLOAT32 = tf.float32.as_datatype_enum
_FLOAT_DTYPES = (np.dtype(np.float32), np.dtype(np.float64))
# NumPy and TensorFlow convert a larger integer to float32 with different rounding or errors.
_MAX_EXACT_INTEGER = 2**24


def _get_operand(value: Any) -> Any:
    """Return `value` for NumPy, or None unless both libraries treat it as float32."""
    if type(value) is _EagerTensor:
        return value._numpy() if value._datatype_enum() == _FLOAT32 else None
    is_number = type(value) is float or (type(value) is int and abs(value) <= _MAX_EXACT_INTEGER)
    return value if is_number else None


def _patch_operator(name: str, operation: Any, *, is_reflected: bool) -> None:
    original = getattr(_EagerTensor, name)

    @replace_function(_EagerTensor, name)
    def apply_operator(tensor: Any, other: Any, /, **kwargs: Any) -> Any:
        if not kwargs and is_eager_inference():
            own, operand = _get_operand(tensor), _get_operand(other)
            # Broadcasting can fail, and TensorFlow must then raise its own error.
            if (
                own is not None
                and operand is not None
                and getattr(operand, "shape", ()) in ((), own.shape)
            ):
                with np.errstate(all="ignore"):
                    result = operation(operand, own) if is_reflected else operation(own, operand)
                return to_result_tensor(np.asarray(result))
        return original(tensor, other, **kwargs)


def _patch_conversion(name: str) -> None:
    original = getattr(tf, name)

    @replace_function(tf, name)
    def convert_array(*args: Any, **kwargs: Any) -> Any:
        if args and type(value := args[0]) is np.ndarray and value.dtype in _FLOAT_DTYPES:
            options = (*args[1:], *kwargs.values())
            is_float32 = options[0] is tf.float32 if options else value.dtype == np.float32
            is_simple = len(options) <= 1 and kwargs.keys() <= {"dtype"}
            if is_simple and is_float32 and tf.executing_eagerly():
                with np.errstate(all="ignore"):
                    return to_result_tensor(value.astype(np.float32, order="C"))
        return original(*args, **kwargs)


def install() -> None:
    _patch_conversion("constant")
    _patch_conversion("convert_to_tensor")
    for name, operation in _OPERATORS.items():
        _patch_operator(f"__{name}__", operation, is_reflected=False)
        _patch_operator(f"__r{name}__", operation, is_reflected=True)
