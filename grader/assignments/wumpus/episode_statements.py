"""Select the statements of a loop that play a whole Wumpus episode. Runs in the sandbox."""

import ast
import copy
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

from grader.runtime import networks
from grader.runtime.agent_discovery.episode_loops import EpisodeLoop
from grader.runtime.agent_discovery.episode_program import EpisodeProgram, iterate_statements
from grader.runtime.agent_discovery.loop_policy import LoopPolicy, extract_program
from grader.runtime.agent_discovery.slicing import keep_whole_program, slice_program
from grader.runtime.student_code import get_syntax_tree

_MEMORY_RESET_METHOD = re.compile(r"reset\w*|clear|(new|start|begin)_?(episode|game)", re.I)
_EXTEND_FUNCTION = "__repeat_last_item__"


def create_loop_policy(
    loop: EpisodeLoop, replace_object: Callable[[Any], Any], *, is_sliced: bool
) -> LoopPolicy:
    """Like `LoopPolicy.from_loop`, for an agent that has a memory of its episode.

    The statements that initialise the memory are included, and the student's step limit is removed.
    """
    program, variables = extract_program(loop), loop.bind_variables()
    setup = list(_iterate_setup_statements(loop, program, variables))
    program = replace(program, statements=[*copy.deepcopy(setup), *program.statements])
    _remove_step_limit(program)
    episode_state = [name for name, value in variables.items() if type(value) is int]
    episode_state += filter(None, map(_get_reset_object, iterate_statements(program.statements)))
    statements = slice_program(program, episode_state) if is_sliced else keep_whole_program(program)
    return compile_loop_policy(loop, statements, replace_object)


def compile_loop_policy(
    loop: EpisodeLoop, statements: list[ast.stmt], replace_object: Callable[[Any], Any]
) -> LoopPolicy:
    """Return a policy that runs `statements` in the scope of `loop`, with the current weights."""

    def bind_variables() -> dict[str, Any]:
        scope = loop.bind_variables()
        scope[_EXTEND_FUNCTION] = _repeat_last_item
        return scope

    return LoopPolicy(statements, loop.step_site.code.co_filename, bind_variables, replace_object)


def _get_reset_object(statement: ast.stmt) -> str | None:
    """Return "agent" for a statement such as `agent.reset()`."""
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(owner, name))) if _MEMORY_RESET_METHOD.fullmatch(name):
            return ast.unparse(owner)
    return None


def _iterate_setup_statements(
    loop: EpisodeLoop, program: EpisodeProgram, variables: dict[str, Any]
) -> Iterator[ast.stmt]:
    """Yield the initialisations that precede the reset, in the body of its loop or function."""
    position = program.reset_statement.lineno, program.reset_statement.col_offset
    module = ast.Module(get_syntax_tree(loop.reset_site.code.co_filename), [])
    for node in ast.walk(module):
        if isinstance(node, ast.For | ast.While | ast.FunctionDef):
            positions = [(statement.lineno, statement.col_offset) for statement in node.body]
            for statement in node.body[: positions.index(position) if position in positions else 0]:
                if _get_reset_object(statement):
                    yield statement
                elif isinstance(statement, ast.Assign | ast.AnnAssign):
                    names = (n for n in ast.walk(statement) if isinstance(n, ast.Name))
                    values = (variables.get(n.id) for n in names if isinstance(n.ctx, ast.Store))
                    # Building a network again would discard its training.
                    if not any(map(networks.is_framework_object, values)):
                        yield statement


def _remove_step_limit(program: EpisodeProgram) -> None:
    enclosing = [
        statement
        for statement in iterate_statements(program.statements)
        if isinstance(statement, ast.For | ast.While)
        and program.step_statement in iterate_statements(statement.body)
    ]
    match enclosing[-1:]:
        case [ast.While() as while_loop]:
            while_loop.test = ast.Constant(value=True)
        case [ast.For() as for_loop]:
            for_loop.iter = ast.Call(ast.Name(_EXTEND_FUNCTION), [for_loop.iter])


def _repeat_last_item(items: Iterable[Any]) -> Iterator[Any]:
    item = None
    for item in items:
        yield item
    yield from itertools.repeat(item)
