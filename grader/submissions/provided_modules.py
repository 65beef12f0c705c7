"""Recognise a student's copy of a file that the course provides."""

import ast
from collections.abc import Collection

from grader.submissions.file_entries import FileEntry, UnreadableFileError

_MAX_MODULE_BYTES = 200_000
_DECLARATIONS = (ast.Import, ast.ImportFrom, ast.Assign, ast.AnnAssign, ast.ClassDef)


def identify_provided_module(entry: FileEntry, provided: Collection[str]) -> str | None:
    """Return the provided module that `entry` copies, by its file name or its only class."""
    if entry.suffix != ".py":
        return None
    if entry.path.stem in provided:
        return entry.path.stem
    try:
        body = ast.parse(entry.read()).body if entry.size <= _MAX_MODULE_BYTES else []
    except SyntaxError, ValueError, RecursionError, MemoryError, UnreadableFileError:
        return None
    classes = [node.name for node in body if isinstance(node, ast.ClassDef)]
    is_declarative = all(
        isinstance(node, _DECLARATIONS)
        or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
        for node in body
    )
    return classes[0] if is_declarative and len(classes) == 1 and classes[0] in provided else None
