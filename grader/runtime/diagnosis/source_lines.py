"""Find the lines of the student's code that a symptom points at."""

import ast
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from grader.models.run_record import Symptom
from grader.runtime.agent_discovery.episode_loops import CallSite
from grader.runtime.diagnosis.run_sampler import RunSampler
from grader.runtime.student_code import get_cell_number, get_syntax_tree, is_student_file


class SourceLine(NamedTuple):
    file_name: str
    line: int


def build_symptom(code: str, evidence: str, source: SourceLine) -> Symptom:
    if cell := get_cell_number(source.file_name):
        return Symptom(code=code, evidence=evidence, cell=cell, line=source.line)
    module_name = Path(source.file_name).name[:100]
    return Symptom(code=code, evidence=f"{evidence} See {module_name}, line {source.line}.")


def locate_call(site: CallSite) -> SourceLine:
    lines = (line for _, end, line in site.code.co_lines() if end > site.instruction_offset)
    return SourceLine(site.code.co_filename, next(lines) or site.code.co_firstlineno)


def locate_update(run: RunSampler, table: Any) -> SourceLine:
    """Return the first line that stores into `table`, or else that of the call of `step`."""
    loop, step_line = run.loop, locate_call(run.loop.step_site)
    scopes = [loop.global_bindings, loop.local_bindings, *run.objects]
    aliases = {
        name
        for scope in scopes
        if isinstance(scope, dict)
        for name, value in dict.items(scope)
        if value is table
    }
    functions = [value.__code__ for value in run.objects if isinstance(value, FunctionType)]
    # In the loop itself, earlier stores initialise the table.
    stores = [line for line in _list_stores(loop.step_site.code, aliases) if line >= step_line]
    for code in functions:
        if is_student_file(code.co_filename) and code.co_name != "__init__":
            stores += _list_stores(code, aliases)
    return stores[0] if stores else step_line


def _list_stores(code: CodeType, names: set[str]) -> list[SourceLine]:
    code_lines = {line for _, _, line in code.co_lines()}
    return sorted(
        SourceLine(code.co_filename, node.lineno)
        for statement in get_syntax_tree(code.co_filename)
        for node in ast.walk(statement)
        if isinstance(node, ast.Subscript)
        and isinstance(node.ctx, ast.Store)
        and node.lineno in code_lines
        and ast.unparse(node).partition("[")[0].rpartition(".")[2] in names
    )
