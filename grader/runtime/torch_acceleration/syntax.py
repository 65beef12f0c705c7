"""Queries on syntax trees that the rewrites share."""

import ast
from collections import Counter
from typing import Any

_FRAME_INSPECTORS = {"locals", "vars", "eval", "exec"}


def has_private_variables(function: ast.FunctionDef) -> bool:
    """Whether the variables of `function` can be read only by name, and only inside it."""
    return not any(
        isinstance(node, ast.Global | ast.Nonlocal)
        or (isinstance(node, ast.Name) and node.id in _FRAME_INSPECTORS)
        for node in ast.walk(function)
    )


def count_reads(roots: list[Any]) -> Counter[str]:
    """Count each variable's occurrences, except as the target of a plain assignment."""
    nodes = [node for root in roots for node in ast.walk(root)]
    targets = {target for node in nodes if isinstance(node, ast.Assign) for target in node.targets}
    return Counter(node.id for node in nodes if isinstance(node, ast.Name) and node not in targets)


def get_root_name(node: ast.AST) -> str | None:
    """Return `a` for the dotted name `a.b.c`, and None for any other expression."""
    while isinstance(node, ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def get_callee_name(call: ast.Call) -> str:
    """Return `c` for the call `a.b.c()`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")
