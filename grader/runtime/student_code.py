"""Identify the student's code, transform its AST as it loads, and observe its class definitions."""

import ast
import builtins
import copy
import linecache
import sys
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from grader.runtime.patching import patch_method

# Set by `install`. Like the import hook, these apply to the whole process.
_scratch_directory: str
_cell_numbers_by_file: dict[str, int]
_transformers: list[ast.NodeTransformer] = []
_rewrites: list[ast.NodeTransformer] = []
_syntax_trees: dict[str, list[ast.stmt]] = {}


def is_student_file(path: object) -> bool:
    """Whether `path` is in the scratch directory, as cells and the student's modules are."""
    return str(path).startswith(_scratch_directory)


def get_cell_number(file_name: str) -> int | None:
    """Return the number of the cell that was compiled as `file_name`, or None for a module."""
    return _cell_numbers_by_file.get(file_name)


def get_syntax_tree(file_name: str) -> list[ast.stmt]:
    """Return the statements of a cell or student module, as they were after the transformers."""
    return _syntax_trees.get(file_name) or ast.parse("".join(linecache.getlines(file_name))).body


def is_assigned_anywhere(name: str | None) -> bool:
    """Whether any code that has been loaded assigns or defines a variable or attribute `name`."""
    for statement in (statement for tree in _syntax_trees.values() for statement in tree):
        for node in ast.walk(statement):
            match node:
                case (
                    ast.Name(id=target, ctx=ast.Store())
                    | ast.Attribute(attr=target, ctx=ast.Store())
                    | ast.FunctionDef(name=target)
                    | ast.ClassDef(name=target)
                ) if target == name:
                    return True
    return False


def _find_cell_line(frames: Iterable[tuple[FrameType, int]]) -> tuple[int, int] | None:
    for frame, line in frames:
        if cell := _cell_numbers_by_file.get(frame.f_code.co_filename):
            return cell, line
    return None


def get_calling_line() -> tuple[int, int] | None:
    """Return the (cell, line) of the innermost notebook frame on the stack, if there is one."""
    return _find_cell_line(traceback.walk_stack(sys._getframe()))


def get_failing_line(error: BaseException) -> tuple[int, int] | None:
    """Return the (cell, line) of the innermost notebook frame in the traceback of `error`."""
    return _find_cell_line(reversed(list(traceback.walk_tb(error.__traceback__))))


def register_transformer(transformer: ast.NodeTransformer) -> None:
    """Apply `transformer` to each cell and each student module before it is compiled."""
    _transformers.append(transformer)


def register_rewrite(transformer: ast.NodeTransformer) -> None:
    """Apply `transformer` last, and hide its effect from `get_syntax_tree`. It only adds speed."""
    _rewrites.append(transformer)


def _apply_rewrites(statements: list[ast.stmt]) -> list[ast.stmt]:
    # A very deeply nested expression cannot be copied.
    with suppress(RecursionError):
        tree = ast.Module(copy.deepcopy(statements) if _rewrites else statements, [])
        for transformer in _rewrites:
            tree = transformer.visit(tree)
        return tree.body
    return statements


def register_class_hook(hook: Callable[[Any], None]) -> None:
    """Call `hook` with each class that the student's code defines."""

    @patch_method(builtins, "__build_class__")
    def build_class(original: Any, body: Any, /, *args: Any, **kwargs: Any) -> Any:
        new_class = original(body, *args, **kwargs)
        if is_student_file(body.__code__.co_filename):
            hook(new_class)
        return new_class


def is_jit_compiled(function: ast.FunctionDef) -> bool:
    """Whether a compiler such as Numba will compile `function`, and so reject inserted calls."""
    return any("jit" in ast.unparse(decorator) for decorator in function.decorator_list)


def copy_location(new_node: Any, old_node: ast.AST) -> Any:
    """Give `new_node` and its new descendants the source location of `old_node`."""
    return ast.fix_missing_locations(ast.copy_location(new_node, old_node))


def compile_tree(tree: ast.Module, file_name: str) -> CodeType:
    """Apply the transformers to `tree`, store it under `file_name`, and compile it."""
    for transformer in _transformers:
        tree = transformer.visit(tree)
    _syntax_trees[file_name] = tree.body
    return compile(ast.Module(_apply_rewrites(tree.body), []), file_name, "exec", dont_inherit=True)


def compile_file(path: str) -> CodeType:
    """Compile the student's script at `path` with `compile_tree`."""
    file = Path(path).absolute()
    return compile_tree(ast.parse(file.read_bytes(), file), str(file))


def _get_module_code(original: Any, loader: SourceFileLoader, name: str) -> Any:
    # Always compile a student's source: submitted bytecode may not match it.
    is_student_module = is_student_file(Path(loader.path).absolute())
    return compile_file(loader.path) if is_student_module else original(loader, name)


def _create_module_finder(directory: str) -> FileFinder:
    if not (is_student_file(Path(directory).resolve()) and Path(directory).is_dir()):
        raise ImportError
    return FileFinder(directory, (SourceFileLoader, SOURCE_SUFFIXES))


def install(shell: Any, scratch_directory: str) -> None:
    """Apply the transformers to the cells of `shell` and to modules in `scratch_directory`."""
    global _scratch_directory, _cell_numbers_by_file
    _scratch_directory, _cell_numbers_by_file = scratch_directory, shell.compile._filename_map
    shell.ast_transformers = _transformers

    @patch_method(shell, "run_ast_nodes")
    def keep_syntax_tree(original: Any, statements: Any, file_name: str, **kwargs: Any) -> Any:
        _syntax_trees[file_name] = list(statements)
        # A cell that a magic such as %%capture nests would get the next cell's number.
        if file_name in _cell_numbers_by_file and not kwargs["result"].info.store_history:
            _cell_numbers_by_file[file_name] = shell.execution_count - 1
        return original(_apply_rewrites(statements), file_name, **kwargs)

    patch_method(SourceFileLoader, "get_code")(_get_module_code)
    sys.path_hooks.insert(0, _create_module_finder)
    sys.path_importer_cache.pop(str(Path.cwd()), None)
