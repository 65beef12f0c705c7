"""Check an extracted policy against the decisions that the notebook itself recorded."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from statistics import fmean
from typing import Any, Protocol

from grader.runtime.agent_discovery.episode_loops import EpisodeLoop, RecordedEpisode
from grader.runtime.agent_discovery.greedy_sampling import HIGH_DRAW, OTHER_DRAWS, GreedySampling
from grader.runtime.agent_discovery.loop_policy import LoopPolicy
from grader.runtime.agent_discovery.reachable_state import StateSnapshot

_MAX_DECISIONS = 240
_MAX_DECISIONS_PER_EPISODE = 60
# Random tie-breaking leaves a greedy policy some randomness. Exploration that is still on, more.
_MIN_REPEATABILITY = 0.7
# The agent went on learning after the decisions were recorded, so some of them have changed.
_AGREEMENT_TOLERANCE = 0.3
# A difference between two agreements that is not sampling noise.
_CLEAR_DIFFERENCE = 0.1
_MIN_CHECKPOINTS = 12
_MAX_CONSTANT_ACTIONS = 20

# Takes an environment's result and whether it is an episode's first, and returns the action.
type ReplayFunction = Callable[[Any, bool], Any]


class PolicyFactory(Protocol):
    """The signature of `LoopPolicy.from_loop`."""

    def __call__(
        self, loop: EpisodeLoop, replace: Callable[[Any], Any], /, *, is_sliced: bool
    ) -> LoopPolicy: ...


@dataclass(frozen=True)
class Validation:
    # The value of uniform draws that selects the greedy branch.
    uniform_value: float
    # The fractions of greedy decisions that equal: a second greedy replay's, a replay's with
    # exploration on, and the notebook's own.
    repeatability: float
    expected_agreement: float
    agreement: float

    @property
    def is_greedy(self) -> bool:
        return self.repeatability >= _MIN_REPEATABILITY

    @property
    def shortfall(self) -> float:
        """How much more often the notebook deviated than its exploration explains."""
        return self.expected_agreement - self.agreement

    @property
    def is_valid(self) -> bool:
        return self.is_greedy and self.shortfall <= _AGREEMENT_TOLERANCE * self.expected_agreement

    def describe_problem(self) -> str:
        """Return why the policy is not valid, or an empty string."""
        if self.is_valid:
            return ""
        if not self.is_greedy:
            return "its actions stayed random with exploration turned off"
        return (
            f"it repeated {self.agreement:.0%} of the notebook's last decisions, where about "
            f"{self.expected_agreement:.0%} was expected"
        )


def extract_validated_policy(
    loop: EpisodeLoop,
    wrap_policy: Callable[[LoopPolicy], ReplayFunction],
    sampling: GreedySampling,
    is_same_action: Callable[[Any, Any], bool],
    create_policy: PolicyFactory = LoopPolicy.from_loop,
) -> tuple[LoopPolicy, Validation]:
    """Extract the policy of `loop`: its slice, or the whole loop if that is clearly more faithful.

    Args:
        loop: The recorded loop.
        wrap_policy: Connects a policy to the hooks that supply its observations.
        sampling: The switch for exploration. Its value is left undefined.
        is_same_action: Compares two actions.
        create_policy: Builds the sliced or the whole policy of `loop`.

    Returns:
        The policy, and how it compares with the recorded decisions.

    Raises:
        Exception: Whatever the sliced policy raised, if the whole loop failed too.
    """
    extracted: list[tuple[LoopPolicy, Validation]] = []
    errors: list[Exception] = []
    for is_sliced in (True, False):
        create = partial(create_policy, is_sliced=is_sliced)
        validator = _Validator(create, wrap_policy, sampling, is_same_action)
        try:
            policy, validation = validator.validate(loop)
        except Exception as error:
            errors.append(error)
            continue
        if not extracted or validation.shortfall < extracted[0][1].shortfall - _CLEAR_DIFFERENCE:
            extracted = [(policy, validation)]
        if validation.shortfall <= _CLEAR_DIFFERENCE:
            break
    if not extracted:
        raise errors[0]
    return extracted[0]


@dataclass(frozen=True)
class _Validator:
    create_policy: Callable[[EpisodeLoop, Callable[[Any], Any]], LoopPolicy]
    wrap_policy: Callable[[LoopPolicy], ReplayFunction]
    sampling: GreedySampling
    is_same_action: Callable[[Any, Any], bool]

    def validate(self, loop: EpisodeLoop) -> tuple[LoopPolicy, Validation]:
        episodes = _select_recent_episodes(loop)
        recorded = [action for episode in episodes for action in episode.actions]
        with closing(self.create_policy(loop, self.sampling.replace)) as policy:
            validation = self._validate_final_state(self.wrap_policy(policy), episodes, recorded)
        if (
            validation.is_greedy
            and not validation.is_valid
            and self._may_have_drifted(loop, validation, recorded)
        ):
            with suppress(Exception):
                at_checkpoints = self._validate_checkpoints(loop, validation)
                validation = at_checkpoints if at_checkpoints.is_valid else validation
        return policy, validation

    def _validate_final_state(
        self, get_action: ReplayFunction, episodes: list[RecordedEpisode], recorded: list[Any]
    ) -> Validation:
        """Replay the observations of the last episodes, and compare the actions."""
        replay = partial(self._replay, get_action, episodes)
        exploring = replay(None)

        def validate(uniform_value: float) -> Validation:
            greedy = replay(uniform_value)
            others = (replay(uniform_value), exploring, recorded)
            return Validation(uniform_value, *(self._compute_agreement(greedy, o) for o in others))

        best = validate(HIGH_DRAW)
        for uniform_value in OTHER_DRAWS:
            if best.is_greedy and best.expected_agreement > 1 - 2 * _CLEAR_DIFFERENCE:
                break
            try:
                other = validate(uniform_value)
            except Exception:
                continue
            is_more_typical = other.expected_agreement > best.expected_agreement + _CLEAR_DIFFERENCE
            if other.is_greedy and (is_more_typical or not best.is_greedy):
                best = other
        return best

    def _may_have_drifted(self, loop: EpisodeLoop, final: Validation, recorded: list[Any]) -> bool:
        """An agent that was wiped after its loop predicts no better than a constant action."""
        constants = recorded[:: max(1, len(recorded) // _MAX_CONSTANT_ACTIONS)]
        baseline = max(self._compute_agreement([c] * len(recorded), recorded) for c in constants)
        return len(loop.checkpoints) >= _MIN_CHECKPOINTS and final.agreement > baseline

    def _validate_checkpoints(self, loop: EpisodeLoop, final: Validation) -> Validation:
        """Replay each checkpoint's decision with the agent as it was then, which has no drift."""
        expected: list[float] = []
        matches: list[bool] = []
        for earlier_loop, state in loop.checkpoints:
            with ExitStack() as stack:
                stack.callback(loop.bind_variables)
                stack.callback(StateSnapshot(state.objects).restore)
                state.restore()
                policy = self.create_policy(earlier_loop, self.sampling.replace)
                stack.callback(policy.close)
                replay = partial(self._replay, self.wrap_policy(policy), earlier_loop.episodes)
                greedy = replay(final.uniform_value)
                expected.append(self._compute_agreement(greedy, replay(None)))
                matches.append(
                    self.is_same_action(greedy[-1], earlier_loop.episodes[0].actions[-1])
                )
        return replace(final, expected_agreement=fmean(expected), agreement=fmean(matches))

    def _replay(
        self,
        get_action: ReplayFunction,
        episodes: Iterable[RecordedEpisode],
        uniform_value: float | None,
    ) -> list[Any]:
        self.sampling.uniform_value = uniform_value
        return [
            get_action(result, index == 0)
            for episode in episodes
            for index, result in enumerate(episode.results)
        ]

    def _compute_agreement(self, first: list[Any], second: list[Any]) -> float:
        return fmean(map(self.is_same_action, first, second, strict=True))


def _select_recent_episodes(loop: EpisodeLoop) -> list[RecordedEpisode]:
    selected: list[RecordedEpisode] = []
    remaining = _MAX_DECISIONS
    for episode in reversed(loop.episodes):
        if count := min(len(episode.actions), _MAX_DECISIONS_PER_EPISODE, remaining):
            selected.append(RecordedEpisode(episode.results[:count], episode.actions[:count]))
            remaining -= count
    return selected
