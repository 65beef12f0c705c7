"""Report the resets and steps of a Gymnasium environment to everything that records them."""

from collections.abc import Callable
from typing import Any

from grader.runtime.deferred_steps import StepQueue
from grader.runtime.episode_hooks import begin_step
from grader.runtime.patching import replace_function


class GymHooks:
    """Patches `reset` and `step` of `env_class`, to report to the consumers of `queue`."""

    def __init__(self, env_class: Any, queue: StepQueue) -> None:
        self._queue = queue
        self._before_next_step: Callable[[], None] | None = None
        self._may_defer = True
        queue.recorder.flush_deferred_steps = queue.flush
        self._patch_reset(env_class)
        self._patch_step(env_class)

    def call_before_next_step(self, callback: Callable[[], None]) -> None:
        self._before_next_step, self._queue.env = callback, None

    def _patch_reset(self, env_class: Any) -> None:
        queue, reset = self._queue, env_class.reset

        @replace_function(env_class, "reset")
        def record_reset(env: Any, /, *args: Any, **kwargs: Any) -> Any:
            result = reset(env, *args, **kwargs)
            env_result = result[0], 0, False, False, result[1]
            if not queue.defer_reset(env, env_result):
                queue.flush()
                env._episode_record = queue.recorder.begin_episode()
                queue.tracker.record_reset(env, env_result)
            return result

    def _patch_step(self, env_class: Any) -> None:
        queue, step = self._queue, env_class.step
        recorder, tracker, monitor = queue.recorder, queue.tracker, queue.monitor

        @replace_function(env_class, "step")
        def record_step(env: Any, action: Any) -> Any:
            if (
                env is queue.env
                and len(queue.results) < queue.capacity
                and queue.frame.f_lasti == queue.step_offset
            ):
                result = step(env, action)
                queue.actions.append(action)
                queue.results.append(result)
                return result
            if queue.accepts_first_step(env):
                result = step(env, action)
                queue.defer_first_step(action, result)
                return result
            queue.flush()
            if callback := self._before_next_step:
                self._before_next_step = None
                callback()
            record = begin_step(recorder, env)
            result = step(env, action)
            recorder.record_step(record, queue.convert_reward(result[1]), queue.is_won(result))
            episode = tracker.record_step(env, action, result, result[1])
            # A table's updates cannot be seen, so every episode outside a nested loop is training.
            if not (episode and episode.loop and episode.loop.is_nested):
                recorder.record_stored_transition()
            if episode is None:
                # A copy of an environment has a copy of its record, which must be up to date.
                self._may_defer = False
            elif tracker.is_enabled:
                monitor.record_step(episode, action, result)
                # An update reads the counts, so a learner that makes updates gains nothing.
                if self._may_defer and not (recorder.update_count or self._before_next_step):
                    queue.open(env, record, episode)
            return result
