"""Turn exploration off without knowing its name, by fixing the draws that decide on it.

A uniform draw returns a constant, a weighted draw its mode, and noise its mean. An unweighted
choice stays random, since that is how ties are broken.
"""

import random
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np

from grader.runtime.frameworks import find_adapter, register_import_hook
from grader.runtime.frameworks.base import fix_draw

# Above 1, so that `u < epsilon` and `u <= epsilon` are false even if epsilon is 1.
HIGH_DRAW = 1.000001
# For `u < 1 - epsilon`, and for sampling through a cumulative distribution.
OTHER_DRAWS = (0.0, 0.5)

# Takes the uniform value, a real sample (for its type and shape) and the call's arguments.
type _Rule = Callable[..., Any]


def _fix_unit(value: float, sample: Any, *_: Any, **__: Any) -> Any:
    return 0 * sample + value


def _fix_uniform(value: float, sample: Any, low: Any = 0, high: Any = 1, *_: Any, **__: Any) -> Any:
    is_scalar = isinstance(low, (int, float)) and isinstance(high, (int, float))
    is_noise = low == -high if is_scalar else np.array_equal(low, np.negative(high))
    return 0 * sample + (0 if is_noise else low + value * (high - low))


def _fix_normal(_value: float, sample: Any, loc: Any = 0, *_: Any, **__: Any) -> Any:
    return 0 * sample + loc


def _fix_standard_normal(_value: float, sample: Any, *_: Any, **__: Any) -> Any:
    return 0 * sample


def _fix_binomial(value: float, sample: Any, n: Any, p: Any, *_: Any, **__: Any) -> Any:
    return 0 * sample + n * (value < p)


def _fix_choice(
    _value: float,
    sample: Any,
    a: Any,
    size: Any = None,
    replace: Any = True,
    p: Any = None,
    **_: Any,
) -> Any:
    if p is None:
        return sample
    mode = np.argmax(np.asarray(p)) if np.ndim(a) == 0 else np.asarray(a)[np.argmax(np.asarray(p))]
    return mode if size is None else np.full(size, mode)


def _fix_multinomial(_value: float, sample: Any, n: int, pvals: Any, *_: Any, **__: Any) -> Any:
    return 0 * sample + n * (np.arange(len(pvals)) == np.argmax(np.asarray(pvals)))


def _fix_choices(_value: float, sample: Any, population: Any, weights: Any = None, **_: Any) -> Any:
    return sample if weights is None else [population[int(np.argmax(weights))]] * len(sample)


def _drop_self(
    rule: _Rule, value: float, sample: Any, _self: Any, *args: Any, **kwargs: Any
) -> Any:
    return rule(value, sample, *args, **kwargs)


_NUMPY_RULES: dict[str, _Rule] = {
    **dict.fromkeys(("rand", "random", "random_sample", "sample", "ranf"), _fix_unit),
    **dict.fromkeys(("randn", "standard_normal"), _fix_standard_normal),
    "uniform": _fix_uniform,
    "normal": _fix_normal,
    "binomial": _fix_binomial,
    "choice": _fix_choice,
    "multinomial": _fix_multinomial,
}
_PYTHON_RULES: dict[str, _Rule] = {
    "random": _fix_unit,
    "uniform": _fix_uniform,
    "gauss": _fix_normal,
    "normalvariate": _fix_normal,
    "choices": _fix_choices,
}


class GreedySampling:
    """Patches the random generators for good, so create it only once the notebook has run."""

    def __init__(self) -> None:
        # What a uniform draw returns. With None, every draw is real.
        self.uniform_value: float | None = HIGH_DRAW
        self._replacements: dict[int, tuple[Any, Any]] = {}
        # NumPy's classes cannot be patched, so their instances are replaced.
        self._subclasses = {
            base: type(f"Greedy{base.__name__}", (base,), {})
            for base in (np.random.Generator, np.random.RandomState)
        }
        for owner in (np.random, *self._subclasses.values()):
            self._patch(owner, _NUMPY_RULES)
        for python_owner in (random, random.Random):
            self._patch(python_owner, _PYTHON_RULES)
        register_import_hook(lambda adapter: adapter.fix_random_draws(lambda: self.uniform_value))

    def replace(self, value: Any) -> Any:
        """Return the greedy form of an object that a policy uses, often the object itself."""
        if id(value) in self._replacements:
            return self._replacements[id(value)][1]
        for base, subclass in self._subclasses.items():
            if isinstance(value, base) and not isinstance(value, subclass):
                return subclass(value._bit_generator)  # type: ignore[union-attr]
        if isinstance(value, gymnasium.wrappers.NormalizeObservation):
            value.update_running_mean = False
        if adapter := find_adapter(value):
            adapter.set_inference_mode(value)
        return value

    def _patch(self, owner: Any, rules: dict[str, _Rule]) -> None:
        for name, rule in rules.items():
            if original := getattr(owner, name, None):
                owner_rule = partial(_drop_self, rule) if isinstance(owner, type) else rule
                fix_draw(owner, name, lambda: self.uniform_value, owner_rule)
                # For `from random import random`.
                self._replacements[id(original)] = original, getattr(owner, name)
