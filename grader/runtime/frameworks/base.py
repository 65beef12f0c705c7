"""The interface between the runtime and a deep learning framework."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.typing import NDArray

from grader.runtime.patching import patch_method
from grader.runtime.recorder import TrainingRecorder

# Maps the arguments of a random draw to its population size, and its sample size or shape.
type DrawSizeFunction = Callable[..., tuple[Any, Any]]
# Receives the output of a forward pass, and the weights that identify the networks in it.
type ForwardHook = Callable[[Any, list[Any]], None]


class PatchTargets(NamedTuple):
    """The functions of a framework that the runtime wraps, each as (owner, attribute name)."""

    seed_functions: list[tuple[Any, str]]
    sampling_functions: dict[tuple[Any, str], DrawSizeFunction]
    weight_setters: list[tuple[Any, str]]
    model_loaders: list[tuple[Any, str]]


class FrameworkAdapter(ABC):
    """Accesses and instruments the networks of one framework.

    Attributes:
        packages: The framework's top-level packages. It is in use once the first is imported.
    """

    packages: tuple[str, ...]

    @abstractmethod
    def is_network(self, value: object) -> bool:
        """Whether `value` is a network of this framework."""

    @abstractmethod
    def get_weights(self, network: Any) -> list[Any]:
        """Return the weight variables of `network`, not copies of them."""

    @abstractmethod
    def compute_outputs(self, network: Any, batch: NDArray[Any]) -> Any:
        """Run `network` on `batch` in inference mode, and return an array-like."""

    @abstractmethod
    def snapshot_weights(self, network: Any) -> Callable[[], object]:
        """Copy the weights of `network`, and return a function that restores them."""

    @abstractmethod
    def set_seed(self, seed: int) -> None:
        """Seed the framework's global generators."""

    @abstractmethod
    def get_patch_targets(self) -> PatchTargets:
        """Return the functions that seed, sample and load weights."""

    @abstractmethod
    def install_update_hooks(self, recorder: TrainingRecorder) -> None:
        """Report each optimizer update to `recorder`, before it runs."""

    @abstractmethod
    def install_forward_hook(self, hook: ForwardHook) -> None:
        """Call `hook` after each forward pass."""

    @abstractmethod
    def disable_learning(self) -> None:
        """Make every optimizer update do nothing, from now on."""

    @abstractmethod
    def fix_random_draws(self, get_uniform_value: Callable[[], float | None]) -> None:
        """Make distributions return their mode, and uniform draws the given value, unless None."""

    @abstractmethod
    def set_inference_mode(self, network: Any) -> None:
        """Turn off dropout and the like, where a call does not say so itself."""


def fix_draw(
    owner: Any, name: str, get_uniform_value: Callable[[], float | None], rule: Callable[..., Any]
) -> None:
    """Make `owner.name` return `rule(uniform_value, sample, *args, **kwargs)`, unless None.

    The real sample gives the rule its type and shape.
    """

    @patch_method(owner, name)
    def draw(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        sample, uniform_value = original(*args, **kwargs), get_uniform_value()
        return sample if uniform_value is None else rule(uniform_value, sample, *args, **kwargs)


def get_range_draw_size(
    low: Any = 0, high: Any = None, size: Any = None, *_: Any, **__: Any
) -> tuple[Any, Any]:
    """The `DrawSizeFunction` of a function with the signature of NumPy's `randint`."""
    return low if high is None else high - low, size
