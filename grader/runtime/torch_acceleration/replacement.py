"""Replace a PyTorch function without the extra call that `patch_method` costs."""

import functools
from collections.abc import Callable
from typing import Any


def replace_function(owner: Any, name: str) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that installs the decorated function as `owner.name`.

    The function takes the original's metadata, so it is pickled and inspected as the original is.
    """

    def install(function: Callable[..., Any]) -> None:
        setattr(owner, name, functools.update_wrapper(function, getattr(owner, name)))

    return install
