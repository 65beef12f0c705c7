"""Request one action at a time from the agent in the sandbox."""

from typing import Any

from grader.execution.rpc_client import AgentTimeoutError, RpcClient, RpcError
from grader.models.assessment import Finding, Measurement
from grader.models.requests import ChooseAction

# The first request may have to trace or compile a network.
_WARM_UP_SECONDS = 10
_MAX_CONSECUTIVE_TIMEOUTS = 5


class NoActionError(Exception):
    """The agent returned no valid action, and forfeits the episode."""


class RemoteAgent:
    def __init__(self, client: RpcClient, timeout_seconds: float) -> None:
        self._client = client
        self._timeout_seconds = timeout_seconds
        self._extra_seconds = _WARM_UP_SECONDS
        self._timeout_count = 0
        self._timed_out = False

    def choose_action(self, observation: Any, is_first_step: bool) -> Any:
        """Request the agent's action.

        Args:
            observation: The observation, in a JSON-serializable form.
            is_first_step: Whether an episode begins, so that the probe resets the agent.

        Returns:
            The probe's response, which the caller must validate.

        Raises:
            NoActionError: The request failed, or too many consecutive episodes timed out.
        """
        if self._timeout_count >= _MAX_CONSECUTIVE_TIMEOUTS:
            raise NoActionError(f"it timed out in {_MAX_CONSECUTIVE_TIMEOUTS} episodes in a row")
        if is_first_step and not self._timed_out:
            self._timeout_count = 0
        seconds = self._timeout_seconds + self._extra_seconds
        self._extra_seconds, self._timed_out = 0, False
        request = ChooseAction(observation, is_first_step)
        try:
            return self._client.call(request, timeout_seconds=seconds)
        except RpcError as error:
            if isinstance(error, AgentTimeoutError):
                self._timed_out = True
                self._timeout_count += 1
            raise NoActionError(str(error)) from None


def measure_completed_episodes(episode_count: int, forfeit_count: int) -> Measurement:
    completed_count = episode_count - forfeit_count
    evidence = f"Played {completed_count:,} of {episode_count:,} episodes to their end."
    fraction = completed_count / episode_count
    return Measurement(fraction=fraction, evidence=evidence, basis="verified")


def diagnose_missing_actions(
    episode_count: int,
    forfeit_count: int,
    public_reasons: list[str],
    penalty: str,
    *,
    needs_review: bool = False,
) -> list[Finding]:
    """Quote only a public episode's error, since any other could describe a hidden episode."""
    reason = next(filter(None, public_reasons), None)
    example = f"In a public episode: {reason}" if reason else "No public episode showed it."
    message = (
        f"In {forfeit_count:,} of {episode_count:,} episodes the agent raised an error, timed out "
        f"or returned something that is not an action. {penalty} {example}"
    )
    finding = Finding(code="gave-no-action", message=message, needs_review=needs_review)
    return [finding] if forfeit_count else []
