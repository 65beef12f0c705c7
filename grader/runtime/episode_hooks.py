"""Record the episodes that a notebook runs in an environment."""

from collections.abc import Callable
from typing import Any

from grader.runtime.patching import replace_function
from grader.runtime.recorder import EpisodeRecord, TrainingRecorder


def record_episodes(
    recorder: TrainingRecorder,
    env_class: type,
    *,
    get_outcome: Callable[[Any, Any], tuple[float, bool]],
    reset_method: str = "reset",
    step_method: str = "step",
    get_start_state: Callable[[Any], Any] = lambda _: None,
) -> None:
    """Instrument `env_class`. Each instance keeps its current episode in `_episode_record`.

    Args:
        recorder: Receives the episodes, and enforces the step budget.
        env_class: The environment class to patch.
        get_outcome: Maps the environment and a step's result to (reward, won).
        reset_method: The name of the method that starts an episode.
        step_method: The name of the method that takes an action.
        get_start_state: Maps the environment, just after a reset, to the start state to record.
    """
    reset, step = getattr(env_class, reset_method), getattr(env_class, step_method)

    @replace_function(env_class, reset_method)
    def record_reset(env: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = reset(env, *args, **kwargs)
        env._episode_record = recorder.begin_episode(get_start_state(env))
        return result

    @replace_function(env_class, step_method)
    def record_step(env: Any, /, *args: Any, **kwargs: Any) -> Any:
        episode = begin_step(recorder, env)
        result = step(env, *args, **kwargs)
        reward, won = get_outcome(env, result)
        recorder.record_step(episode, reward, won)
        return result


def begin_step(recorder: TrainingRecorder, env: Any) -> EpisodeRecord:
    """Return the current episode of `env`, or raise if the budget allows it no further step."""
    episode: EpisodeRecord | None = env.__dict__.get("_episode_record")
    if episode is None:
        episode = env.__dict__["_episode_record"] = recorder.begin_episode()
    recorder.check_step_budget(episode)
    return episode
