"""Reduce an episode program to the statements that its actions depend on.

Variables that the program initialises are the episode's own state, and their updates are kept.
Updates to anything older are learning, and are removed. That freezes the agent and makes it fast.
"""

import ast
import copy
from collections.abc import Collection, Iterator

from grader.runtime.agent_discovery.episode_program import (
    EpisodeProgram,
    iterate_blocks,
    iterate_statements,
)


def slice_program(program: EpisodeProgram, counters: Collection[str]) -> list[ast.stmt]:
    """Return the backward slice of the call of `step`.

    Args:
        program: The statements that play one episode.
        counters: The variables that hold an integer, whose increments are kept.
    """
    statements = list(iterate_statements(program.statements))
    episode_state = set(counters) | {
        name
        for statement in statements
        for name in _list_writes(statement) - _list_reads(statement)
    }
    kept = {program.reset_statement, program.step_statement}
    while True:
        kept |= {s for s in statements if not kept.isdisjoint(iterate_statements([s]))}
        needed = episode_state & {name for s in kept for name in _list_reads(s)}
        added = {
            statement
            for statement in statements
            if not any(iterate_blocks(statement))
            and needed & (_list_writes(statement) | _list_mutations(statement))
        }
        added |= {exit_ for s in kept for exit_ in _list_inner_loop_exits(s, program)}
        if added <= kept:
            return _filter_block(program.statements, kept)
        kept |= added


def keep_whole_program(program: EpisodeProgram) -> list[ast.stmt]:
    """Return every statement, for an agent whose memory is updated by calls that a slice omits."""
    statements = list(iterate_statements(program.statements))
    not_portable = (ast.Return, ast.Break, ast.Continue, ast.Global, ast.Nonlocal)
    kept = {
        statement
        for statement in statements
        if not isinstance(statement, not_portable)
        and not isinstance(getattr(statement, "value", None), ast.Yield)
    }
    kept |= {exit_ for s in statements for exit_ in _list_inner_loop_exits(s, program)}
    return _filter_block(program.statements, kept | {program.step_statement})


def list_inputs(statements: list[ast.stmt]) -> set[str]:
    """Return the variables that `statements` read and do not initialise."""
    nested = list(iterate_statements(statements))
    initialised = {name for s in nested for name in _list_writes(s) - _list_reads(s)}
    return {name for s in nested for name in _list_reads(s) if "." not in name} - initialised


def _filter_block(block: list[ast.stmt], kept: set[ast.stmt]) -> list[ast.stmt]:
    filtered: list[ast.stmt] = []
    for original in block:
        if original not in kept:
            continue
        if isinstance(original, ast.Return) and original.value:
            filtered.append(ast.copy_location(ast.Expr(original.value), original))
        elif isinstance(original, ast.With) and "GradientTape" in ast.unparse(original.items[0]):
            # A call under a tape cannot take the fast path.
            filtered += _filter_block(original.body, kept)
        else:
            filtered.append(
                _filter_clause(original, kept) if any(iterate_blocks(original)) else original
            )
    return filtered


def _filter_clause[Clause: ast.AST](original: Clause, kept: set[ast.stmt]) -> Clause:
    clause = copy.copy(original)
    for field, value in ast.iter_fields(original):
        if field in ("handlers", "cases"):
            setattr(clause, field, [_filter_clause(item, kept) for item in value])
        elif field in ("body", "orelse", "finalbody") and value:
            setattr(clause, field, _filter_block(value, kept) or [ast.Pass()])
    return clause


def _list_inner_loop_exits(statement: ast.stmt, program: EpisodeProgram) -> list[ast.stmt]:
    """Only the evaluator ends an episode, so exits count only in loops that do not step."""
    if not isinstance(statement, ast.For | ast.While):
        return []
    nested = list(iterate_statements(statement.body))
    if program.step_statement in nested:
        return []
    return [child for child in nested if isinstance(child, ast.Break | ast.Continue)]


def _iterate_own_nodes(statement: ast.stmt) -> Iterator[ast.AST]:
    """Yield the nodes of a simple statement, or those of a compound statement's header."""
    is_compound = any(iterate_blocks(statement))
    for child in ast.iter_child_nodes(statement):
        if not (is_compound and isinstance(child, ast.stmt | ast.excepthandler | ast.match_case)):
            yield from ast.walk(child)


def _list_names(statement: ast.stmt, context: type[ast.expr_context]) -> set[str]:
    """Attributes count as variables, under names such as `self.state`."""
    return {
        ast.unparse(node)
        for node in _iterate_own_nodes(statement)
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, context)
    }


def _list_reads(statement: ast.stmt) -> set[str]:
    updated = {ast.unparse(statement.target)} if isinstance(statement, ast.AugAssign) else set()
    return _list_names(statement, ast.Load) | updated


def _list_writes(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return {alias.asname or alias.name.partition(".")[0] for alias in statement.names}
    return _list_names(statement, ast.Store)


def _list_mutations(statement: ast.stmt) -> set[str]:
    """Return the objects that `statement` stores into, or calls a method of for its effect."""
    targets = [
        node
        for node in _iterate_own_nodes(statement)
        if isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store)
    ]
    match statement:
        case ast.Expr(ast.Call(ast.Attribute() as method)):
            targets.append(method)
    owners: set[str] = set()
    for target in targets:
        node: ast.expr = target
        while isinstance(node, ast.Subscript | ast.Attribute):
            node = node.value
            owners.add(ast.unparse(node))
    return owners
