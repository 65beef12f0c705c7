"""Describe an extracted policy to the evaluator: where its code is, and what it depends on."""

import ast
import linecache
from pathlib import Path
from textwrap import dedent
from typing import Any

import numpy as np

from grader.models.requests import CodeLocation
from grader.runtime import networks
from grader.runtime.agent_discovery.episode_loops import EpisodeLoop
from grader.runtime.agent_discovery.episode_program import iterate_blocks, iterate_statements
from grader.runtime.student_code import get_cell_number

_MAX_LINES = 30
_MAX_STATE_IDS = 200
_MIN_TABLE_SIZE = 8


def locate_statements(loop: EpisodeLoop, statements: list[ast.stmt]) -> CodeLocation:
    """Return the position and the source lines of `statements`, which come from `loop`."""
    file_name = loop.step_site.code.co_filename
    if loop.reset_site.code.co_filename != file_name:
        statements = statements[-1:]
    line_numbers: set[int] = set()
    for statement in iterate_statements(statements):
        if not isinstance(statement, ast.Pass) and statement.lineno:
            is_compound = any(iterate_blocks(statement))
            last_line = statement.lineno if is_compound else statement.end_lineno or 0
            line_numbers.update(range(statement.lineno, last_line + 1))
            if isinstance(statement, ast.If) and statement.orelse:
                line_numbers.add(getattr(statement.orelse[0], "lineno", 1) - 1)
    numbers = sorted(line_numbers - {0})[:_MAX_LINES]
    source = "".join(linecache.getline(file_name, number)[:200] for number in numbers)
    cell = get_cell_number(file_name)
    return CodeLocation(
        cell=cell,
        file_name="" if cell else Path(file_name).name[:100],
        first_line=numbers[0],
        last_line=numbers[-1],
        source=dedent(source).rstrip(),
    )


def list_state_ids(objects: list[Any]) -> list[int]:
    """Identify the networks and tables among `objects`. Policies that share one are one agent."""
    return [id(value) for value in objects if _can_hold_knowledge(value)][:_MAX_STATE_IDS]


def _can_hold_knowledge(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.size >= _MIN_TABLE_SIZE
    if isinstance(value, dict):
        # String keys suggest an object's attributes or a configuration.
        return len(value) >= _MIN_TABLE_SIZE and not isinstance(next(iter(value)), str)
    is_long_list = isinstance(value, list) and len(value) >= _MIN_TABLE_SIZE
    return is_long_list or networks.is_network(value)
