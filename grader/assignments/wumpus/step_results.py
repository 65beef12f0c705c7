"""Read and correct what a student's step method returns. Runs in the sandbox."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.assignments.wumpus.provided.cave import Percept
from grader.runtime.agent_discovery.reachable_state import is_student_defined

_DONE_NAME = re.compile(r"_*(is|game|episode)?_?(terminated|terminal|done|over|finished)", re.I)
_SENSE_NAMES = {
    sense: re.compile(rf"_*(is_?)?({names})", re.IGNORECASE)
    for sense, names in {
        "stench": "stench|smell|stink",
        "breeze": "breez[ey]|wind|draft",
        "glitter": "glitter|glimmer|sparkle|shine",
        "bump": "bump",
        "scream": "scream|screech|shriek",
    }.items()
}
_SCORE_NAME = re.compile(r"_*(total_?)?(score|points)|_*total_?reward", re.IGNORECASE)


@dataclass(frozen=True)
class StepOutcome:
    """A field is None, and a sense is absent, if the environment does not expose it."""

    senses: dict[str, bool]
    reward: float | None
    done: bool | None


def _is_flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not _is_flag(value)


def _get_fields(value: Any) -> dict[Any, Any]:
    if isinstance(value, dict):
        return value
    return value._asdict() if hasattr(value, "_asdict") else getattr(value, "__dict__", {})


def _split_result(result: Any) -> list[Any]:
    return list(result) if type(result) is tuple else [result]


def _find_sense_keys(value: Any) -> dict[str, Any]:
    """Return the field of each sense, or nothing if `value` is not a percept."""
    flags = [key for key, item in _get_fields(value).items() if _is_flag(item)]
    keys = {
        sense: key
        for sense, pattern in _SENSE_NAMES.items()
        for key in flags
        if pattern.fullmatch(str(key))
    }
    return keys if {"stench", "breeze"} <= keys.keys() else {}


def _iterate_fields(owners: list[Any], pattern: re.Pattern[str]) -> Iterator[Any]:
    for owner in owners:
        yield from (item for key, item in _get_fields(owner).items() if pattern.fullmatch(str(key)))


def _list_state_owners(env: Any) -> list[Any]:
    return [env, *(value for value in vars(env).values() if is_student_defined(type(value)))]


def get_next_environment(env: Any, result: Any) -> Any:
    """An environment in a functional style returns its successor."""
    return next((part for part in _split_result(result) if type(part) is type(env)), env)


def get_score(env: Any) -> float | None:
    scores = filter(_is_number, _iterate_fields(_list_state_owners(env), _SCORE_NAME))
    return next(map(float, scores), None)


def read_outcome(env: Any, result: Any, previous_score: float | None) -> StepOutcome:
    """Interpret the `result` of a step that led to `env`."""
    parts = _split_result(result)
    percept = next(filter(_find_sense_keys, [*parts, env]), None)
    fields = _get_fields(percept)
    # A longer tuple is a bare percept, whose flags are not about termination.
    unnamed = parts if len(parts) <= 5 and sum(map(_is_flag, parts)) <= 2 else []
    flags = [*unnamed, *_iterate_fields([*parts, *_list_state_owners(env)], _DONE_NAME)]
    flags = list(filter(_is_flag, flags))
    rewards: list[Any] = [fields.get("reward"), *unnamed[1:], *unnamed[:1]]
    if (score := get_score(env)) is not None and previous_score is not None:
        rewards.append(score - previous_score)
    return StepOutcome(
        senses={sense: bool(fields[key]) for sense, key in _find_sense_keys(percept).items()},
        reward=next(map(float, filter(_is_number, rewards)), None),
        done=any(flags) if flags else None,
    )


def apply_percept(env: Any, result: Any, percept: Percept | None) -> Any:
    """Return `result` with the senses of `percept`, if any, and undo any termination by `env`."""

    def correct_value(value: Any) -> Any:
        fields = _get_fields(value)
        sense_keys = _find_sense_keys(value) if percept else {}
        changes = {key: getattr(percept, sense) for sense, key in sense_keys.items()}
        changes |= {k: False for k, v in fields.items() if _is_flag(v) and _DONE_NAME.fullmatch(k)}
        if hasattr(value, "_replace"):
            return value._replace(**changes)
        if changes:
            fields.update(changes)
        return value

    for owner in _list_state_owners(get_next_environment(env, result)):
        correct_value(owner)
    parts = [correct_value(part) for part in _split_result(result)]
    if sum(map(_is_flag, parts)) <= 2:
        parts = [False if _is_flag(part) else part for part in parts]
    return tuple(parts) if type(result) is tuple else parts[0]
