"""Compile the kernels with Numba, and cache their machine code."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
Int64Array = NDArray[np.int64]

f32 = np.float32
ZERO, HALF, ONE = f32(0), f32(0.5), f32(1)

# The flags left out would hide NaN and infinity, which a diverged run must show.
_FAST_MATH = {"contract", "reassoc", "nsz"}


@functools.cache
def _get_cache_directory(package_directory: Path) -> str:
    """Numba notices changes only to a function's own file, and not to those of its callees."""
    paths = sorted([*package_directory.glob("*.py"), *Path(__file__).parent.glob("*.py")])
    sources = b"".join(map(Path.read_bytes, paths))
    root = numba.config.CACHE_DIR or platformdirs.user_cache_path("rl-grader") / "numba"
    return str(Path(root, hashlib.sha256(sources).hexdigest()[:16]))


def compile_entry_point[Function: Callable[..., Any]](
    *signatures: str,
) -> Callable[[Function], Function]:
    """Compile a function that Python calls. It is compiled now, before any sandbox is entered."""

    def compile_function(function: Function) -> Function:
        directory = _get_cache_directory(Path(function.__code__.co_filename).parent)
        default_directory, numba.config.CACHE_DIR = numba.config.CACHE_DIR, directory
        try:
            compile_cached = numba.njit(list(signatures), cache=True, error_model="numpy")
            return compile_cached(function)  # type: ignore[no-any-return]
        finally:
            numba.config.CACHE_DIR = default_directory

    return compile_function


def compile_routine[Function: Callable[..., Any]](
    *, reorders_arithmetic: bool = True
) -> Callable[[Function], Function]:
    """Compile a function that only other kernels call."""
    return numba.njit(  # type: ignore[no-any-return]
        error_model="numpy",
        fastmath=_FAST_MATH if reorders_arithmetic else {"contract"},
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
