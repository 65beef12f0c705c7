"""Run each scenario before and after the acceleration is installed, and print both as JSON.

The patches cannot be undone, so `test_library_parity` runs this file in its own process.
"""

import copy
import inspect
import json
import pickle
import traceback
from fractions import Fraction
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs import toy_text
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding


def describe_value(value):
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return [type(value).__name__, value.dtype.str, value.shape, value.tobytes().hex()]
    if isinstance(value, tuple | list):
        return [type(value).__name__, *map(describe_value, value)]
    if isinstance(value, dict):
        return {key: describe_value(item) for key, item in value.items()}
    return f"{type(value).__name__} {value!r}"


def describe_call(function, /, *args, **kwargs):
    """An error's origin is included, since the grader attributes errors by it."""
    try:
        return describe_value(function(*args, **kwargs))
    except Exception as error:
        origin = traceback.extract_tb(error.__traceback__)[-1].filename
        return [repr(error), Path(origin).parent.name]


def play_episodes(env, edit_env=lambda _env: None, step_count=600):
    env.action_space.seed(1)
    trace = [describe_call(env.reset, seed=2)]
    for step in range(step_count):
        if step == step_count // 3:
            edit_env(env.unwrapped)
        action = env.action_space.sample()
        result = env.step(int(action) if step % 2 else action)
        state = [vars(env.unwrapped).get(name) for name in ("s", "lastaction")]
        trace.append(describe_value([action, result, state]))
        result[4].get("action_mask", np.zeros(1))[:] = 7
        if result[2] or result[3]:
            trace.append(describe_value([env.reset(), vars(env.unwrapped).get("s")]))
    return [trace, env.np_random.bit_generator.state, env.action_space.np_random.random()]


def run_builtin_environments():
    return [
        play_episodes(gymnasium.make(name, **options))
        for name, options in (
            ("Taxi-v4", {}),
            ("Taxi-v4", {"is_rainy": True}),
            ("Taxi-v4", {"fickle_passenger": True, "fickle_probability": 1}),
            ("FrozenLake-v1", {}),
            ("FrozenLake-v1", {"map_name": "8x8", "is_slippery": False, "max_episode_steps": 9}),
            ("CliffWalking-v1", {"is_slippery": True}),
            ("Blackjack-v1", {}),
            ("CartPole-v1", {}),
            ("MountainCar-v0", {}),
        )
    ]


def run_edited_environments():
    def set_probabilities(*probabilities):
        def edit_env(env):
            for by_action in env.P.values():
                for outcomes in by_action.values():
                    outcomes[:] = [[p, i, i / 2, i == 2] for i, p in enumerate(probabilities)]

        return edit_env

    def edit_taxi_map(env):
        env.desc[1:6, 4] = b"|"

    edits = [
        ("FrozenLake-v1", set_probabilities(0.1, 0.2, 0.3)),
        ("FrozenLake-v1", set_probabilities(0, 1, 0)),
        ("FrozenLake-v1", set_probabilities(0.7, -0.3, 0.6)),
        ("FrozenLake-v1", set_probabilities(0.3, np.float32(0.3), np.float64(0.4))),
        ("FrozenLake-v1", set_probabilities(Fraction(1, 3), Fraction(1, 3), float("nan"))),
        ("FrozenLake-v1", lambda env: env.initial_state_distrib.fill(0.05)),
        ("FrozenLake-v1", lambda env: env.initial_state_distrib.put([0, 1, 2], [0.6, -0.4, 0.8])),
        ("FrozenLake-v1", lambda env: setattr(env, "initial_state_distrib", [0.5, 0.5])),
        ("FrozenLake-v1", lambda env: setattr(env, "np_random", np.random.default_rng(5))),
        ("Taxi-v4", edit_taxi_map),
        ("Taxi-v4", lambda env: env.locs.__setitem__(slice(4), [(r, 2) for r in range(4)])),
        ("Taxi-v4", lambda env: setattr(env, "s", np.int32(123))),
        ("Blackjack-v1", lambda _env: toy_text.blackjack.deck.append(7)),
    ]
    traces = [play_episodes(gymnasium.make(name), edit, 300) for name, edit in edits]
    toy_text.blackjack.deck.pop()
    return traces


def run_subclasses():
    class ShapedLake(toy_text.FrozenLakeEnv):
        def step(self, a):
            state, reward, *rest = super().step(a)
            return state, reward - 0.1, *rest

    class MirroredTaxi(toy_text.TaxiEnv):
        def decode(self, i):
            row, *rest = super().decode(i)
            return 4 - row, *rest

    class NegatingWrapper(gymnasium.Wrapper):
        def step(self, action):
            state, reward, *rest = super().step(action)
            return state, -reward, *rest

    class CombinedWrapper(gymnasium.wrappers.OrderEnforcing, NegatingWrapper):
        pass

    environments = ShapedLake(), MirroredTaxi(), CombinedWrapper(toy_text.TaxiEnv())
    return list(map(play_episodes, environments))


def run_invalid_calls():
    trace = []
    for name in ("Taxi-v4", "FrozenLake-v1", "Blackjack-v1"):
        env = gymnasium.make(name, disable_env_checker=True)
        trace.append(describe_call(env.step, 0))
        env.reset(seed=0)
        trace += [describe_call(env.step, action) for action in (9, None, np.array([1]), 1)]
        trace += [describe_call(other.reset) for other in (copy.deepcopy(env), env)]
    taxi = toy_text.TaxiEnv()
    return trace + [describe_call(taxi.action_mask, state) for state in (3, 3.0, -1, 500)]


