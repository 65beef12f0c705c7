"""Instrument the environment classes that a student defines. Runs in the sandbox."""

import copy
import enum
import inspect
import re
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any, Protocol

from grader.assignments.wumpus.action_names import to_action_key
from grader.assignments.wumpus.default_arguments import DefaultArguments, DefaultValues
from grader.assignments.wumpus.world_layout import (
    ROLE_PATTERNS,
    WorldAttributes,
    copy_world_attributes,
)
from grader.runtime.agent_discovery.episode_loops import EpisodeLoopTracker
from grader.runtime.agent_discovery.loop_policy import is_inside_loop_policy
from grader.runtime.patching import patch_method
from grader.runtime.recorder import BudgetExhaustedInterrupt, TrainingRecorder
from grader.runtime.student_code import register_class_hook

_RESET_METHOD = re.compile(
    r"_*(reset|restart|init(iali[sz]e)?|new|start|setup)_?(game|world|episode|env\w*|cave|board)?_*",
    re.IGNORECASE,
)
_ACTION_PARAMETER = re.compile(r"act|move|command|cmd|^a$", re.IGNORECASE)
_MAX_RECORDED_WORLDS = 300
_MAX_RECORDED_ACTIONS = 12
_MAX_IDLE_STEPS = 50_000
# More reads than this mean that the generator is resampling until a pinned value changes.
_MAX_PINNED_READS = 2000

# A factory for the value of each world attribute.
type WorldFactories = dict[str, Callable[[], Any]]


@dataclass(eq=False)
class EnvironmentRecord:
    """What the notebook did with one environment class."""

    env_class: type
    step_method: str = ""
    episode_count: int = 0
    worlds: deque[WorldAttributes] = field(
        default_factory=lambda: deque(maxlen=_MAX_RECORDED_WORLDS)
    )
    actions: dict[Any, Any] = field(default_factory=dict)
    # A method that begins an episode, with copies of its arguments and keyword arguments.
    reset_call: tuple[str, tuple[Any, ...], dict[str, Any]] | None = None


@dataclass
class EpisodeStart:
    """The recorded result of a reset. The first step fills in `world`."""

    record: EnvironmentRecord
    # The number of optimizer updates before this episode.
    update_count: int
    # Its decisions may depend on what earlier episodes left in mutable default arguments.
    defaults: DefaultValues
    world: WorldAttributes = field(default_factory=dict)


class LoopDriver(Protocol):
    """Handles the resets and steps that a `LoopPolicy` calls."""

    def handle_reset(self, reset: Callable[[], Any]) -> Any: ...
    def handle_step(self, env: Any, action: Any, step: Callable[[Any], Any]) -> Any: ...


def _find_step_method(cls: type) -> str | None:
    functions = {name: f for name, f in vars(cls).items() if isinstance(f, FunctionType)}
    members = [m for base in cls.__mro__ for m in vars(base).values() if inspect.isfunction(m)]
    names = " ".join(name for m in members for name in inspect.unwrap(m).__code__.co_names)
    if not all(pattern.search(names) for pattern in ROLE_PATTERNS.values()):
        return None

    def takes_action(name: str) -> bool:
        code = inspect.unwrap(functions[name]).__code__
        required_count = code.co_argcount - len(functions[name].__defaults__ or ())
        has_parameter = code.co_argcount >= 2 >= required_count and not name.startswith("__")
        return has_parameter and bool(_ACTION_PARAMETER.search(code.co_varnames[1]))

    return max(
        filter(takes_action, functions),
        key=lambda name: (name == "step", len(functions[name].__code__.co_code)),
        default=None,
    )


