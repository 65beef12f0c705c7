"""Queue the steps and resets that would only add to counts, and report them together.

Recording a step takes longer than a tabular environment's step itself. So after each step that is
recorded, every consumer says how many more of the same loop need no action from it. The records
are the same as without the queue.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

from grader.runtime.agent_discovery.episode_loops import ActiveEpisode, EpisodeLoopTracker
from grader.runtime.diagnosis.learner_monitor import LearnerMonitor
from grader.runtime.loop_guards import get_active_loop
from grader.runtime.recorder import EpisodeRecord, TrainingRecorder

# Bounds the queue's memory, and the lag of the progress report.
_MAX_DEFERRED_STEPS = 500

_get_reward = itemgetter(1)


@dataclass(slots=True)
class StepQueue:
    """The hook of `step` appends to `actions` and `results` itself, to save a call.

    It may do so while it is called for `env`, from `step_offset` of `frame`, and the queue is
    shorter than `capacity`.

    Args:
        recorder: Receives the episodes, and enforces the step budget.
        tracker: Receives the calls, to find the episode loops.
        monitor: Samples the steps, for the diagnosis.
        convert_reward: Maps a step's reward to the one for the learning curve.
        is_won: Maps a step's result to whether it wins the episode.
    """

    recorder: TrainingRecorder
    tracker: EpisodeLoopTracker
    monitor: LearnerMonitor
    convert_reward: Callable[[Any], float]
    is_won: Callable[[Any], bool]
    env: Any = None
    frame: Any = None
    step_offset: int = 0
    capacity: float = 0
    actions: list[Any] = field(default_factory=list)
    results: list[Any] = field(default_factory=list)
    # The index of the first step after each queued reset, and the result of that reset.
    _resets: list[tuple[int, Any]] = field(default_factory=list)
    # The episode of the last step that was recorded.
    _record: EpisodeRecord = field(init=False)
    _episode: ActiveEpisode = field(init=False)
    _episode_env: Any = None
    _reset_offset: int | None = None
    _capacity_across_episodes: float = 0

    def open(self, env: Any, record: EpisodeRecord, episode: ActiveEpisode) -> None:
        """Accept the steps that follow the one of `episode` that was just recorded."""
        if (loop := episode.loop) is None:
            return
        capacity: float = min(
            _MAX_DEFERRED_STEPS,
            self.recorder.count_deferrable_steps(record),
            self.monitor.count_deferrable_steps(loop),
        )
        self._capacity_across_episodes = min(capacity, loop.count_steps_before_checkpoint())
        if not episode.is_past_checkpoints:
            capacity = self._capacity_across_episodes
        if capacity <= 0:
            return
        self.capacity = capacity
        self._record, self._episode, self._episode_env = record, episode, env
        is_typical = record.is_training != loop.is_nested
        self._reset_offset = self.tracker.get_reset_offset(episode) if is_typical else None
        self.frame, self.step_offset = episode.frame, loop.step_site.instruction_offset
        self.env = env

    def defer_reset(self, env: Any, result: Any) -> bool:
        """Queue a reset that begins another episode of the same run, and return whether it does."""
        is_same_call = env is self.env and self.frame.f_lasti == self._reset_offset
        # A capacity of 0 means that the previous reset has had no step.
        if is_same_call and self.capacity and get_active_loop() is self._episode.guard:
            self._resets.append((len(self.results), result))
            self.recorder.started_episode_count += 1
            self.capacity = 0
            return True
        return False

    def accepts_first_step(self, env: Any) -> bool:
        """Whether the step that is about to run follows a queued reset, and can be queued too."""
        return (
            env is self.env
            and not self.capacity
            and len(self.results) < self._capacity_across_episodes
            and self.frame.f_lasti == self.step_offset
        )

    def defer_first_step(self, action: Any, result: Any) -> None:
        self.capacity = self._capacity_across_episodes
        self.actions.append(action)
        self.results.append(result)
        self._episode.save_bindings()

    def flush(self) -> None:
        """Report all that is queued, and accept no more until `open`."""
        self.env = None
        if not self.results and not self._resets:
            return
        actions, results, resets = self.actions, self.results, self._resets
        self.actions, self.results, self._resets = [], [], []
        rewards = list(map(_get_reward, results))
        converted_rewards = list(map(self.convert_reward, rewards))
        env, record, episode = self._episode_env, self._record, self._episode
        is_training, start = record.is_training, 0
        for end, reset_result in (*resets, (len(results), None)):
            if end > start:
                if not episode.step_count:
                    self.recorder.adopt_episode(record, is_training=is_training)
                    loop = episode.join_previous_loop(self.frame)
                    self.monitor.record_episode_start(loop, episode)
                won = self.is_won(results[end - 1])
                self.recorder.record_steps(record, converted_rewards[start:end], won)
                episode.record_steps(actions[start:end], results[start:end], rewards[start:end])
            if reset_result is not None:
                record = env._episode_record = EpisodeRecord()
                episode = self.tracker.repeat_reset(env, episode, reset_result)
            start = end
