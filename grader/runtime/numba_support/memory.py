"""View an address as an array."""

from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from grader.runtime.numba_support.jit import compile_routine

type Address = int | np.int64


@intrinsic  # type: ignore[untyped-decorator]
def _to_pointer(_typing_context: Any, _address: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(numba.types.voidptr))

    return numba.types.voidptr(numba.int64), generate


@compile_routine(reorders_arithmetic=False)
def view_memory(address: Address, shape: Any, dtype: Any) -> Any:
    return numba.carray(_to_pointer(address), shape, dtype)


@compile_routine(reorders_arithmetic=False)
def view_floats(address: Address, shape: Any) -> Any:
    return view_memory(address, shape, np.float32)