class EnvironmentHooks:
    """Records the episodes in a student's environments, and later substitutes their worlds."""

    def __init__(self, recorder: TrainingRecorder) -> None:
        self._recorder = recorder
        self._last_update_count = self._idle_step_count = 0
        self.tracker = EpisodeLoopTracker()
        self.records: dict[type, EnvironmentRecord] = {}
        self.driver: LoopDriver | None = None
        self._is_nested = False
        self._start: EpisodeStart | None = None
        self._instrumented: set[tuple[type, str]] = set()
        self._pinned: WorldFactories = {}
        self._pinned_read_count = 0
        self._defaults = DefaultArguments()
        # The distinct values of the recorder's update count at the first step of an episode.
        self._episode_update_counts: set[int] = set()
        register_class_hook(self._instrument_class)

    def count_episodes_with_updates(self) -> int:
        """Count the episodes during or directly after which a network was updated."""
        return len(self._episode_update_counts - {self._recorder.update_count})

    def pin_world(
        self, env_class: type, factories: WorldFactories, defaults: DefaultValues | None = None
    ) -> None:
        """Until the next step, make the world attributes of `env_class` read as `factories` say.

        The student's own generator then computes its first percept and any derived state, such as
        a map of breezes, from that world. Default arguments are set to `defaults`, or else to
        their initial values.
        """
        self._defaults.restore(defaults or {})
        self._pinned, self._pinned_read_count = factories, 0
        for name in factories:
            if not isinstance(inspect.getattr_static(env_class, name, None), property):
                setattr(env_class, name, self._create_property(env_class, name))

    def unpin_world(self) -> None:
        self._pinned = {}

    def create_environment(self, record: EnvironmentRecord) -> Any:
        """Repeat a recorded reset on copies of its arguments, and return the environment."""
        if record.reset_call is None:
            raise LookupError("no call that begins an episode was seen")
        method, (env, *args), kwargs = copy.deepcopy(record.reset_call)
        getattr(env, method)(*args, **kwargs)
        return env

    def _create_property(self, env_class: type, name: str) -> property:
        defaults = {name: getattr(env_class, name)} if hasattr(env_class, name) else {}

        def get_value(env: Any) -> Any:
            if name in self._pinned and self._pinned_read_count < _MAX_PINNED_READS:
                self._pinned_read_count += 1
                return self._pinned[name]()
            if name not in (values := vars(env) if name in vars(env) else defaults):
                raise AttributeError(name)
            return values[name]

        return property(get_value, lambda env, value: vars(env).update({name: value}))

    def _store_pinned_world(self, env: Any) -> None:
        vars(env).update({name: create() for name, create in self._pinned.items()})

    @contextmanager
    def _enter_environment(self) -> Iterator[None]:
        """Calls that the environment makes to itself are neither resets nor steps."""
        self._is_nested = True
        try:
            yield
        finally:
            self._is_nested = False

    def _instrument_class(self, cls: type) -> None:
        if not (step_method := _find_step_method(cls)):
            return
        self._instrument_resets(cls)
        parameter = list(inspect.signature(getattr(cls, step_method)).parameters)[1]

        @patch_method(cls, step_method)
        def step(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._is_nested or not (args or parameter in kwargs) or not hasattr(env, "__dict__"):
                return original(env, *args, **kwargs)
            action = args[0] if args else kwargs.pop(parameter)

            def run_step(action: Any) -> Any:
                self._store_pinned_world(env)
                self.unpin_world()
                with self._enter_environment():
                    return original(env, action, *args[1:], **kwargs)

            if self.driver and is_inside_loop_policy():
                return self.driver.handle_step(env, action, run_step)
            if self.tracker.is_enabled:
                self._limit_idle_steps()
                self._record_step(env, step_method, action)
            return run_step(action)

    def _instrument_resets(self, cls: type) -> None:
        for name in filter(_RESET_METHOD.fullmatch, dir(cls)):
            is_function = isinstance(inspect.getattr_static(cls, name), FunctionType)
            if is_function and (cls, name) not in self._instrumented:
                self._instrumented.add((cls, name))
                self._instrument_reset(cls, name)

    def _instrument_reset(self, cls: type, name: str) -> None:
        @patch_method(cls, name)
        def reset(original: Any, env: Any, /, *args: Any, **kwargs: Any) -> Any:
            if self._is_nested or not hasattr(env, "__dict__"):
                return original(env, *args, **kwargs)

            def run_reset() -> Any:
                with self._enter_environment():
                    result = original(env, *args, **kwargs)
                self._store_pinned_world(env)
                return result

            if self.driver and is_inside_loop_policy():
                return self.driver.handle_reset(run_reset)
            if self.tracker.is_enabled:
                self._record_reset(name, (env, *args), kwargs)
            return run_reset()

    def _get_record(self, cls: type) -> EnvironmentRecord:
        if cls not in self.records:
            self.records[cls] = EnvironmentRecord(cls)
            # A decorator such as `dataclass` adds `__init__` after the class hook has run.
            self._instrument_resets(cls)
        return self.records[cls]

    def _record_reset(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        record = self._get_record(type(args[0]))
        # Copying is slow, so only episodes 0, 1, 2, 4, 8 and so on are copied.
        if record.episode_count.bit_count() <= 1:
            with suppress(Exception):
                record.reset_call = self._defaults.copy_with_initial_defaults((name, args, kwargs))
        defaults = self._defaults.copy_current_values()
        self._start = EpisodeStart(record, self._recorder.update_count, defaults)
        # Not keyed by instance: a functional environment is replaced at every step.
        self.tracker.record_reset(record, self._start)

    def _limit_idle_steps(self) -> None:
        """End a long test loop after training, as the recorder does in a provided environment."""
        recorder = self._recorder
        if recorder.update_count != self._last_update_count:
            self._last_update_count, self._idle_step_count = recorder.update_count, 0
        self._idle_step_count += bool(recorder.update_count)
        if self._idle_step_count > max(_MAX_IDLE_STEPS, recorder.step_budget):
            self._idle_step_count = 0
            raise BudgetExhaustedInterrupt

    def _record_step(self, env: Any, step_method: str, action: Any) -> None:
        record = self._get_record(type(env))
        if not record.step_method:
            self._defaults.track(env)
        record.step_method = step_method
        with suppress(Exception):
            if self._start and self._start.record is record:
                start, self._start = self._start, None
                self._episode_update_counts.add(self._recorder.update_count)
                start.world = copy_world_attributes(env)
                record.worlds.append(start.world)
                record.episode_count += 1
            if len(record.actions) < _MAX_RECORDED_ACTIONS:
                for member in type(action) if isinstance(action, enum.Enum) else [action]:
                    record.actions.setdefault(to_action_key(member), member)
        # A replay needs only the action, since it recomputes the result.
        self.tracker.record_step(record, action, action, 0)
