"""Statically estimate what a file does when it is run as the entry point."""

import ast
import builtins
import re
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import PureWindowsPath

from grader.models.notebook import Cell, Notebook

_MAGIC_LINE = re.compile(r"^([ \t]*)(?:!(?!=)|%%?[a-z]).*", re.MULTILINE)
_RUN_COMMAND = re.compile(r"^\s*(%run|!python)", re.MULTILINE)
_CODE_FENCE = re.compile(r"^```.*", re.MULTILINE)
_UPDATE_CALLS = {"fit", "train_on_batch", "backward", "gradient", "minimize", "learn"}
_EPISODE_CALLS = {"step", "act", "evaluate_policy"}
_TABLE_NAME = re.compile(r"(?i)(\b|_)(q|v\b)|table|value|policy|weight|theta")
_SAVE_CALL = re.compile(r"save(?!fig)\w*|dump|to_pickle")
_LOAD_CALL = re.compile(r"load(txt|_model|_weights)?|read_pickle")
_FILE_MODE = re.compile(r"[rwaxbt+]{1,3}")

type _Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class ProgramSummary:
    """The behavior of the code that is reachable from a file's top level."""

    trains: bool
    has_syntax_error: bool
    runs_episodes: bool
    # The stems of the string literals in the paths that it writes and reads.
    saved_stems: set[str]
    loaded_stems: set[str]
    bound_names: set[str]
    unbound_names: set[str]

    def depends_on(self, trainer: ProgramSummary) -> bool:
        """Return whether this program's only inputs are the files or variables of `trainer`."""
        if self.loaded_stems:
            return self.loaded_stems <= trainer.saved_stems
        return bool(self.unbound_names & trainer.bound_names)


def summarize_program(notebook: Notebook, module_sources: Iterable[str]) -> ProgramSummary:
    """Analyze `notebook` as the entry point, with the student's modules that it imports."""
    trees = [parse_source(cell.source) for cell in notebook.code_cells]
    roots = [statement for tree in trees if tree for statement in tree.body]
    runs_modules = bool(_RUN_COMMAND.search(notebook.code))
    module_trees = list(map(parse_source, module_sources))
    for tree in filter(None, module_trees):
        roots += [node for node in tree.body if runs_modules or not _is_main_guard(node)]
    nodes = list(_walk_reachable(roots))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    call_names = {_get_name(call.func) for call in calls}
    saved_stems, loaded_stems = _find_file_stems(calls, nodes)
    bound_names = {name for root in roots for name in _list_bound_names(root)}
    return ProgramSummary(
        trains=bool(call_names & _UPDATE_CALLS) or any(map(_is_parameter_update, nodes)),
        has_syntax_error=None in (*trees, *module_trees),
        runs_episodes=bool(call_names & _EPISODE_CALLS),
        saved_stems=saved_stems,
        loaded_stems=loaded_stems,
        bound_names=bound_names,
        unbound_names={node.id for node in nodes if isinstance(node, ast.Name)} - bound_names,
    )


def find_code_in_markdown(notebook: Notebook, module_sources: Iterable[str]) -> Iterator[Cell]:
    """Yield the Markdown cells that are entirely Python, and supply what the code cells lack.

    Such a cell defines a name that the code uses and never binds, or has the only training code.
    """
    cells = [cell for cell in notebook.cells if not cell.is_code]
    trees = [
        (cell, tree) for cell in cells if (tree := parse_source(_CODE_FENCE.sub("", cell.source)))
    ]
    if not any(tree.body for _, tree in trees):
        return
    program = summarize_program(notebook, module_sources)
    if program.has_syntax_error:
        # The names that an unparsable cell binds are unknown.
        return
    missing_names = program.unbound_names - vars(builtins).keys()
    for cell, tree in trees:
        defined_names: set[str] = set()
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                defined_names.add(node.name)
            # A line such as "Name: Sample" parses as an annotation.
            elif not isinstance(node, ast.AnnAssign):
                defined_names.update(_list_bound_names(node))
        # A formula has no loop, and a handout's example is fenced.
        has_loop = any(isinstance(node, ast.For | ast.While) for node in ast.walk(tree))
        is_candidate = has_loop and not program.trains and not _CODE_FENCE.search(cell.source)
        if defined_names & missing_names or (
            is_candidate
            and summarize_program(Notebook((*notebook.code_cells, Cell(cell.source))), ()).trains
        ):
            yield cell


