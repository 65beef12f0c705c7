"""The steps and resets of the toy-text environments, without arrays where scalars suffice.

Nothing is cached by environment, so an edited `P`, `initial_state_distrib` or map takes effect at
once, and a subclass behaves as it does without this.
"""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from operator import index
from typing import Any

import numpy as np
from gymnasium.envs.toy_text import blackjack, cliffwalking, frozen_lake, taxi, utils
from gymnasium.utils import seeding

from grader.runtime.gym_acceleration.random_draws import draw_index
from grader.runtime.patching import replace_function

_MAX_STATE_COUNT = 4096
_FLOAT64 = np.dtype(np.float64)
# Constructing a NumPy scalar takes as long as the rest of a sample.
_INDICES = tuple(np.arange(_MAX_STATE_COUNT, dtype=np.intp))
_TAXI_LOCATIONS = [(0, 0), (0, 4), (4, 0), (4, 3)]


@lru_cache(maxsize=16)
def _compute_cumulative_sums(data: bytes) -> list[float] | None:
    """Return None unless the float64 values in `data` have ascending sums."""
    probabilities = np.frombuffer(data)
    return probabilities.cumsum().tolist() if (probabilities >= 0).all() else None


def _sample_category(prob_n: Any, np_random: Any) -> Any:
    """Return the index of the first cumulative sum above a uniform draw, or 0 if none is."""
    is_array = type(prob_n) is np.ndarray and prob_n.dtype is _FLOAT64
    if is_array and prob_n.size <= _MAX_STATE_COUNT:  # noqa: SIM102
        if sums := _compute_cumulative_sums(prob_n.tobytes()):
            return _INDICES[bisect_right(sums, np_random.random()) % len(sums)]
    return utils.categorical_sample(prob_n, np_random)


def _patch_step(env_class: Any, *, is_taxi: bool = False) -> None:
    library_step: Callable[[Any, Any], Any] = env_class.step

    @replace_function(env_class, "step")
    def step(env: Any, a: Any) -> Any:
        if env.render_mode == "human" or (is_taxi and env.fickle_passenger):
            return library_step(env, a)
        try:
            transitions = env.P[env.s][a]
            draw = env.np_random.random()
            total: Any = 0
            for transition in transitions:
                total += transition[0]
                if total > draw:
                    break
            else:
                total = None
            if type(total) is not float:
                # NumPy decides the precision of other types, and the result if no sum is above.
                transition = transitions[np.argmax(np.cumsum([t[0] for t in transitions]) > draw)]
            probability, state, reward, terminated = transition
        except Exception:
            pass
        else:
            env.s, env.lastaction = state, a
            if is_taxi:
                info = {"prob": probability, "action_mask": env.action_mask(state)}
                return int(state), reward, terminated, False, info
            return int(state), reward, terminated, False, {"prob": probability}
        # The action, the state or `P` is invalid, and Gymnasium raises its own error.
        return library_step(env, a)


def _patch_action_mask() -> None:
    library_action_mask = taxi.TaxiEnv.action_mask
    # All that a mask depends on, besides the state.
    standard_inputs = taxi.TaxiEnv.decode, "".join(taxi.MAP).encode(), _TAXI_LOCATIONS
    masks: dict[int, Any] = {}

    @replace_function(taxi.TaxiEnv, "action_mask")
    def action_mask(env: Any, state: Any) -> Any:
        try:
            if (env.decode.__func__, env.desc.tobytes(), env.locs) == standard_inputs:
                if (mask := masks.get(index(state))) is None:
                    mask = masks[index(state)] = library_action_mask(env, state)
                return mask.copy()
        except Exception:
            pass
        return library_action_mask(env, state)


def _patch_draw_card() -> None:
    library_draw_card: Callable[[Any], int] = blackjack.draw_card
    standard_deck = list(blackjack.deck)
    generator_class = seeding.RandomNumberGenerator

    @replace_function(blackjack, "draw_card")
    def draw_card(np_random: Any) -> int:
        deck = blackjack.deck
        if type(np_random) is generator_class and type(deck) is list and deck == standard_deck:
            return standard_deck[draw_index(np_random, len(deck))]
        return library_draw_card(np_random)


def install() -> None:
    for module in (cliffwalking, frozen_lake, taxi):
        vars(module)["categorical_sample"] = _sample_category
    _patch_step(cliffwalking.CliffWalkingEnv)
    _patch_step(frozen_lake.FrozenLakeEnv)
    _patch_step(taxi.TaxiEnv, is_taxi=True)
    _patch_action_mask()
    _patch_draw_card()
