"""Describe a network for the evaluator: its raw weights, or whether its policy depends on them."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from grader.runtime import networks


def inspect_network(model: Any, get_policy: Callable[[], list[int]]) -> dict[str, Any]:
    """Describe `model`, so that the evaluator can check that its policy comes from its weights.

    Args:
        model: The object that is being evaluated.
        get_policy: Returns the greedy action of `model` in every state.

    Returns:
        "layers" for a small stack of dense Keras layers, "uses_weights" for any other network,
        and an empty dict if `model` is not a network.
    """
    if not networks.is_network(model):
        return {}
    if "keras" in sys.modules:
        from grader.runtime.layer_export import export_layers

        if (layers := export_layers(model)) is not None:
            return {"layers": layers}
    return {"uses_weights": _depends_on_weights(model, get_policy)}


def _depends_on_weights(model: Any, get_policy: Callable[[], list[int]]) -> bool:
    weights = [w for w in networks.get_weights(model) if len(w.shape) > 1]
    saved_values = [networks.to_array(weight).copy() for weight in weights]
    policy, rng = np.array(get_policy()), np.random.RandomState(0)
    try:
        agreements = []
        for _ in range(3):
            for weight in weights:
                networks.assign_weight(weight, rng.normal(size=tuple(weight.shape)))
            agreements.append(np.mean(get_policy() == policy))
    finally:
        for weight, values in zip(weights, saved_values, strict=True):
            networks.assign_weight(weight, values)
    # A constant policy can survive the randomisation by chance, and solves nothing.
    return bool(min(agreements) < 0.9) or len(set(policy)) == 1
