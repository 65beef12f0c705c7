"""Compare the rubric with the values that a reference solution hard-codes without a marker."""

import ast
from collections.abc import Iterator
from contextlib import suppress

from grader.assignments.registry import get_base_rubric_path
from grader.config.toml_loader import read_toml_table
from grader.grading.config import GradingConfig
from grader.models.errors import GraderError
from grader.submissions.setting_markers import find_marked_settings, is_literal_equal

# By assignment: each setting that its notebook repeats, and the names that may be bound to it.
_VARIABLE_NAMES: dict[str, dict[str, tuple[str, ...]]] = {
    "grid-world": {"size": ("SIZE", "size")},
    "gym-task": {"environment": ("ENVIRONMENT",), "options": ("OPTIONS",)},
    "treasure-maze": {"maze": ("ROWS",)},
    "vacuum-world": {"size": ("N",), "experiments": ("EXPERIMENTS",)},
    "wumpus": {"size": ("SIZE",)},
}


def check_unmarked_settings(config: GradingConfig, sources: list[str]) -> Iterator[str]:
    """Yield a warning for each non-default setting that cannot be found in `sources`.

    Raises:
        GraderError: `sources` bind a setting's variable to a literal that contradicts the rubric.
    """
    marked_keys = {key for source in sources for key in find_marked_settings(source)}
    values = config.assignment.get_notebook_settings()
    nodes = [node for source in sources for node in _list_nodes(source)]
    strings = [node.value for node in nodes if isinstance(node, ast.Constant)]
    for key, names in _VARIABLE_NAMES.get(config.rubric.assignment, {}).items():
        if key in marked_keys:
            continue
        literals = list(_find_bound_literals(nodes, names))
        if any(is_literal_equal(literal, values[key]) for literal in literals):
            continue
        remedy = f"Assign it to a variable below a `# FROM RUBRIC: {key}` line, and use that."
        if literals:
            raise GraderError(
                f"The reference contradicts the rubric: settings.{key} is {values[key]!r}, but "
                f"the reference has {ast.unparse(literals[0])}. {remedy}"
            )
        is_in_source = isinstance(values[key], str) and values[key] in strings
        if not is_in_source and not _has_default_value(config, key):
            yield f"The starter may contradict the rubric's settings.{key}. {remedy}"


def _list_nodes(source: str) -> list[ast.AST]:
    lines = [line for line in source.splitlines() if not line.startswith(("%", "!"))]
    try:
        return list(ast.walk(ast.parse("\n".join(lines))))
    except SyntaxError:
        return []


def _find_bound_literals(nodes: list[ast.AST], names: tuple[str, ...]) -> Iterator[ast.expr]:
    bindings: list[tuple[str, ast.expr]] = []
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                bindings.append((name, value))
            case ast.keyword(arg=str(name), value=value):
                bindings.append((name, value))
            case ast.arguments(args=parameters, defaults=defaults):
                parameter_names = [parameter.arg for parameter in reversed(parameters)]
                bindings += zip(parameter_names, reversed(defaults), strict=False)
    for name, value in bindings:
        if name in names:
            with suppress(ValueError, TypeError):
                ast.literal_eval(value)
                yield value


def _has_default_value(config: GradingConfig, key: str) -> bool:
    base_rubric = read_toml_table(get_base_rubric_path(config.rubric.assignment))
    schema_default = config.assignment.settings_type.model_fields[key].default
    default = base_rubric.get("settings", {}).get(key, schema_default)
    return bool(config.rubric.settings.get(key, default) == default)