def run_discrete_spaces():
    spaces = [Discrete(n, seed=n) for n in (1, 2, 6, 500, 2**40)]
    spaces += [Discrete(3, seed=0, start=-1), Discrete(5, seed=0, dtype=np.uint8)]
    values = (0, 5, -1, 2**70, True, 1.0, np.int64(1), np.uint64(1), np.array(1), "1")
    mask = np.array([0, 1, 1, 0, 1, 0], np.int8)
    return [
        *(describe_call(space.sample) for space in spaces for _ in range(50)),
        *(describe_call(space.contains, value) for space in spaces for value in values),
        *(describe_call(spaces[2].sample, mask=given) for given in (mask, None) * 10),
    ]


def run_random_draws():
    weights = np.array([0.2, 0, 0.1, 0.7])
    # About a third of the draws below this bound are rejected, by either method.
    bounds = [(1,), (4,), (6,), (np.int64(5),), (-3, 4), (2**32 // 3 + 1,), (2**40,), (0,), (2, 2)]
    bounds += [(2.5,), (True,), (0, 5, 2), ()]
    intervals = [(), (0, 1), (0.0, 1.0), (0,), (-1, 1), (0, 1, 2), (np.zeros(2), 1)]
    populations = [4, np.int64(4), [3, 1, 4, 1], (0.5, 1, 2, 3), range(4), list("abcd"), weights]
    populations += [1, 0, [], [[1, 2], [3, 4]], [1, [2]], [None, 1], [True, False], "ab", {1: 2}]
    options = [{}, {"size": 2}, {"p": None}, {"replace": False}]
    for p in (weights, weights.tolist(), weights * (1 + 9e-9), weights * 2, [0, 1, 0, 0], [1.0]):
        options.append({"p": p})
    options += [{"p": np.float32([0.25] * 4)}, {"p": [2.0, -1, 0, 0]}, {"p": [np.nan] * 4}]
    np.random.seed(3)
    trace = []
    for rng, name in (
        (np.random, "randint"),
        (np.random.default_rng(3), "integers"),
        (seeding.np_random(3)[0], "integers"),
        (seeding.RandomNumberGenerator(np.random.MT19937(3)), "integers"),
    ):
        for _ in range(6):
            trace += [describe_call(getattr(rng, name), *args) for args in bounds]
            trace += [describe_call(rng.uniform, *args) for args in intervals]
            trace += [describe_call(rng.choice, a, **o) for a in populations for o in options]
        trace.append(rng.random())
    original = np.random.get_bit_generator()
    np.random.set_bit_generator(np.random.PCG64(1))
    trace += [describe_call(draw, 6) for draw in (np.random.randint, np.random.choice) * 10]
    np.random.set_bit_generator(original)
    return trace


def run_reductions():
    rng = np.random.default_rng(0)
    special = [0.0, -0.0, -1.0, 1.0, np.nan, -np.nan, -np.inf]
    rows = [rng.choice(special[:count], size) for count in (3, 4, 7) for size in range(1, 70, 3)]
    rows += [row.astype(np.float32) for row in rows] + [row.tolist() for row in rows]
    table = rng.normal(size=(5, 4))
    rows += [table, table[:, 1], table[1, ::-1], np.arange(3), np.array([True]), np.array(2.0)]
    rows += [np.zeros(0), np.ma.array([1, 9], mask=[0, 1]), np.array([1, None]), np.array(["a"])]
    rows += [[], [1, 2], [1, [2]], [1, 2**70], [1.0, None], [True], (1, 2), 3.0, {1: 2}.values()]
    functions = np.argmax, np.max, np.amax, lambda a, *args, **kwargs: a.max(*args, **kwargs)
    trace = [describe_call(function, row) for function in functions for row in rows]
    for options in ({"axis": 0}, {"keepdims": True}, {"initial": 9}, {"axis": None}):
        trace += [describe_call(f, a, **options) for f in functions for a in (table, table[0])]
    trace += [describe_call(np.max, a=table[0]), describe_call(np.argmax, table, 1)]
    return trace + [str(inspect.signature(function)) for function in functions]


def run_stored_functions():
    class Agent:
        draw = np.random.uniform

    np.random.seed(0)
    functions = pickle.loads(pickle.dumps([np.max, np.random.uniform, np.random.choice]))
    return [Agent().draw(0, 1), [function.__name__ for function in functions]]


def install_acceleration():
    from grader.runtime import gym_acceleration
    from grader.runtime.compat import gym_library
    from grader.runtime.recorder import TrainingRecorder
    from grader.runtime.sampling_tracker import SamplingTracker

    gym_library.install()
    gym_acceleration.install()
    SamplingTracker(TrainingRecorder(1), 4)


if __name__ == "__main__":
    scenarios = {name[4:]: value for name, value in globals().items() if name.startswith("run_")}
    expected = {name: run_scenario() for name, run_scenario in scenarios.items()}
    install_acceleration()
    actual = {name: run_scenario() for name, run_scenario in scenarios.items()}
    print(json.dumps([expected, actual]))
