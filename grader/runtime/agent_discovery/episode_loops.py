"""Record where a notebook plays its episodes, and what its variables were bound to there."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add
from statistics import fmean
from types import CodeType, FrameType
from typing import Any, NamedTuple

from grader.runtime.agent_discovery import reachable_state
from grader.runtime.agent_discovery.student_frames import (
    copy_locals,
    is_same_scope,
    list_student_frames,
)
from grader.runtime.loop_guards import get_active_loop, is_loop_active

_MAX_RECORDED_EPISODES = 40
_MAX_RECORDED_STEPS = 200
# A loop that is run many times, as in a sweep, keeps its best runs and its latest.
_MAX_RUNS_PER_LOOP = 8
# The interval between checkpoints grows with the run, so that they cover its second half.
_MAX_CHECKPOINTS = 24
_MIN_CHECKPOINT_INTERVAL, _CHECKPOINT_INTERVAL_FRACTION = 25, 0.03
_MAX_CHECKPOINT_STEP = 60
_MAX_CHECKPOINT_OBJECTS, _MAX_CHECKPOINT_NUMBERS = 1500, 500_000


class CallSite(NamedTuple):
    code: CodeType
    instruction_offset: int


@dataclass(slots=True)
class RecordedEpisode:
    # What the environment returned before each action, beginning with the result of `reset`.
    results: list[Any]
    actions: list[Any] = field(default_factory=list)
    total_reward: float = 0.0


@dataclass(eq=False)
class EpisodeLoop:
    """One run of a loop that calls `reset` and `step`."""

    reset_site: CallSite
    step_site: CallSite
    run_number: int
    guard: object
    globals: dict[str, Any]
    # Whether it runs inside another episode loop, as a periodic test does.
    is_nested: bool
    # As they were at the first step of the latest episode. At the top level there are no locals.
    global_bindings: dict[str, Any] = field(default_factory=dict)
    local_bindings: dict[str, Any] | None = None
    episodes: deque[RecordedEpisode] = field(
        default_factory=lambda: deque(maxlen=_MAX_RECORDED_EPISODES)
    )
    checkpoints: deque[Checkpoint] = field(default_factory=lambda: deque(maxlen=_MAX_CHECKPOINTS))
    step_count: int = 0
    next_checkpoint_step: float = _MIN_CHECKPOINT_INTERVAL

    def count_steps_before_checkpoint(self) -> float:
        return self.next_checkpoint_step - self.step_count - 1

    def bind_variables(self) -> dict[str, Any]:
        """Rebind the notebook's variables as this run left them, and return the loop's scope."""
        self.globals.update(self.global_bindings)
        return self.globals if self.local_bindings is None else self.globals | self.local_bindings


class Checkpoint(NamedTuple):
    """A decision, and the agent as it was when it made that decision."""

    # Its only episode ends with the decision.
    loop: EpisodeLoop
    state: reachable_state.StateSnapshot


@dataclass(slots=True)
class ActiveEpisode:
    record: RecordedEpisode
    reset_stack: list[tuple[FrameType, int]]
    guard: object
    previous_loop: EpisodeLoop | None
    loop: EpisodeLoop | None = None
    frame: FrameType | None = None
    step_count: int = 0

    @property
    def is_past_checkpoints(self) -> bool:
        return self.step_count >= _MAX_CHECKPOINT_STEP

    def save_bindings(self) -> None:
        """Store the current variables of this episode's frame in its loop."""
        if self.loop and self.frame:
            self.loop.global_bindings = self.frame.f_globals.copy()
            self.loop.local_bindings = copy_locals(self.frame)

    def join_previous_loop(self, frame: FrameType) -> EpisodeLoop:
        """Assign this episode, whose first step was deferred, to the run of the previous one."""
        assert self.previous_loop is not None
        self.loop, self.frame = self.previous_loop, frame
        self.loop.episodes.append(self.record)
        return self.loop

    def record_steps(self, actions: list[Any], results: list[Any], rewards: list[Any]) -> None:
        """Record deferred steps, as `EpisodeLoopTracker.record_step` would have."""
        record, capacity = self.record, _MAX_RECORDED_STEPS - self.step_count
        if capacity > 0:
            record.actions += actions[:capacity]
            record.results += results[:capacity]
        record.total_reward = reduce(add, rewards, record.total_reward)
        self.step_count += len(actions)
        if self.loop:
            self.loop.step_count += len(actions)


