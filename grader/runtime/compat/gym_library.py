"""Resolve `import gym` to Gymnasium, with the names and methods that Gym had."""

import importlib
import inspect
import math
import sys
from functools import cached_property
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from typing import Any

import gymnasium
from gymnasium.envs import classic_control, registration, toy_text
from gymnasium.utils import seeding

from grader.models.gym_ids import resolve_environment_id
from grader.runtime.compat import gym_modules
from grader.runtime.patching import patch_method

_TABULAR_CLASSES = (toy_text.FrozenLakeEnv, toy_text.TaxiEnv, toy_text.CliffWalkingEnv)
_TABULAR_ATTRIBUTES = {
    "nS": lambda env: int(env.observation_space.n),
    "nA": lambda env: int(env.action_space.n),
    "isd": lambda env: env.initial_state_distrib,
}


class _GymFinder:
    """Makes each gym module an alias of the Gymnasium module."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        root, dot, rest = name.partition(".")
        if root == "gym" and find_spec(f"gymnasium{dot}{rest}"):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        sys.modules[module.__name__] = importlib.import_module(f"gymnasium{module.__name__[3:]}")


class _LegacyEnvAdapter(gymnasium.Env[Any, Any]):
    """Lets Gymnasium's wrappers hold an environment whose reset takes no seed."""

    def __init__(self, env: Any) -> None:
        self._legacy_env = env
        self.action_space, self.observation_space = env.action_space, env.observation_space

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_legacy_env"), name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self._legacy_env.reset(), {}

    def step(self, action: Any) -> Any:
        observation, reward, done, *rest = self._legacy_env.step(action)
        if len(rest) == 1:
            return observation, reward, done, False, rest[0]
        return observation, reward, done, *rest

    def render(self) -> Any:
        return self._legacy_env.render()


class _NoVideoWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Recording needs a video encoder, which the sandbox cannot start."""

    def __init__(self, env: Any, *_: Any, **__: Any) -> None:
        super().__init__(env)


class _OptionalInfoWrapper(gymnasium.Wrapper[Any, Any, Any, Any]):
    """With Gym 0.25's `new_step_api`, `step` had five values but `reset` had no info by default."""

    def reset(self, *, return_info: bool = False, **kwargs: Any) -> Any:
        result = self.env.reset(**kwargs)
        return result if return_info else result[0]


def _seed_env(env: Any, seed: int | None = None) -> list[int]:
    env.np_random, actual_seed = seeding.np_random(seed)
    return [actual_seed]


def _forward_attribute(wrapper: Any, name: str) -> Any:
    if name.startswith("_") or name == "env":
        raise AttributeError(name)
    return getattr(wrapper.env, name)


def _render_env(wrapper: Any, mode: str | None = None, **_: Any) -> Any:
    """Take the mode at each call as Gym did, and show text where a window would have opened."""
    env = wrapper.unwrapped
    saved_mode, requested_mode = env.render_mode, mode or env.render_mode or "human"
    modes = env.metadata.get("render_modes", [])
    if requested_mode == "human" and modes and "ansi" not in modes:
        return None
    if isinstance(env, _TABULAR_CLASSES):
        # Gym's constructors chose a state. Sampling one here would advance the generator.
        vars(env).setdefault("s", int(env.initial_state_distrib.argmax()))
        vars(env).setdefault("lastaction", None)
    env.render_mode = "ansi" if requested_mode == "human" else requested_mode
    try:
        frame = env.render()
    finally:
        env.render_mode = saved_mode
    if requested_mode == "human" and modes:
        print(frame)
        return None
    return frame


def _patch_registration() -> None:
    @patch_method(registration, "make")
    def make(original: Any, id: Any, *args: Any, **kwargs: Any) -> Any:
        # Rendering to a window sleeps between frames, and the sandbox has no display.
        if kwargs.get("render_mode") == "human":
            del kwargs["render_mode"]
        if isinstance(id, str):
            id = resolve_environment_id(id)
        has_new_step_api = kwargs.pop("new_step_api", False)
        kwargs.pop("apply_api_compatibility", None)
        env = original(id, *args, **{"disable_env_checker": True, **kwargs})
        return _OptionalInfoWrapper(env) if has_new_step_api else env

    @patch_method(registration, "register")
    def register(
        original: Any, id: str, entry_point: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        def create_env(**options: Any) -> Any:
            is_path = isinstance(entry_point, str)
            factory = registration.load_env_creator(entry_point) if is_path else entry_point
            env = factory(**options)
            seed_parameters = {"seed", "kwargs"} & set(inspect.signature(env.reset).parameters)
            return env if seed_parameters else _LegacyEnvAdapter(env)

        if limit := kwargs.pop("timestep_limit", None):
            kwargs["max_episode_steps"] = limit
        is_builtin = entry_point is None or str(entry_point).startswith(("gym.", "gymnasium."))
        original(id, entry_point if is_builtin else create_env, *args, **kwargs)

    for module in (gymnasium, gymnasium.envs):
        vars(module).update(make=registration.make, register=registration.register)


def _patch_builtin_environments() -> None:
    for env_class in _TABULAR_CLASSES:
        for name, getter in _TABULAR_ATTRIBUTES.items():
            # Unlike a property, this lets a subclass assign the attribute.
            attribute = cached_property(getter)
            attribute.__set_name__(env_class, name)
            setattr(env_class, name, attribute)

    for owner in (*_TABULAR_CLASSES, classic_control.CartPoleEnv, classic_control.MountainCarEnv):

        @patch_method(owner, "render")
        def render_unwrapped(original: Any, env: Any, mode: str | None = None, **_: Any) -> Any:
            return original(env) if mode is None else _render_env(env, mode)

    for wrapper_class in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):

        @patch_method(wrapper_class, "reset")
        def reset(original: Any, /, *args: Any, return_info: bool = False, **kwargs: Any) -> Any:
            return original(*args, **kwargs)


def install() -> None:
    sys.meta_path.insert(0, _GymFinder())
    _patch_registration()
    _patch_builtin_environments()
    gym_modules.install()
    for owner, name, member in (
        (gymnasium.Env, "seed", _seed_env),
        (gymnasium.Wrapper, "__getattr__", _forward_attribute),
        (gymnasium.Wrapper, "render", _render_env),
        (gymnasium.wrappers.OrderEnforcing, "render", _render_env),
        (gymnasium.Env, "reward_range", (-math.inf, math.inf)),
        (registration.EnvSpec, "timestep_limit", property(lambda spec: spec.max_episode_steps)),
    ):
        setattr(owner, name, member)
    vars(gymnasium.wrappers).update(RecordVideo=_NoVideoWrapper, Monitor=_NoVideoWrapper)
