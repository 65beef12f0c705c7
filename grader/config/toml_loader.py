"""Read TOML files into validated models."""

import difflib
import json
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from grader.models.errors import GraderError


class RubricValidationError(GraderError):
    """A TOML file is invalid. The message names the key; `name_invalid_file` adds the file."""


@contextmanager
def name_invalid_file(description: str) -> Iterator[None]:
    """Prefix the message of any GraderError with `description`, such as "rubric a.toml"."""
    try:
        yield
    except GraderError as error:
        raise GraderError(f"Invalid {description}:\n{error}") from None


def load_toml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    """Parse and validate a TOML file.

    Args:
        path: A UTF-8 TOML file.
        model: The schema.

    Returns:
        The validated instance of `model`.

    Raises:
        GraderError: The file is invalid. The message names each invalid key.
    """
    with name_invalid_file(f"file {path}"):
        return validate_model(model, read_toml_table(path))


def read_toml_table(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise RubricValidationError("The file is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise RubricValidationError(
            f"The file is not valid TOML: {error}. Use straight quotes and decimal points."
        ) from None


def validate_model[Model: BaseModel](
    model: type[Model], values: dict[str, Any], *key_prefix: str
) -> Model:
    try:
        # Strict, so that `attempts = true` or `points = "30"` is not silently coerced.
        return model.model_validate_json(json.dumps(values, default=str), strict=True)
    except ValidationError as error:
        lines = []
        for details in error.errors():
            key = ".".join(str(part) for part in (*key_prefix, *details["loc"]) if part != "[key]")
            lines.append(f"{key}: {_describe_error(model, details)}.")
        raise RubricValidationError("\n".join(lines)) from None


def _describe_error(model: type[BaseModel], details: ErrorDetails) -> str:
    if details["type"] == "extra_forbidden":
        valid_keys = _list_sibling_keys(model, details["loc"])
        hint = suggest_closest_name(str(details["loc"][-1]), valid_keys)
        return f"unknown key.{hint} Valid keys: {', '.join(valid_keys)}"
    if details["type"] == "missing":
        return "missing required key"
    if details["type"] == "value_error":
        return details["msg"].removeprefix("Value error, ")
    return f"{details['msg'].replace('Input should', 'it should')}, got {details['input']!r}"


def _list_sibling_keys(model: type[BaseModel], location: tuple[int | str, ...]) -> list[str]:
    for part in location[:-1]:
        if field := model.model_fields.get(str(part)):
            types = (field.annotation, *get_args(field.annotation))
            model = next(t for t in types if isinstance(t, type) and issubclass(t, BaseModel))
    return list(model.model_fields)


def suggest_closest_name(name: str, valid_names: Iterable[str]) -> str:
    matches = difflib.get_close_matches(name, list(valid_names), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
