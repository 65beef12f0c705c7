"""Replace the uniform noise on a loop's features with its mean. Runs in the sandbox."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from grader.runtime.agent_discovery.greedy_sampling import GreedySampling

_UNIFORM_MEAN = 0.5


class MeanNoiseSampling(GreedySampling):
    """A loop has one environment, so an array of uniform draws is noise, and not exploration.

    The constant that selects the greedy branch would shift each feature to an extreme of its noise.
    """

    def _patch(self, owner: Any, rules: dict[str, Callable[..., Any]]) -> None:
        super()._patch(owner, {name: partial(_apply_rule, rule) for name, rule in rules.items()})


def _apply_rule(
    rule: Callable[..., Any], uniform_value: float, sample: Any, /, *args: Any, **kwargs: Any
) -> Any:
    is_noise = isinstance(sample, np.ndarray) and sample.size > 1
    return rule(_UNIFORM_MEAN if is_noise else uniform_value, sample, *args, **kwargs)
