"""Decide which files of a multi-file project are entry points, and how they relate."""

import re
import sys
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import PurePosixPath

from grader.models.notebook import Notebook, find_imported_names, has_top_level_code
from grader.submissions.program_analysis import ProgramSummary, summarize_program

_MAIN_NAME = re.compile(r"(?i)(?<![a-z])(main|train|run)")
_TEST_NAME = re.compile(r"(?i:(?<![a-z])(test|eval))|Test|Eval")
_PRESENTATION_NAME = re.compile(r"(?i)(?<![a-z])(demo|dashboard|plot|visuali[sz]|record|example)")
# A file that imports one of these needs a server, a display or a test runner.
_APPLICATION_LIBRARIES = {"streamlit", "gradio", "flask", "dash", "tkinter", "unittest", "pytest"}


@dataclass(frozen=True)
class Project:
    """One student's readable files.

    Attributes:
        notebooks: The notebooks and scripts.
        modules: For each of them, the source of the student's files that it imports or runs.
    """

    notebooks: dict[PurePosixPath, Notebook]
    modules: dict[PurePosixPath, dict[PurePosixPath, str]]
    _summaries: dict[PurePosixPath, ProgramSummary] = field(default_factory=dict)

    def list_entry_points(self) -> list[PurePosixPath]:
        """Return the files that no other imports, and those that train only if run directly."""
        paths = []
        for path in self.notebooks:
            importers = [other for other, sources in self.modules.items() if path in sources]
            has_main_guard = "__main__" in self.notebooks[path].code
            runs_directly = has_main_guard or not any(map(self.may_train, importers))
            if not importers or (self.may_train(path) and runs_directly):
                paths.append(path)
        return paths or list(self.notebooks)

    def has_training_code(self, path: PurePosixPath) -> bool:
        return self._get_summary(path).trains

    def may_train(self, path: PurePosixPath) -> bool:
        """Return whether `path` trains, or has a syntax error that may hide its training."""
        summary, notebook = self._get_summary(path), self.notebooks[path]
        is_runnable = not notebook.is_script or has_top_level_code(notebook.code)
        return summary.trains or (summary.has_syntax_error and is_runnable)

    def is_test_file(self, path: PurePosixPath, trainer: PurePosixPath) -> bool:
        """Return whether `path` only runs episodes with the agent that `trainer` produces."""
        if path.parent != trainer.parent or self.may_train(path) or not self.may_train(trainer):
            return False
        summary, code = self._get_summary(path), self.notebooks[path].code
        return (
            summary.runs_episodes
            and summary.depends_on(self._get_summary(trainer))
            # An unfinished draft also has unbound names.
            and bool(summary.loaded_stems or _TEST_NAME.search(path.stem))
            and not _PRESENTATION_NAME.search(path.stem)
            and not find_imported_names(code) & _APPLICATION_LIBRARIES
            and not re.search(r"required\s*=\s*True|argv\[|add_argument\(\s*[\"']\w", code)
        )

    def _get_summary(self, path: PurePosixPath) -> ProgramSummary:
        if path not in self._summaries:
            sources = self.modules[path].values()
            self._summaries[path] = summarize_program(self.notebooks[path], sources)
        return self._summaries[path]


def rank_script_name(path: PurePosixPath) -> int:
    """Return 1 for a name such as main.py, -1 for one such as plot.py, and 0 for any other file."""
    if path.suffix.lower() != ".py":
        return 0
    is_secondary = _TEST_NAME.search(path.stem) or _PRESENTATION_NAME.search(path.stem)
    return bool(_MAIN_NAME.search(path.stem)) - bool(is_secondary)


def has_library_name(path: PurePosixPath) -> bool:
    """Return whether `path` is a script with the name of a library that the sandbox can import."""
    name = path.stem
    if path.suffix != ".py" or not name.isidentifier() or name.startswith("__"):
        return False
    # The sandbox provides `gym` on top of Gymnasium.
    return name == "gym" or name in sys.modules or find_spec(name) is not None


def imports_library_of_same_name(path: PurePosixPath, code: str) -> bool:
    """Return whether the script `path`, such as gym.py, imports the library that it shadows."""
    statement = rf"^\s*(from\s+|import\s+([\w. ]+,\s*)*){re.escape(path.stem)}\b"
    return has_library_name(path) and bool(re.search(statement, code, re.MULTILINE))