class EpisodeLoopTracker:
    """An environment's hooks report each `reset` and `step` to this."""

    def __init__(self, on_new_loop: Callable[[], None] = lambda: None) -> None:
        self.is_enabled = True
        self._on_new_loop = on_new_loop
        self._runs: dict[tuple[CallSite, CallSite], list[EpisodeLoop]] = {}
        self._active_episodes: dict[int, ActiveEpisode] = {}
        self._latest_run: EpisodeLoop | None = None

    def list_loops(self) -> list[EpisodeLoop]:
        """Return the recorded runs, the latest first."""
        loops = [loop for runs in self._runs.values() for loop in runs if loop.episodes]
        return loops[::-1]

    def record_reset(self, env: object, result: Any) -> None:
        previous = self._active_episodes.pop(id(env), None)
        if not self.is_enabled:
            return
        self._active_episodes[id(env)] = ActiveEpisode(
            RecordedEpisode([result], []),
            list_student_frames(),
            get_active_loop(),
            previous.loop if previous else None,
        )
        # A notebook may make a new environment for each episode.
        if len(self._active_episodes) > _MAX_RECORDED_EPISODES:
            del self._active_episodes[next(iter(self._active_episodes))]

    def get_reset_offset(self, episode: ActiveEpisode) -> int | None:
        """Return the call in the frame of `episode` at which a reset continues its run, if any."""
        loop = self._latest_run
        if loop is None or loop is not episode.loop or loop.guard is not episode.guard:
            return None
        offset = loop.reset_site.instruction_offset
        return offset if (episode.frame, offset) in episode.reset_stack else None

    def repeat_reset(self, env: object, previous: ActiveEpisode, result: Any) -> ActiveEpisode:
        """Record a deferred reset, which came from the same call as the one of `previous`."""
        record = RecordedEpisode([result], [])
        episode = ActiveEpisode(record, previous.reset_stack, previous.guard, previous.loop)
        self._active_episodes[id(env)] = episode
        return episode

    def record_step(
        self, env: object, action: Any, result: Any, reward: float
    ) -> ActiveEpisode | None:
        """Record a step, and return its episode unless the `reset` of that was not seen."""
        if (episode := self._active_episodes.get(id(env))) is None:
            return None
        step_count = episode.step_count = episode.step_count + 1
        if step_count <= 2 and (step_count == 1 or _has_moved(episode)):
            self._assign_loop(episode)
        record = episode.record
        record.total_reward += reward
        if step_count <= _MAX_RECORDED_STEPS:
            record.actions.append(action)
            record.results.append(result)
        if (loop := episode.loop) and episode.frame:
            loop.step_count += 1
            # An episode's first decision would not show whether the state is advanced.
            is_due = loop.step_count >= loop.next_checkpoint_step
            if is_due and 1 < step_count <= _MAX_CHECKPOINT_STEP:
                _save_checkpoint(loop, record, episode.frame)
        return episode

    def _assign_loop(self, episode: ActiveEpisode) -> None:
        if episode.loop and episode.loop.episodes[-1] is episode.record:
            # The first step was taken before the loop proper.
            episode.loop.episodes.pop()
        if found := self._match_latest_run(episode) or self._find_run(episode):
            episode.loop, episode.frame = found
            episode.save_bindings()
            episode.loop.episodes.append(episode.record)

    def _match_latest_run(self, episode: ActiveEpisode) -> tuple[EpisodeLoop, FrameType] | None:
        """The usual case of `_find_run`, without its stack walk and its hashing of code objects."""
        loop = self._latest_run
        if loop and loop.guard is episode.guard:
            for frame, reset_offset in episode.reset_stack:
                code = frame.f_code
                if loop.reset_site == (code, reset_offset):
                    return (loop, frame) if loop.step_site == (code, frame.f_lasti) else None
        return None

    def _find_run(self, episode: ActiveEpisode) -> tuple[EpisodeLoop, FrameType] | None:
        """Return the run of the innermost scope that called both `reset` and `step`."""
        for frame, step_offset in list_student_frames():
            step_site = CallSite(frame.f_code, step_offset)
            for reset_frame, reset_offset in episode.reset_stack:
                if not is_same_scope(frame, reset_frame):
                    continue
                reset_site = CallSite(reset_frame.f_code, reset_offset)
                if reset_site != step_site:
                    loop = self._get_run(reset_site, step_site, episode.guard, frame)
                    self._latest_run = None if loop.guard is None else loop
                    return loop, frame
                if episode.previous_loop and episode.previous_loop.step_site == step_site:
                    # A vector environment resets itself inside `step`.
                    return episode.previous_loop, frame
                # One call does both, so the loop is a library's.
                return None
        return None

    def _get_run(
        self, reset_site: CallSite, step_site: CallSite, guard: object, frame: FrameType
    ) -> EpisodeLoop:
        runs = self._runs.setdefault((reset_site, step_site), [])
        if runs and runs[-1].guard is guard and guard is not None:
            return runs[-1]
        earlier = (others[-1] for others in self._runs.values() if others and others is not runs)
        is_nested = any(
            not loop.is_nested
            and is_loop_active(loop.guard)
            # A loop with several calls of `step` is not nested in itself.
            and (loop.reset_site, loop.guard) != (reset_site, guard)
            for loop in earlier
        )
        if not runs and not is_nested:
            self._on_new_loop()
        run_number = runs[-1].run_number + 1 if runs else 1
        if len(runs) >= _MAX_RUNS_PER_LOOP:
            runs.remove(min(runs, key=_get_recent_return))
        runs.append(
            EpisodeLoop(reset_site, step_site, run_number, guard, frame.f_globals, is_nested)
        )
        return runs[-1]


