"""Count a learner's random actions without optimizer updates, which a table does not have."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from types import CodeType, FrameType

from grader.runtime.agent_discovery.descriptions import list_state_ids
from grader.runtime.agent_discovery.reachable_state import collect_reachable, list_global_names
from grader.runtime.agent_discovery.student_frames import list_student_frames
from grader.runtime.loop_guards import get_active_loop

_MAX_OBJECTS = 1500
_MAX_COUNT = 1024
_MIN_BASELINE_STEPS = 1024


@dataclass(slots=True)
class _Caller:
    step_count: int = 0
    is_learner: bool = False


class ExplorationCounter:
    """Counts the steps that follow a random action draw, in code that can reach a value table.

    A random baseline reaches none, so it does not count.

    Args:
        call_before_next_step: Schedules one call of its argument, from the hook of `step`.
    """

    def __init__(self, call_before_next_step: Callable[[Callable[[], None]], None]) -> None:
        self.count = 0
        self._call_before_next_step = call_before_next_step
        # By the student's code objects on the stack.
        self._callers: defaultdict[tuple[CodeType, ...], _Caller] = defaultdict(_Caller)
        self._latest_code_objects: list[CodeType] = []
        self._latest_caller = self._callers[()]
        self._latest_loop: object = None

    def record_draw(self) -> None:
        if self.count >= _MAX_COUNT:
            return
        caller = self._latest_caller
        is_baseline = not caller.is_learner and caller.step_count >= _MIN_BASELINE_STEPS
        # A baseline draws at every step. Its stack is read only in a new loop, or for a search.
        is_search_due = (caller.step_count + 1).bit_count() == 1
        if is_baseline and not is_search_due and get_active_loop() is self._latest_loop is not None:
            caller.step_count += 1
        else:
            self._call_before_next_step(self._record_step)

    def _record_step(self) -> None:
        self._latest_loop = get_active_loop()
        frames = [frame for frame, _ in list_student_frames()]
        code_objects = [frame.f_code for frame in frames]
        # Hashing a code object is slow, and comparing one with itself is not.
        if code_objects != self._latest_code_objects:
            self._latest_code_objects = code_objects
            self._latest_caller = self._callers[tuple(code_objects)]
        caller = self._latest_caller
        caller.step_count += 1
        # A dictionary starts empty, so the search is repeated at each power of two.
        if not caller.is_learner and caller.step_count.bit_count() == 1:
            caller.is_learner = any(map(_can_reach_table, frames))
        self.count += caller.is_learner


def _can_reach_table(frame: FrameType) -> bool:
    local_bindings = {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)
    names = {*list_global_names(frame.f_code), *local_bindings}
    objects = collect_reachable(frame.f_globals | local_bindings, names, max_objects=_MAX_OBJECTS)
    return bool(list_state_ids([value for value in objects if not _is_number_list(value)]))


def _is_number_list(value: object) -> bool:
    """Such a list is a log of returns, which a baseline keeps too."""
    return isinstance(value, list) and bool(value) and not hasattr(value[0], "__len__")
