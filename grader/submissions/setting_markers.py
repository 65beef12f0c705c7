"""Assignment statements in a reference solution whose values come from the rubric's [settings]."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from typing import Any

from grader.config.toml_loader import suggest_closest_name
from grader.models.errors import GraderError
from grader.models.notebook import Notebook

_MARKER = re.compile(r"^([ \t]*)# *FROM RUBRIC: *([\w.-]+)[ \t\r]*(?:\n|\Z)", re.MULTILINE)
# Also matches a malformed marker, which would otherwise be ignored as a comment.
_APPROXIMATE_MARKER = re.compile(r"#\W*(?:FROM[\W_]*RUBRIC|(?i:from[ _-]*rubric) *:).*")
_MAX_LITERAL_WIDTH = 72


def find_marked_settings(source: str) -> set[str]:
    """Return the top-level [settings] keys that the markers in `source` name."""
    return {marker[2].partition(".")[0] for marker in _MARKER.finditer(source)}


def apply_settings_to_notebook(notebook: Notebook, settings: Mapping[str, Any]) -> Notebook:
    """Call `apply_settings` on each code cell."""
    cells = [
        replace(cell, source=apply_settings(cell.source, settings)) if cell.is_code else cell
        for cell in notebook.cells
    ]
    return replace(notebook, cells=tuple(cells))


def apply_settings(source: str, settings: Mapping[str, Any], *, keep_markers: bool = False) -> str:
    """Set the value of each statement below a `# FROM RUBRIC: key` line.

    Args:
        source: A code cell or module.
        settings: The result of `Assignment.get_notebook_settings`.
        keep_markers: Whether the marker lines stay in the result.

    Raises:
        GraderError: A marker is malformed, names an unknown key, or precedes no assignment.
    """
    if malformed := _APPROXIMATE_MARKER.search(_MARKER.sub("", source)):
        raise GraderError(
            f"The reference has a malformed marker, {malformed[0]!r}. Write `# FROM RUBRIC: key` "
            "on its own line, above `NAME = value`."
        )
    output = ""
    while marker := _MARKER.search(source):
        indent, key = marker.groups()
        value = _get_setting(settings, key)
        output += source[: marker.end() if keep_markers else marker.start()]
        source = source[marker.end() :]
        statement, text = _parse_assignment(source, key)
        source = source.removeprefix(text)
        # An unchanged value keeps the author's formatting.
        if not is_literal_equal(statement.value, value):
            targets = " = ".join(map(ast.unparse, statement.targets))
            text = f"{indent}{targets} = {format_literal(value, indent)}" + "\n" * text.endswith(
                "\n"
            )
        output += text
    return output + source


def _get_setting(settings: Mapping[str, Any], key: str) -> Any:
    value: Any = settings
    for part in key.split("."):
        keys = list(value) if isinstance(value, Mapping) else []
        if part not in keys:
            raise GraderError(
                f"The reference's marker `# FROM RUBRIC: {key}` names no key of the rubric's "
                f"[settings].{suggest_closest_name(part, keys)}"
            )
        value = value[part]
    return value


def _parse_assignment(source: str, key: str) -> tuple[ast.Assign, str]:
    """Return the first statement and its text. The rest of a cell may contain IPython syntax."""
    for text in accumulate(source.splitlines(keepends=True)):
        with suppress(SyntaxError):
            match ast.parse(text.lstrip()).body:
                case [ast.Assign() as statement] if not _MARKER.search(text):
                    return statement, text
                case [_, *_]:
                    break
    raise GraderError(
        f"The reference's marker `# FROM RUBRIC: {key}` must be followed by `NAME = value`."
    )


def is_literal_equal(expression: ast.expr, value: object) -> bool:
    try:
        return bool(ast.literal_eval(expression) == value)
    except ValueError, TypeError:
        return False


def format_literal(value: object, indent: str = "") -> str:
    """Format a TOML value as Python source, with one item per line if it is long."""
    inner_indent = f"{indent}    "
    match value:
        case str():
            return json.dumps(value, ensure_ascii=False)
        case dict():
            brackets = "{}"
            items = [
                f"{format_literal(key)}: {format_literal(item, inner_indent)}"
                for key, item in value.items()
            ]
        case list() | tuple():
            brackets = "[]" if isinstance(value, list) else "()"
            items = [format_literal(item, inner_indent) for item in value]
        case float():
            # Unlike repr, this gives valid source for infinity and NaN.
            return ast.unparse(ast.Constant(value))
        case _:
            return repr(value)
    body = ", ".join(items) + ("," if brackets == "()" and len(items) == 1 else "")
    if len(body) > _MAX_LITERAL_WIDTH:
        body = "".join(f"\n{inner_indent}{item}," for item in items) + f"\n{indent}"
    return f"{brackets[0]}{body}{brackets[1]}"
