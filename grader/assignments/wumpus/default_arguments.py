"""Undo changes to an environment's mutable default arguments. Runs in the sandbox."""

import copy
import inspect
from contextlib import suppress
from types import FunctionType
from typing import Any

from grader.runtime import networks
from grader.runtime.agent_discovery.reachable_state import collect_reachable
from grader.runtime.student_code import register_class_hook

# A constructor's own default objects, and copies of their initial values.
type _Defaults = tuple[tuple[Any, ...], tuple[Any, ...]]
type DefaultValues = dict[FunctionType, tuple[Any, ...]]

# Copying a default that grows in every episode would take quadratic time.
_MAX_COPIED_ITEMS = 2000


class DefaultArguments:
    """The initial defaults of the constructors of an environment and the objects that it holds.

    A default such as `visited=set()` is shared by all episodes. In evaluation, it would carry state
    from one episode or surrogate world into the next.
    """

    def __init__(self) -> None:
        self._by_class: dict[type, tuple[FunctionType, _Defaults]] = {}
        self._defaults: dict[FunctionType, _Defaults] = {}
        self._can_copy = True
        # A loop may change a default before the environment is first seen, so copy it earlier.
        register_class_hook(self._copy_defaults)

    def _copy_defaults(self, cls: type) -> None:
        constructor = inspect.unwrap(inspect.getattr_static(cls, "__init__"))
        if not (defaults := getattr(constructor, "__defaults__", None)):
            return
        scope = {str(index): default for index, default in enumerate(defaults)}
        # A network's changes are its training.
        if not any(map(networks.is_network, collect_reachable(scope, scope))):
            with suppress(Exception):
                self._by_class[cls] = constructor, (defaults, copy.deepcopy(defaults))

    def track(self, env: Any) -> None:
        """Include the constructors of `env` and of the objects that it holds."""
        classes = {type(value) for value in collect_reachable({"env": env}, ["env"])}
        for cls in classes & self._by_class.keys():
            self._defaults.setdefault(*self._by_class[cls])

    def copy_current_values(self) -> DefaultValues:
        """Return the defaults as earlier episodes left them, or nothing if they are too large."""
        if not self._can_copy:
            return {}
        memo: dict[int, Any] = {}
        try:
            values = {key: copy.deepcopy(own, memo) for key, (own, _) in self._defaults.items()}
        except Exception:
            return {}
        containers = (value for value in memo.values() if isinstance(value, list | set | dict))
        self._can_copy = sum(map(len, containers)) <= _MAX_COPIED_ITEMS
        return values

    def restore(self, values: DefaultValues) -> None:
        """Give each constructor its entry in `values`, or else its initial defaults."""
        for constructor, (_, initial) in self._defaults.items():
            constructor.__defaults__ = copy.deepcopy(values.get(constructor, initial))

    def copy_with_initial_defaults[Value](self, value: Value) -> Value:
        """Return a deep copy of `value`, in which each default object has its initial value."""
        memo = {
            id(default): copy.deepcopy(initial)
            for defaults, initial_values in self._defaults.values()
            for default, initial in zip(defaults, initial_values, strict=True)
        }
        return copy.deepcopy(value, memo)
