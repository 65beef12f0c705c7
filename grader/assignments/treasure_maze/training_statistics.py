"""Record how a notebook trains, so that a failure can be explained. Runs in the sandbox."""

from contextlib import suppress
from typing import Any, NamedTuple

import keras
import numpy as np
from numpy.typing import NDArray

from grader.assignments.treasure_maze.protocol import TrainingStatistics
from grader.runtime import networks
from grader.runtime.acceleration.methods import call_as_array
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.student_code import get_calling_line

# Every action is compared with the greedy one at first, and then one in each interval.
_FULLY_COMPARED_STEPS, _COMPARISON_INTERVAL = 2000, 11
_MIN_COMPARISONS = 51


class _Comparison(NamedTuple):
    """An action that was compared with the network's greedy action."""

    is_greedy: bool
    is_legal: bool
    # The probability that a random action is greedy, if drawn from the legal ones or all four.
    probability_among_legal: float
    probability_among_all: float


class TrainingStatisticsTracker:
    def __init__(self, recorder: TrainingRecorder, maze: NDArray[np.float64]) -> None:
        self._recorder = recorder
        self.call_sites: dict[str, Any] = {}
        self._maze = maze
        self._replay: Any = None
        self._initial_target_weights: Any = None
        self._initial_weights: Any = None
        self._is_episode_running = self._has_false_done_flags = False
        self._step_count = self._collision_count = self._steps_after_episode_end = 0
        self._first_exploring_step: int | None = None
        self._previous_cell: Any = None
        self._finished_episode: Any = None
        self._comparisons: list[_Comparison] = []
        self._has_updates = False
        # The indices of the training episodes in which another tracker was active.
        self._excluded_episodes: set[int] = set()

    def record_action(self, env: Any, action: Any) -> None:
        """Record an action of a training episode, before it is taken."""
        if not self._step_count:
            self._record_call_site("act")
            self.call_sites["reset"] = env._reset_site
        self._step_count += 1
        self._previous_cell = env.state[:2]
        self._steps_after_episode_end += env._episode_record is self._finished_episode
        if self._step_count >= _FULLY_COMPARED_STEPS and self._step_count % _COMPARISON_INTERVAL:
            return
        model = self._recorder.last_trained_model or getattr(self._replay, "model", None)
        if (legal := env.valid_actions()) and networks.is_network(model):
            with suppress(Exception):
                call = call_as_array if isinstance(model, keras.Model) else networks.compute_outputs
                q_values = call(model, env.observe().astype(np.float32))[0]
                greedy = tuple({int(q_values.argmax()), max(legal, key=q_values.__getitem__)})
                self._comparisons.append(
                    _Comparison(action in greedy, action in legal, 1 / len(legal), len(greedy) / 4)
                )
                if action not in greedy and self._first_exploring_step is None:
                    self._first_exploring_step = self._step_count

    def record_outcome(self, env: Any, status: str) -> None:
        self._is_episode_running = status not in ("win", "lose")
        if env._episode_record.is_training and env.state[:2] == self._previous_cell:
            self._collision_count += 1
        if not self._is_episode_running:
            self._finished_episode = env._episode_record

    def record_transition(self, replay: Any, transition: Any) -> None:
        self._replay = replay
        # Not `suppress`, which is slow for a hook that runs at every step.
        try:
            if self._is_episode_running and isinstance(transition[4], str) and transition[4]:
                self._has_false_done_flags = True
                self._record_call_site("remember")
        except Exception:
            pass

    def record_replay(self, replay: Any) -> None:
        if self._initial_target_weights is None and (target := _get_target(replay)) is not None:
            self._initial_target_weights = _copy_first_weights(target)
            self._record_call_site("get_data")

    def record_update(self, model: Any) -> None:
        if not self._has_updates:
            self._has_updates = True
            self._record_call_site("update")
            self._initial_weights = _copy_first_weights(model) if model is not None else None

    def exclude_episodes(self, indices: range) -> None:
        self._excluded_episodes.update(indices)

    def summarize(self, model: Any) -> TrainingStatistics:
        numbered = enumerate(self._recorder.training_episodes)
        episodes = [episode for index, episode in numbered if index not in self._excluded_episodes]
        starts = [tuple(map(int, e.start_state)) for e in episodes if e.start_state is not None]
        walls = set(map(tuple, np.argwhere(self._maze == 0).tolist()))
        comparisons, target = self._comparisons, _get_target(self._replay)
        was_trained = networks.is_network(model) and networks.was_trained(model, self._recorder)
        first_step = self._first_exploring_step
        return TrainingStatistics(
            step_count=self._step_count,
            collision_count=self._collision_count,
            steps_after_episode_end=self._steps_after_episode_end,
            compared_count=len(comparisons),
            non_greedy_count=sum(not comparison.is_greedy for comparison in comparisons),
            steps_before_exploring=self._step_count if first_step is None else first_step - 1,
            late_greedy_rate=_compute_greedy_rate(comparisons[len(comparisons) // 2 :]),
            distinct_start_count=len(set(starts)),
            wall_start_count=sum(start in walls for start in starts),
            has_false_done_flags=self._has_false_done_flags,
            target_unchanged=target is not None
            and np.array_equal(self._initial_target_weights, _copy_first_weights(target)),
            weights_unchanged=was_trained
            and np.array_equal(self._initial_weights, _copy_first_weights(model)),
            call_sites={name: site for name, site in self.call_sites.items() if site},
        )

    def _record_call_site(self, name: str) -> None:
        if name not in self.call_sites:
            self.call_sites[name] = get_calling_line()


class StatisticsByNetwork:
    """One tracker for each network. Networks first updated in the same episode share one."""

    def __init__(self, recorder: TrainingRecorder, maze: NDArray[np.float64]) -> None:
        self._recorder, self._maze = recorder, maze
        self.current = TrainingStatisticsTracker(recorder, maze)
        # By the id of the network's first weight.
        self._trackers: dict[int, TrainingStatisticsTracker] = {}
        self._first_active_episode = self._episode_count_at_update = 0

    def record_update(self, model: Any) -> None:
        self._episode_count_at_update = len(self._recorder.training_episodes)
        self.current.record_update(model)

    def switch_network(self, weight: Any) -> None:
        episode_count = self._episode_count_at_update
        is_same_episode = episode_count == len(self._recorder.training_episodes)
        if id(weight) not in self._trackers:
            tracker = self.current
            if self._trackers and not is_same_episode:
                tracker = TrainingStatisticsTracker(self._recorder, self._maze)
                tracker.exclude_episodes(range(self._first_active_episode))
            self._trackers[id(weight)] = tracker
        self._close_interval(episode_count)
        self.current = self._trackers[id(weight)]

    def summarize(self, model: Any) -> TrainingStatistics:
        self._close_interval(len(self._recorder.training_episodes))
        keys = map(id, networks.get_weights(model))
        tracker = next((self._trackers[key] for key in keys if key in self._trackers), self.current)
        return tracker.summarize(model)

    def _close_interval(self, end_episode: int) -> None:
        for tracker in set(self._trackers.values()) - {self.current}:
            tracker.exclude_episodes(range(self._first_active_episode, end_episode))
        self._first_active_episode = end_episode


def _get_target(replay: Any) -> Any:
    target = getattr(replay, "target_model", None)
    return target if networks.is_network(target) and target is not replay.model else None


def _compute_greedy_rate(comparisons: list[_Comparison]) -> float:
    """Return the fraction of greedy actions, corrected for those that matched by chance."""
    draws_from_all = any(not (c.is_greedy or c.is_legal) for c in comparisons)
    # A dead end leaves no choice.
    free = [c for c in comparisons if draws_from_all or c.probability_among_legal < 1]
    if len(free) < _MIN_COMPARISONS:
        return 1
    expected = sum(
        c.probability_among_all if draws_from_all else c.probability_among_legal for c in free
    )
    return (sum(c.is_greedy for c in free) - expected) / (len(free) - expected)


def _copy_first_weights(network: Any) -> Any:
    return networks.to_array(networks.get_weights(network)[0]).copy()