def _save_checkpoint(loop: EpisodeLoop, record: RecordedEpisode, frame: FrameType) -> None:
    interval = _MIN_CHECKPOINT_INTERVAL + _CHECKPOINT_INTERVAL_FRACTION * loop.step_count
    loop.next_checkpoint_step = loop.step_count + interval
    global_bindings = frame.f_globals.copy()
    local_bindings = copy_locals(frame)
    objects = reachable_state.collect_reachable(
        global_bindings | (local_bindings or {}),
        {*reachable_state.list_global_names(frame.f_code), *(local_bindings or ())},
        max_objects=_MAX_CHECKPOINT_OBJECTS,
    )
    if reachable_state.count_saved_numbers(objects) > _MAX_CHECKPOINT_NUMBERS:
        loop.next_checkpoint_step = float("inf")
        return
    episodes = deque([RecordedEpisode(record.results[:-1], record.actions[:])])
    earlier_loop = replace(
        loop, global_bindings=global_bindings, local_bindings=local_bindings, episodes=episodes
    )
    loop.checkpoints.append(Checkpoint(earlier_loop, reachable_state.StateSnapshot(objects)))


def _get_recent_return(loop: EpisodeLoop) -> float:
    returns = [episode.total_reward for episode in loop.episodes]
    return fmean(returns) if returns else float("-inf")


def _has_moved(episode: ActiveEpisode) -> bool:
    loop, frame = episode.loop, episode.frame
    return bool(loop and frame and frame.f_lasti != loop.step_site.instruction_offset)
