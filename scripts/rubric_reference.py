"""Print docs/rubric-reference.md, from the schema."""

from typing import get_args

import tomli_w
from pydantic import BaseModel

from grader.assignments.registry import list_assignment_names, load_assignment_class
from grader.config.rubric import Rubric


def render_rows(model, prefix=""):
    for name, field in model.model_fields.items():
        types = (field.annotation, *get_args(field.annotation))
        table = next((k for k in types if isinstance(k, type) and issubclass(k, BaseModel)), None)
        if field.description:
            yield f"| `{prefix}{name}` | {format_default(field, table)} | {field.description} |"
        if table:
            origin = getattr(field.annotation, "__origin__", None)
            yield from render_rows(table, f"{prefix}{name}.{'NAME.' if origin is dict else ''}")


def format_default(field, table):
    if field.is_required():
        return "required"
    if table or field.default in (None, "", {}):
        return ""
    if isinstance(field.default, dict):
        return ", ".join(f"{key} {value}" for key, value in field.default.items())
    return f"`{tomli_w.dumps({'x': field.default}).removeprefix('x = ').strip()}`"


def print_section(title, model, prefix=""):
    print(f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|")
    print(*render_rows(model, prefix), sep="\n")


print("""# Rubric reference

Every key of a [rubric](rubrics.md). The assignment's built-in rubric supplies most that are
required. `python scripts/rubric_reference.py` makes this page from the schema.""")
print_section("Any assignment", Rubric)
for assignment in list_assignment_names():
    if (settings := load_assignment_class(assignment).settings_type).model_fields:
        print_section(assignment, settings, "settings.")
