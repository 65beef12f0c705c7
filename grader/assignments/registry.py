"""Look up built-in and plugin assignments, and their base rubrics, by name."""

import pkgutil
import sys
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from importlib.resources import files
from pathlib import Path
from typing import Any

from grader.assignments.base import Assignment
from grader.config.resources import get_resource_path

ENTRY_POINT_GROUP = "rl_grader.assignments"


@cache
def _find_plugins(*_import_paths: str) -> EntryPoints:
    """Cached by import path, because it reads the metadata of every installed package."""
    return entry_points(group=ENTRY_POINT_GROUP)


def list_assignment_names() -> list[str]:
    packages = [entry for entry in files(__name__).iterdir() if (entry / "assignment.py").is_file()]
    built_in_names = {package.name.replace("_", "-") for package in packages}
    return sorted(built_in_names | _find_plugins(*sys.path).names)


def list_built_in_rubrics() -> list[str]:
    return sorted(path.stem for path in get_resource_path("rubrics").glob("*.toml"))


def load_assignment_class(name: str) -> type[Assignment[Any, Any]]:
    """Import the assignment `name`. A plugin takes precedence over a built-in assignment."""
    built_in = f"grader.assignments.{name.replace('-', '_')}.assignment:ASSIGNMENT"
    plugins = (entry.value for entry in _find_plugins(*sys.path).select(name=name))
    assignment_class: type[Assignment[Any, Any]] = pkgutil.resolve_name(next(plugins, built_in))
    return assignment_class


def get_base_rubric_path(name: str) -> Path:
    """Return the rubric that the assignment's others extend: in rubrics/, or beside its class."""
    path = get_resource_path("rubrics") / f"{name}.toml"
    if path.exists():
        return path
    return Path(str(load_assignment_class(name).get_package_file("rubric.toml")))
