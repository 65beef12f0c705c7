"""Skip the `super()` calls in the two wrappers that `gymnasium.make` adds.

In a subclass, `super()` may lead to another base class, so it keeps Gymnasium's methods.
"""

from typing import Any

from gymnasium.wrappers import OrderEnforcing, TimeLimit

from grader.runtime.patching import replace_function


def _patch_reset(wrapper_class: Any, attribute: str, initial_value: object) -> None:
    library_reset = wrapper_class.reset

    @replace_function(wrapper_class, "reset")
    def reset(
        wrapper: Any, *args: Any, seed: Any = None, options: Any = None, **kwargs: Any
    ) -> Any:
        if args or kwargs or type(wrapper) is not wrapper_class:
            return library_reset(wrapper, *args, seed=seed, options=options, **kwargs)
        setattr(wrapper, attribute, initial_value)
        return wrapper.env.reset(seed=seed, options=options)


def install() -> None:
    library_step = OrderEnforcing.step
    _patch_reset(OrderEnforcing, "_has_reset", True)
    _patch_reset(TimeLimit, "_elapsed_steps", 0)

    @replace_function(OrderEnforcing, "step")
    def step(wrapper: Any, action: Any) -> Any:
        if type(wrapper) is OrderEnforcing and wrapper._has_reset:
            return wrapper.env.step(action)
        return library_step(wrapper, action)
