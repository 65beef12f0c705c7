"""Schedule the sampling of a notebook's episode loops, and report what the samples show."""

import sys
from bisect import bisect_left
from typing import Any

import gymnasium
import numpy as np

from grader.models.run_record import Symptom
from grader.runtime.agent_discovery.episode_loops import ActiveEpisode, EpisodeLoop, RecordedEpisode
from grader.runtime.agent_discovery.gym_agents import to_action_index
from grader.runtime.diagnosis import exploration
from grader.runtime.diagnosis.network_choices import NetworkChoices
from grader.runtime.diagnosis.run_diagnosis import RunDiagnosis, TrainingEnd, diagnose_runs
from grader.runtime.diagnosis.run_sampler import RunSampler, Step, read_fractions
from grader.runtime.recorder import TrainingRecorder

_WINDOW_STEPS = 24
# The gap between windows grows with the run: learning is fastest at its start.
_GAP_FRACTION, _MAX_GAP_STEPS = 0.12, 2500
# Bounds the cost of a notebook with many short runs.
_FREE_SAMPLE_COUNT, _MAX_SAMPLED_FRACTION = 1500, 0.012
_MAX_RUNS = 16
_MIN_CURVE_POINT_WEIGHT = 5


class LearnerMonitor:
    """It only reads, so it changes no value and no random stream."""

    def __init__(self, recorder: TrainingRecorder, action_space: gymnasium.Space[Any]) -> None:
        self._recorder = recorder
        is_discrete = isinstance(action_space, gymnasium.spaces.Discrete) and not action_space.start
        self._action_count = int(getattr(action_space, "n", 0)) if is_discrete else 0
        self._choices = NetworkChoices(self._action_count)
        self._runs: dict[EpisodeLoop, RunSampler] = {}
        self._run: RunSampler | None = None
        self._latest_episodes: dict[EpisodeLoop, RecordedEpisode] = {}
        self._remaining_window_steps = self._sample_count = self._update_count = 0
        self._has_failed = False
        recorder.symptom_sources.append(self._list_symptoms)
        recorder.estimate_exploration_rates = self._estimate_exploration_rates

    def record_step(self, episode: ActiveEpisode, action: Any, result: Any) -> None:
        """Called after each `step`, with its `result`."""
        run, loop = self._run, episode.loop
        is_due = not run or loop is not run.loop or run.loop.step_count >= run.next_sample_step
        if (is_due or episode.step_count == 1) and loop and not loop.is_nested:
            try:
                if not self._has_failed:
                    self._observe_step(loop, episode, action, result)
            except Exception:
                # Nothing may be raised into the student's code, and partial samples prove nothing.
                self._has_failed, self._choices.is_listening = True, False
                self._runs.clear()

    def count_deferrable_steps(self, loop: EpisodeLoop) -> int:
        """Return how many more steps of `loop` it would not sample."""
        if loop.is_nested or self._has_failed:
            return sys.maxsize
        run = self._run
        return run.next_sample_step - loop.step_count - 1 if run and run.loop is loop else 0

    def record_episode_start(self, loop: EpisodeLoop, episode: ActiveEpisode) -> None:
        """Called at the first step of `episode`, once the previous one's return is complete."""
        if run := self._runs.get(loop):
            if latest := self._latest_episodes.get(loop):
                run.returns.append(float(latest.total_reward))
            self._latest_episodes[loop] = episode.record

    def _observe_step(
        self, loop: EpisodeLoop, episode: ActiveEpisode, action: Any, result: Any
    ) -> None:
        run = self._run if self._run and self._run.loop is loop else self._switch_run(loop)
        if episode.step_count == 1:
            self.record_episode_start(loop, episode)
        elif episode.record is not self._latest_episodes.get(loop):
            # Several environments are stepped in turn, so consecutive steps are not one episode's.
            self._remaining_window_steps, self._choices.is_listening = 0, False
            run.next_sample_step = sys.maxsize
        if self._recorder.update_count != self._update_count:
            self._update_count, run.trains_network = self._recorder.update_count, True
        if loop.step_count < run.next_sample_step or episode.frame is None:
            return
        if not self._remaining_window_steps:
            allowance = _FREE_SAMPLE_COUNT + _MAX_SAMPLED_FRACTION * self._recorder.step_count
            if self._sample_count > allowance:
                run.next_sample_step = loop.step_count + _MAX_GAP_STEPS // 10
                return
            self._remaining_window_steps = _WINDOW_STEPS
            self._sample_count += _WINDOW_STEPS
            run.begin_window(episode.frame)
        step = self._create_step(run, action, result)
        reset_observation = episode.record.results[0][0]
        run.record_step(step, reset_observation, episode.frame, self._choices)
        self._remaining_window_steps -= 1
        if self._remaining_window_steps:
            self._choices.start_listening()
        else:
            self._choices.is_listening = False
            gap = min(int(_GAP_FRACTION * loop.step_count), _MAX_GAP_STEPS)
            run.next_sample_step = loop.step_count + gap

    def _create_step(self, run: RunSampler, action: Any, result: Any) -> Step:
        observation, reward, terminated, truncated = result[:4]
        index = int(action) if isinstance(action, (int, np.integer)) else to_action_index(action)
        return Step(
            episode_index=len(run.returns),
            action=index if index in range(self._action_count) else None,
            observation=observation,
            reward=float(reward),
            terminated=bool(terminated),
            truncated=bool(truncated),
            training_step=self._recorder.step_count,
        )

    def _switch_run(self, loop: EpisodeLoop) -> RunSampler:
        if loop not in self._runs:
            if len(self._runs) >= _MAX_RUNS:
                # The oldest run that learned nothing, or else the oldest.
                runs = self._runs.values()
                evicted = min(runs, key=lambda r: r.trains_network or r.has_changed_table())
                del self._runs[evicted.loop]
                self._latest_episodes.pop(evicted.loop, None)
            self._runs[loop] = RunSampler(loop, self._action_count, read_fractions(loop))
        self._remaining_window_steps, self._update_count = 0, self._recorder.update_count
        self._run = self._runs[loop]
        return self._run

    def _list_symptoms(self) -> list[Symptom]:
        self._choices.is_listening = False
        recorder = self._recorder
        # IPython sets `sys.last_value` when a cell fails. A time limit sets the budget to 0.
        was_interrupted = recorder.budget_stop_count or hasattr(sys, "last_value")
        is_voluntary = recorder.step_budget > 0 and not was_interrupted
        end = TrainingEnd(recorder.step_count, recorder.step_budget, is_voluntary)
        with np.errstate(all="ignore"):
            return diagnose_runs(list(map(RunDiagnosis, self._runs.values())), end)

    def _estimate_exploration_rates(self, steps: list[int]) -> list[float | None]:
        runs = (run for run in map(RunDiagnosis, self._runs.values()) if run.is_learning)
        groups: list[list[exploration.ActionSample]] = [[] for _ in steps]
        for action in (action for run in runs for action in run.actions):
            if (index := bisect_left(steps, action.training_step)) < len(steps):
                groups[index].append(action)
        return [exploration.estimate_rate(group, _MIN_CURVE_POINT_WEIGHT) for group in groups]
