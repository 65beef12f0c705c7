"""Restore the modules and helper classes that Gym's custom environments were built on."""

from typing import Any, Self

import gymnasium
import numpy as np
from gymnasium.envs.toy_text.utils import categorical_sample
from gymnasium.utils import seeding

from grader.runtime.compat.modules import restore_module

_RENDERING_NAMES = (
    "Viewer SimpleImageViewer Transform FilledPolygon PolyLine Line Point Image Compound "
    "make_circle make_polygon make_polyline make_capsule"
)


class LegacyGenerator(np.random.Generator):
    """A Generator that also has the methods of the RandomState that Gym used."""

    def randint(self, low: Any, high: Any = None, size: Any = None, dtype: Any = int) -> Any:
        return self.integers(low, high, size, dtype)

    def rand(self, *shape: int) -> Any:
        return self.random(shape or None)

    def randn(self, *shape: int) -> Any:
        return self.standard_normal(shape or None)

    def random_sample(self, size: Any = None) -> Any:
        return self.random(size)

    def seed(self, seed: int | None = None) -> None:
        # Through `default_rng`, so that the attempt's seeding applies.
        self.bit_generator.state = np.random.default_rng(seed).bit_generator.state

    def __reduce__(self) -> Any:
        return type(self), (self.bit_generator,)


class DiscreteEnv(gymnasium.Env[Any, Any]):
    """An environment defined by a transition table `P` and an initial state distribution `isd`."""

    def __init__(self, nS: int, nA: int, P: Any, isd: Any) -> None:
        self.nS, self.nA, self.P, self.isd = nS, nA, P, isd
        self.observation_space = gymnasium.spaces.Discrete(nS)
        self.action_space = gymnasium.spaces.Discrete(nA)
        DiscreteEnv.reset(self)

    def reset(self) -> Any:  # type: ignore[override]
        self.s, self.lastaction = int(categorical_sample(self.isd, self.np_random)), None
        return self.s

    def step(self, action: Any) -> Any:
        transitions = self.P[self.s][action]
        index = categorical_sample([transition[0] for transition in transitions], self.np_random)
        probability, self.s, reward, done = transitions[index]
        self.lastaction = action
        return int(self.s), reward, done, {"prob": probability}


class _RenderingStub:
    """Accepts every drawing call and draws nothing, because the sandbox has no display."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *_: Any, **__: Any) -> Self:
        return self

    def __getattr__(self, name: str) -> Self:
        if name.startswith("__"):
            raise AttributeError(name)
        return self


def install() -> None:
    vars(seeding)["RandomNumberGenerator"] = LegacyGenerator
    restore_module(
        "gymnasium.envs.toy_text.discrete",
        DiscreteEnv=DiscreteEnv,
        categorical_sample=categorical_sample,
    )
    restore_module(
        "gymnasium.envs.classic_control.rendering",
        **dict.fromkeys(_RENDERING_NAMES.split(), _RenderingStub),
    )
    for name in ("tuple_space", "dict_space"):
        restore_module(f"gymnasium.spaces.{name}", gymnasium.spaces)
    for name in ("time_limit", "monitor", "record_video", "record_episode_statistics"):
        restore_module(f"gymnasium.wrappers.{name}", gymnasium.wrappers)
    for name in ("set_level", "setLevel", "debug", "info"):
        vars(gymnasium.logger).setdefault(name, lambda *_, **__: None)
    for name, level in {"DEBUG": 10, "INFO": 20, "WARN": 30, "ERROR": 40, "DISABLED": 50}.items():
        vars(gymnasium.logger).setdefault(name, level)