def parse_source(source: str) -> ast.Module | None:
    """Parse a cell, with each magic replaced by `pass`. Return None on a syntax error."""
    try:
        with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
            return ast.parse(_MAGIC_LINE.sub(r"\1pass", source))
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return None


def _get_name(node: ast.AST) -> str:
    """Return the last identifier of `a`, `x.a` or `x.a[i]`, or the name that an import binds."""
    while isinstance(node, ast.Subscript):
        node = node.value
    if isinstance(node, ast.alias):
        return node.name
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__name__" in map(_get_name, ast.walk(node.test))


def _walk_reachable(roots: list[ast.stmt]) -> Iterator[ast.AST]:
    """Yield the nodes of `roots`, entering a function only if reachable code refers to its name."""
    pending: list[ast.AST] = list(roots)
    referenced_names: set[str] = set()
    deferred: defaultdict[str, list[ast.AST]] = defaultdict(list)

    def defer_function(name: str, function: _Function) -> None:
        target = pending if name in referenced_names else deferred[name]
        target.extend(ast.iter_child_nodes(function))

    while pending:
        node = pending.pop()
        yield node
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            defer_function(node.name, node)
            continue
        pending.extend(ast.iter_child_nodes(node))
        if isinstance(node, ast.ClassDef):
            # Special methods, and the `run` of a thread, are called implicitly.
            for member in node.body:
                if isinstance(member, ast.FunctionDef) and re.fullmatch("__.*|run", member.name):
                    defer_function(node.name, member)
        elif isinstance(node, ast.Name | ast.Attribute) or getattr(node, "asname", None):
            referenced_names.add(_get_name(node))
            pending.extend(deferred.pop(_get_name(node), []))


def _is_parameter_update(node: ast.AST) -> bool:
    """Match `q_table[s] = x`, and `t[s] += a * b` or `t[s] = t[s] + a * b` under any name."""
    if not isinstance(node, ast.Assign | ast.AugAssign):
        return False
    target = node.targets[0] if isinstance(node, ast.Assign) else node.target
    if isinstance(target, ast.Subscript) and _TABLE_NAME.search(_get_name(target)):
        return True
    operands = list(ast.walk(node.value))
    is_scaled = any(isinstance(operand, ast.Mult | ast.Div) for operand in operands)
    if isinstance(node, ast.AugAssign):
        return is_scaled
    reads_target = _get_name(target) in map(_get_name, operands)
    return is_scaled and reads_target and isinstance(target, ast.Subscript)


def _list_bound_names(root: ast.AST) -> Iterator[str]:
    for node in ast.walk(root):
        match node:
            case ast.alias(name=name, asname=alias):
                yield alias or name.partition(".")[0]
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                yield name
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                yield name


def _find_file_stems(calls: list[ast.Call], nodes: list[ast.AST]) -> tuple[set[str], set[str]]:
    """Return the stems of the paths that `calls` write, and of those that they read."""
    values: defaultdict[str, list[ast.AST]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, ast.Assign):
            values[_get_name(node.targets[0])].append(node.value)

    def collect_stems(arguments: list[ast.expr]) -> Iterator[str]:
        queue: list[ast.AST] = list(arguments)
        resolved_names = {""}
        for node in queue:
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                if not _FILE_MODE.fullmatch(node.value):
                    yield PureWindowsPath(node.value).stem
            elif not isinstance(node, ast.keyword):
                queue.extend(ast.iter_child_nodes(node))
                if (name := _get_name(node)) not in resolved_names:
                    resolved_names.add(name)
                    queue.extend(values[name])

    written: list[ast.expr] = []
    read: list[ast.expr] = []
    for call in calls:
        name = _get_name(call.func)
        if name == "open":
            is_write = any("w" in str(getattr(mode, "value", "")) for mode in call.args[1:2])
            (written if is_write else read).extend(call.args[:1])
        elif _SAVE_CALL.fullmatch(name):
            written += call.args
        elif _LOAD_CALL.fullmatch(name):
            read += call.args[:1]
    return set(collect_stems(written)) - {""}, set(collect_stems(read)) - {""}
