"""Record training as it runs, and stop it at the step budget. This is *observed* evidence."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np

from grader.models.learning_curve import is_still_improving
from grader.models.run_record import CurvePoint, Symptom

CURVE_POINT_COUNT = 60
# Each trained network has its own step budget, up to this many budgets in total.
MAX_BUDGET_COUNT = 3
# Test episodes are not charged, unless this many consecutive steps pass without training.
MAX_IDLE_STEPS = 200_000


class BudgetExhaustedInterrupt(BaseException):
    """Stops training. Not an Exception, so that a notebook's own handlers do not catch it."""


@dataclass(slots=True)
class EpisodeRecord:
    start_state: Any = None
    step_count: int = 0
    total_reward: float = 0.0
    won: bool = False
    is_training: bool = False
    update_count: int = 0


class _Checkpoint(NamedTuple):
    update_count: int
    env_step_count: int
    episode_count: int


@dataclass(slots=True)
class _NetworkBudget:
    # Referenced so that its id is not reused.
    weight: Any
    start_step: int
    # As of the network's latest update.
    last_step: int = 0
    last_episode_count: int = 0


class TrainingRecorder:
    """Counts the steps, episodes and optimizer updates of one attempt.

    An episode counts as training once the notebook stores a transition from it or updates after
    it. All others are test episodes.

    Args:
        step_budget: The number of training steps that each network is allowed.
        max_step_budget: How far the budget is extended while the agent is still improving.

    Attributes:
        on_update: Called before each update with the model and the training targets. Either is
            None if unknown. A probe may replace it.
        on_network_switch: Called with the network's first weight and the model, if known, before
            an update of another network than the previous one. A probe may replace it.
        flush_deferred_steps: Called before the counts are used. A probe that defers steps must
            replace it with a function that passes them to `record_steps`.
        symptom_sources: Called once the notebook has run. Each returns the faults that it observed.
        estimate_exploration_rates: Maps the last step of each curve point to the fraction of its
            actions that explored, or None. A probe may replace it.
    """

    def __init__(self, step_budget: int, max_step_budget: int = 0) -> None:
        self.step_budget = step_budget
        self._max_step_budget = max_step_budget
        self._extension_steps = max(1, step_budget // 2)
        self._first_targets: bytes | None = None
        self._has_varied_targets = False
        self.budget_stop_count = 0
        self.started_episode_count = 0
        self.training_episodes: list[EpisodeRecord] = []
        self.update_count = 0
        self.fast_update_count = 0
        self.plain_update_count = 0
        self.batch_update_count = 0
        self.replay_count = 0
        self.last_trained_model: Any = None
        self.fallback_reasons: Counter[str] = Counter()
        self.on_update: Callable[[Any, Any], None] = lambda _model, _targets: None
        self.on_network_switch: Callable[[Any, Any], None] = lambda _weight, _model: None
        self.flush_deferred_steps: Callable[[], None] = lambda: None
        self.symptom_sources: list[Callable[[], Iterable[Symptom]]] = []
        self.estimate_exploration_rates: Callable[[list[int]], list[float | None]] = lambda _: []
        self._stores_transitions = False
        self._episode = EpisodeRecord()
        self._env_step_count = 0
        self._idle_step_count = 0
        self._last_update_step = 0
        self._budget_start_step = 0
        self._last_stop: _Checkpoint | None = None
        # By the id of a network's first weight.
        self._networks: dict[int, _NetworkBudget] = {}
        self._current_network: _NetworkBudget | None = None

    @property
    def step_count(self) -> int:
        """Environment steps, or optimizer updates if the environment is not instrumented."""
        if len(self.training_episodes) > 1:
            return self._env_step_count
        return max(self._env_step_count, self.update_count)

    def begin_episode(self, start_state: Any = None) -> EpisodeRecord:
        self.started_episode_count += 1
        return EpisodeRecord(start_state)

    def restart_budget(self) -> None:
        """Begin a new budget, so that a baseline or demonstration does not use up a learner's."""
        self._budget_start_step = self._last_update_step = self.step_count

    def exhaust_budget(self) -> None:
        """Stop all further training."""
        self.flush_deferred_steps()
        self.step_budget = self._max_step_budget = 0

    def check_step_budget(self, episode: EpisodeRecord) -> None:
        """Raise BudgetExhaustedInterrupt if `episode` may not take another step."""
        if episode.is_training:
            # No budget begins before step 0, so the first one's steps need no further check.
            if self._env_step_count >= self.step_budget or self.update_count >= self.step_budget:
                self._enforce_budget(self._budget_start_step, self.step_count + 1)
        elif self._idle_step_count >= MAX_IDLE_STEPS and self._idle_step_count >= self.step_budget:
            self._idle_step_count = 0
            self._stop_training()

    def record_step(self, episode: EpisodeRecord, reward: float, won: bool) -> None:
        self._episode = episode
        episode.step_count += 1
        episode.total_reward += reward
        episode.won = won
        if episode.is_training:
            self._env_step_count += 1
        else:
            self._idle_step_count += 1

    def count_deferrable_steps(self, episode: EpisodeRecord) -> int:
        """Return how many more steps like those of `episode` need no check, before any update."""
        budget = self.step_budget
        if episode.is_training:
            last_step = min(self._budget_start_step + budget, MAX_BUDGET_COUNT * budget)
            return last_step - self._env_step_count
        return max(budget, MAX_IDLE_STEPS) - self._idle_step_count

    def adopt_episode(self, episode: EpisodeRecord, *, is_training: bool) -> None:
        """Make `episode`, all of whose steps were deferred, the current one."""
        self._episode, episode.is_training = episode, is_training
        if is_training:
            self.training_episodes.append(episode)

    def record_steps(self, episode: EpisodeRecord, rewards: list[float], won: bool) -> None:
        """Record deferred steps of `episode`, which is the current one."""
        episode.step_count += len(rewards)
        # Not `sum`, which rounds differently.
        episode.total_reward = reduce(add, rewards, episode.total_reward)
        episode.won = won
        if episode.is_training:
            self._env_step_count += len(rewards)
        else:
            self._idle_step_count += len(rewards)

    def record_stored_transition(self) -> None:
        if self._episode.is_training:
            self._idle_step_count = 0
        else:
            self._mark_episode_as_training()
        self._stores_transitions = True

    def record_update(
        self,
        weight: Any,
        *,
        batch_size: int,
        keras_path: Literal["fast", "plain"] | None = None,
        model: Any = None,
        targets: Any = None,
    ) -> None:
        """Record an optimizer update that is about to run.

        Args:
            weight: The network's first weight, which identifies the network.
            batch_size: The number of rows in the training batch.
            keras_path: Whether the compiled kernels or Keras itself runs a Keras update.
            model: The network, if known.
            targets: The training targets, if known.

        Raises:
            BudgetExhaustedInterrupt: The update would exceed the network's step budget.
        """
        if not self.update_count:
            self.flush_deferred_steps()
        # If transitions are stored, only that marks an episode: an update may follow a test one.
        if not self._stores_transitions:
            self._mark_episode_as_training()
        network = self._current_network
        if network is None or network.weight is not weight:
            network = self._switch_network(weight)
            self.on_network_switch(weight, model)
        next_step = 1 if len(self.training_episodes) > 1 else self.update_count + 1
        self._enforce_budget(network.start_step, max(self.step_count, next_step))
        if not self._has_varied_targets:
            self._compare_targets(targets)
        self.on_update(model, targets)
        self.update_count += 1
        if keras_path == "fast":
            self.fast_update_count += 1
        elif keras_path == "plain":
            self.plain_update_count += 1
        if batch_size > 1:
            self.batch_update_count += 1
        self._episode.update_count += 1
        self._last_update_step = network.last_step = self.step_count
        network.last_episode_count = len(self.training_episodes)
        self._idle_step_count = 0
        if model is not None:
            self.last_trained_model = model

    def was_trained(self, weight: Any) -> bool:
        """Whether `weight` was passed to `record_update`."""
        return id(weight) in self._networks

    def get_trained_weights(self) -> list[Any]:
        """Return the first weight of each trained network."""
        return [network.weight for network in self._networks.values()]

    def record_fallback(self, reason: str) -> None:
        """Record why a Keras call could not take the fast path."""
        self.fallback_reasons[reason] += 1

    def summarize(self) -> dict[str, Any]:
        """Return the counts and the learning curve as plain data for the evaluator."""
        self.flush_deferred_steps()
        episodes = self.training_episodes
        return {
            "steps": self.step_count,
            "budget_stop_count": self.budget_stop_count,
            "episode_count": len(episodes),
            "episodes_with_updates": sum(episode.update_count > 0 for episode in episodes),
            "updates": self.update_count,
            "has_constant_targets": self.update_count > 0 and not self._has_varied_targets,
            "final_budget": self.step_budget,
            "fast_updates": self.fast_update_count,
            "plain_updates": self.plain_update_count,
            "batch_updates": self.batch_update_count,
            "replays": self.replay_count,
            "fallbacks": [reason for reason, _ in self.fallback_reasons.most_common(5)],
            "curve": self._add_exploration_rates(self._compute_learning_curve()),
            "symptoms": self._collect_symptoms(),
        }

    def _add_exploration_rates(self, points: list[dict[str, Any]]) -> list[dict[str, Any]]:
        # A failed estimate must not cost the grade.
        with suppress(Exception):
            rates = self.estimate_exploration_rates([point["step"] for point in points])
            for point, rate in zip(points, rates, strict=False):
                point["exploration_rate"] = rate
        return points

    def _collect_symptoms(self) -> list[dict[str, Any]]:
        symptoms: list[Symptom] = []
        for list_symptoms in self.symptom_sources:
            # A failed diagnosis must not cost the grade.
            with suppress(Exception):
                symptoms += list_symptoms()
        return [symptom.model_dump() for symptom in symptoms]

    def _compare_targets(self, targets: Any) -> None:
        """Targets that come from transitions change. Unknown ones are assumed to."""
        current = targets.tobytes() if isinstance(targets, np.ndarray) else None
        self._has_varied_targets = current is None or self._first_targets not in (None, current)
        self._first_targets = current

    def _switch_network(self, weight: Any) -> _NetworkBudget:
        step, episode_count = self._last_update_step, len(self.training_episodes)
        if (network := self._networks.get(id(weight))) is None:
            network = self._networks[id(weight)] = _NetworkBudget(weight, step, step, episode_count)
            self._budget_start_step = max(self._budget_start_step, step)
        elif episode_count > network.last_episode_count + 1:
            # Whole episodes trained only other networks, and are not charged to this one.
            network.start_step += step - network.last_step
            network.last_step = step
            self._budget_start_step = max(self._budget_start_step, network.start_step)
        self._current_network = network
        return network

    def _mark_episode_as_training(self) -> None:
        episode = self._episode
        self._idle_step_count = 0
        if episode.step_count and not episode.is_training:
            self._enforce_budget(self._budget_start_step, self._env_step_count + episode.step_count)
            episode.is_training = True
            self.training_episodes.append(episode)
            self._env_step_count += episode.step_count

    def _enforce_budget(self, start_step: int, next_step: int) -> None:
        budget = self.step_budget
        if next_step > start_step + budget or next_step > MAX_BUDGET_COUNT * budget:
            if self.step_budget < self._max_step_budget and self._is_improving():
                extended = self.step_budget + self._extension_steps
                self.step_budget = min(extended, self._max_step_budget)
            else:
                self._stop_training()

    def _is_improving(self) -> bool:
        return is_still_improving([CurvePoint(**p) for p in self._compute_learning_curve()])

    def _stop_training(self) -> None:
        # An outer loop may start another episode before it is stopped too. That trained nothing.
        if self._last_stop and self._last_stop.update_count == self.update_count:
            self._env_step_count = self._last_stop.env_step_count
            del self.training_episodes[self._last_stop.episode_count :]
        episode_count = len(self.training_episodes)
        self._last_stop = _Checkpoint(self.update_count, self._env_step_count, episode_count)
        self.budget_stop_count += 1
        self._budget_start_step = self._last_update_step = self.step_count
        raise BudgetExhaustedInterrupt

    def _compute_learning_curve(self) -> list[dict[str, Any]]:
        """Average the training episodes over windows of about equal numbers of steps."""
        points: list[dict[str, float]] = []
        window: list[EpisodeRecord] = []
        step = 0
        for episode in self.training_episodes:
            step += episode.step_count
            window.append(episode)
            if step * CURVE_POINT_COUNT >= (len(points) + 1) * self._env_step_count:
                returns = [record.total_reward for record in window]
                points.append(
                    {
                        "step": step,
                        "games": len(window),
                        "win_rate": sum(record.won for record in window) / len(window),
                        "mean_reward": sum(returns) / len(window),
                        "reward_deviation": float(np.std(returns)),
                    }
                )
                window = []
        return points


class UpdateIntervalCounter:
    """Counts the intervals between updates that contain an event, to tell if training uses it."""

    def __init__(self, recorder: TrainingRecorder) -> None:
        self.count = 0
        self._recorder = recorder
        self._last_update_count = -1

    def record_event(self) -> None:
        if self._recorder.update_count != self._last_update_count:
            self._last_update_count = self._recorder.update_count
            self.count += 1
