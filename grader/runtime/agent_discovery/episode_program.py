"""Cut the statements that play one episode out of a student's code."""

import ast
import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

# A line and a column.
type Position = tuple[int, int]

_LOOPS = (ast.For, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_REPEAT = "for _ in range(100_000): pass"


@dataclass(frozen=True)
class EpisodeProgram:
    """Statements that begin with the call of `reset`, and contain the call of `step`."""

    statements: list[ast.stmt]
    reset_statement: ast.stmt
    step_statement: ast.stmt


class _PathNode(NamedTuple):
    block: list[ast.stmt]
    offset: int

    @property
    def statement(self) -> ast.stmt:
        return self.block[self.offset]


def iterate_blocks(statement: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Yield the statement lists directly inside `statement`, unless it opens a new scope."""
    if not isinstance(statement, _SCOPES):
        clauses = (*getattr(statement, "handlers", ()), *getattr(statement, "cases", ()))
        for owner in (statement, *clauses):
            for field in ("body", "orelse", "finalbody"):
                if block := getattr(owner, field, None):
                    yield block


def iterate_statements(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """Yield the statements of `block` and those nested in them, within one scope."""
    for statement in block:
        yield statement
        for nested_block in iterate_blocks(statement):
            yield from iterate_statements(nested_block)


def extract_episode_program(
    reset_tree: list[ast.stmt],
    reset_position: Position,
    step_tree: list[ast.stmt],
    step_position: Position,
) -> EpisodeProgram:
    """Follow the control flow from a call of `reset` to the loop that calls `step`.

    Args:
        reset_tree: The cell or module that calls `reset`.
        reset_position: The position of that call, or of the call that leads to it.
        step_tree: The cell or module that calls `step`, usually the same.
        step_position: The position of that call.

    Returns:
        A copy of the statements, which the caller may modify.

    Raises:
        LookupError: No statement is at one of the positions.
    """
    reset_path = _find_path(reset_tree, reset_position)
    step_path = _find_path(step_tree, step_position)
    if not reset_path or not step_path:
        raise LookupError("the source of the episode loop was not found")
    statements = [reset_path[-1].statement, *_follow_control_flow(reset_path, step_path)]
    return copy.deepcopy(
        EpisodeProgram(statements, reset_path[-1].statement, step_path[-1].statement)
    )


def _follow_control_flow(
    reset_path: list[_PathNode], step_path: list[_PathNode]
) -> Iterator[ast.stmt]:
    step_offsets = {id(node.block): node.offset for node in step_path}
    for depth, (block, offset) in reversed(list(enumerate(reset_path))):
        if (step_offset := step_offsets.get(id(block), -1)) > offset:
            yield from block[offset + 1 : step_offset + 1]
            return
        yield from block[offset + 1 :]
        if step_offset >= 0 and depth and isinstance(reset_path[depth - 1].statement, _LOOPS):
            # The loop's variable keeps its last value, so that a warm-up phase does not recur.
            repeat = ast.parse(_REPEAT).body[0]
            assert isinstance(repeat, ast.For)
            repeat.body = block
            # It is in no source file.
            repeat.lineno = 0
            yield repeat
            return
    yield from step_path[0].block[: step_path[0].offset + 1]


def _find_path(block: list[ast.stmt], position: Position) -> list[_PathNode]:
    """Return the nested statements around `position`, from the innermost scope's outermost."""
    path: list[_PathNode] = []
    blocks = [block]
    while node := next(filter(None, (_find_node(block, position) for block in blocks)), None):
        if isinstance(node.statement, _SCOPES):
            path, blocks = [], [node.statement.body]
        else:
            path.append(node)
            blocks = list(iterate_blocks(node.statement))
    return path


def _find_node(block: list[ast.stmt], position: Position) -> _PathNode | None:
    for offset, statement in enumerate(block):
        end = (statement.end_lineno or 0, statement.end_col_offset or 0)
        is_inside = (statement.lineno, statement.col_offset) <= position < end
        # A `raise` that the loop guards insert has the position of its whole `try`.
        if is_inside and not isinstance(statement, ast.Raise):
            return _PathNode(block, offset)
    return None
