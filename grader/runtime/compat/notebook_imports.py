"""Run and import the student's other notebooks and scripts, as student code."""

import ast
import json
import linecache
import runpy
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location
from pathlib import Path
from typing import Any

from IPython.utils.syspathcontext import prepended_to_syspath

from grader.runtime.patching import patch_method
from grader.runtime.student_code import compile_file, compile_tree

# The libraries that make notebooks importable. `_NotebookImporter` replaces them all.
_IMPORTER_MODULES = ("import_ipynb", "nbimporter", "ipynb")
_IPYNB_PACKAGES = ("ipynb.fs", "ipynb.fs.full", "ipynb.fs.defs")


def _is_definition(statement: ast.stmt) -> bool:
    if isinstance(statement, ast.Assign):
        return all(ast.unparse(target).isupper() for target in statement.targets)
    return isinstance(statement, ast.Import | ast.ImportFrom | ast.FunctionDef | ast.ClassDef)


def _run_notebook(
    shell: Any, path: Path, namespace: dict[str, Any], *, definitions_only: bool = False
) -> None:
    """Execute the cells of `path`. They bypass `run_cell`, and so get no cell number."""
    if path.suffix.lower() == ".ipy":
        sources = [path.read_text(encoding="utf-8")]
    else:
        cells = json.loads(path.read_bytes())["cells"]
        sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    for number, source in enumerate(sources, start=1):
        file_name, code = f"{path.absolute()} (cell {number})", shell.transform_cell(source)
        linecache.cache[file_name] = (len(code), None, code.splitlines(keepends=True), file_name)
        tree = ast.parse(code, file_name)
        if definitions_only:
            tree.body = list(filter(_is_definition, tree.body))
        exec(compile_tree(tree, file_name), namespace)


class _NotebookImporter:
    """The last finder on `sys.meta_path`, so that a notebook never shadows a module."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        if name in _IMPORTER_MODULES or name in _IPYNB_PACKAGES:
            return ModuleSpec(name, loader, is_package=True)
        if sys.modules.keys().isdisjoint(_IMPORTER_MODULES):
            return None
        stem = name.rpartition(".")[2]
        for directory in path or sys.path:
            # import_ipynb lets an underscore stand for a space.
            for file in (Path(directory, f"{s}.ipynb") for s in (stem, stem.replace("_", " "))):
                if file.is_file():
                    return spec_from_file_location(name, file.absolute(), loader=loader)
        return None

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        if origin := module.__spec__.origin:
            definitions_only = "nbimporter" in sys.modules or ".fs.defs." in module.__name__
            _run_notebook(
                self._shell, Path(origin), vars(module), definitions_only=definitions_only
            )


def install(shell: Any) -> None:
    """Replace the functions behind `%run` in the IPython `shell`, and make notebooks importable."""

    def run_notebook(path: str, **_: Any) -> None:
        with prepended_to_syspath(str(Path(path).absolute().parent)):
            _run_notebook(shell, Path(path), shell.user_ns)

    def run_script(path: str, namespace: dict[str, Any], *_: Any, **__: Any) -> None:
        try:
            with prepended_to_syspath(str(Path(path).absolute().parent)):
                exec(compile_file(path), namespace)
        except BaseException as error:
            if isinstance(error, SystemExit) and not error.code:
                return
            # `%run` copies the script's variables only if this function returns.
            shell.user_ns.update({k: v for k, v in namespace.items() if not k.startswith("__")})
            raise

    shell.safe_execfile, shell.safe_execfile_ipy = run_script, run_notebook
    patch_method(runpy, "_get_code_from_file")(lambda _original, path: compile_file(path))
    sys.meta_path.append(_NotebookImporter(shell))
