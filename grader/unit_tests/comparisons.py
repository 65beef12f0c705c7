"""Find the expected and the actual value of a test, whichever way it compares them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

_COMPARING_FUNCTIONS = {
    math: "isclose",
    np: "allclose isclose array_equal",
    np.testing: "assert_allclose assert_equal assert_array_equal assert_almost_equal "
    "assert_array_almost_equal",
}


class Comparison(NamedTuple):
    operator: str
    actual: Any
    expected: Any

    def orient(self, result: Any) -> Comparison:
        """Put `result`, which the submission returned, on the side of the actual value."""
        is_swapped = self.operator == "==" and self.expected is result and self.actual is not result
        return Comparison("==", result, self.actual) if is_swapped else self


class ComparisonTracker:
    """Wraps the usual comparing functions of this process.

    Attributes:
        pending: The comparison of an assertion that has not passed.
        passed: The latest comparison of an assertion that passed.
    """

    def __init__(self) -> None:
        self.pending: Comparison | None = None
        self.passed: Comparison | None = None
        for module, names in _COMPARING_FUNCTIONS.items():
            for name in names.split():
                setattr(module, name, self._wrap_function(getattr(module, name)))

    def record_pass(self) -> None:
        self.pending, self.passed = None, self.pending or self.passed

    def _wrap_function(self, function: Any) -> Any:
        @functools.wraps(function)
        def compare(*args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            try:
                result = function(*args, **kwargs)
            finally:
                # Afterwards, because these functions call each other.
                self.pending = Comparison("==", *args[:2]) if len(args) > 1 else None
            if result is None:
                self.record_pass()
            return result

        return compare
