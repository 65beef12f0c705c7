"""Wrap the functions and methods that notebooks call."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

import wrapt


class _FunctionProxy(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Is copied and pickled by reference, as a function is. wrapt's own proxy raises instead."""

    def __deepcopy__(self, _memo: object) -> Any:
        return self

    def __reduce_ex__(self, _protocol: object) -> Any:
        return self.__qualname__


def replace_function[Function: Callable[..., Any]](
    owner: Any, name: str
) -> Callable[[Function], Function]:
    """Return a decorator that stores the decorated function as `owner.name`, with its metadata.

    This adds no frame, so it suits the hooks that run at every step. The function calls the
    original through a reference that its caller took beforehand.
    """

    def install(replacement: Function) -> Function:
        functools.update_wrapper(replacement, getattr(owner, name))
        if isinstance(owner, ModuleType):
            # The original may be a bound method, and pickle looks a function up by these.
            replacement.__module__, replacement.__qualname__ = owner.__name__, name
        setattr(owner, name, replacement)
        return replacement

    return install


def patch_method(
    owner: Any, name: str, *, per_step: bool = False
) -> Callable[[Callable[..., Any]], None]:
    """Return a decorator that replaces `owner.name` with the decorated wrapper.

    The wrapper is called as `wrapper(original, *args, **kwargs)`. For a method, `args` starts with
    the instance. Exactly one frame, in this file, lies between the caller and the wrapper:
    `virtual_clock` and `cell_errors` rely on that.

    Args:
        owner: A class, a module or an instance.
        name: The name of the callable attribute.
        per_step: Whether training may call this function at every step. Implied for a class.
    """

    def install(wrapper: Callable[..., Any]) -> None:
        original = getattr(owner, name)

        def call_from_proxy(_wrapped: Any, _instance: Any, args: Any, kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        @functools.wraps(original)
        def call_directly(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        # A call through wrapt takes 870 ns for a method and 560 ns for a function, against 180 ns
        # through a closure. An agent that stores a method bound by wrapt also fails in deepcopy.
        if per_step or isinstance(owner, type):
            # Keras reads a constructor's arguments in a way that does not follow `__wrapped__`.
            if name == "__init__":
                vars(call_directly)["__signature__"] = inspect.signature(original)
            setattr(owner, name, call_directly)
        else:
            wrapt.wrap_object(owner, name, _FunctionProxy, (call_from_proxy,))

    return install
