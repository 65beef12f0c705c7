"""Load and validate a rubric's unit tests."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from grader.config.rubric import Criterion, Rubric
from grader.config.toml_loader import RubricValidationError
from grader.models.errors import GraderError
from grader.submissions.dependencies import filter_dependencies
from grader.submissions.file_entries import create_file_entry, decode_text, walk_directory
from grader.submissions.reference import REFERENCE_DIRECTORY, load_reference_solution
from grader.submissions.submission import Submission
from grader.unit_tests.worker_process import open_worker

type Files = dict[PurePosixPath, bytes]


@dataclass(frozen=True)
class UnitTestSuite:
    criteria: dict[str, Criterion] = field(default_factory=dict)
    visible_files: Files = field(default_factory=dict)
    # Those that no visible test needs.
    hidden_files: Files = field(default_factory=dict)
    # The rubric's data files and provided modules, which tests may use too.
    shared_files: Files = field(default_factory=dict)
    # None unless a test uses the `reference` fixture.
    reference: Submission | None = None

    @property
    def files(self) -> Files:
        return self.visible_files | self.hidden_files

    def compute_digest(self) -> str:
        """Hash the test files, and the reference solution if they use it."""
        parts: list[object] = [sorted(self.files.items())]
        if self.reference:
            parts += [self.reference.notebook.code, sorted(self.reference.files.items())]
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def load_suite(
    rubric: Rubric, directory: Path, shared_files: Files, settings: dict[str, Any]
) -> UnitTestSuite:
    """Read and collect the tests of `rubric`, whose paths are relative to `directory`.

    The reference solution receives `settings` at its markers.

    Raises:
        RubricValidationError: A criterion has no test that can be collected, or a hidden test or
            the reference solution would have to be handed out with a visible one.
    """
    criteria = {
        name: criterion.model_copy(update={"tests": _normalize_node_id(criterion.tests)})
        for name, criterion in rubric.criteria.items()
        if criterion.tests and criterion.points
    }
    if not criteria:
        return UnitTestSuite()
    files = {name: _read_test_files(name, c.tests, directory) for name, c in criteria.items()}
    visible = {p: d for n, c in criteria.items() if not c.hidden for p, d in files[n].items()}
    hidden = {p: d for name in criteria for p, d in files[name].items() if p not in visible}
    for name, criterion in criteria.items():
        path = PurePosixPath(criterion.tests.partition("::")[0])
        if criterion.hidden and (path in visible or path in shared_files):
            raise RubricValidationError(
                f"criteria.{name}.tests: students receive {path}, so it cannot hold hidden tests. "
                "Move them to a file that no visible test names or imports."
            )
    suite = UnitTestSuite(criteria, visible, hidden, shared_files)
    try:
        uses_reference = _validate_cases(suite)
        if not uses_reference:
            return suite
        reference = load_reference_solution(directory, settings)
        return replace(suite, reference=reference.build_submission())
    except GraderError as error:
        raise RubricValidationError(str(error)) from None


def _normalize_node_id(node_id: str) -> str:
    path, separator, rest = node_id.strip().partition("::")
    return f"{PurePosixPath(path.replace('\\', '/'))}{separator}{rest}"


def _read_test_files(name: str, node_id: str, directory: Path) -> Files:
    """Read a test file and its conftest.py, with the files in its directory that they name."""
    path = PurePosixPath(node_id.partition("::")[0])
    is_inside = not path.is_absolute() and not any(part.startswith(".") for part in path.parts)
    if not (is_inside and path.suffix == ".py" and (directory / path).is_file()):
        raise RubricValidationError(
            f"criteria.{name}.tests: {path} is not a Python file below the rubric's directory."
        )
    candidates = {
        entry.path: entry
        for entry in walk_directory(directory / path.parent, directory)
        if entry.path.parts[0] != REFERENCE_DIRECTORY
    }
    paths = [path, *(parent / "conftest.py" for parent in path.parents)]
    queue = [
        create_file_entry(directory / p, directory) for p in paths if (directory / p).is_file()
    ]
    files: Files = {}
    for entry in queue:
        candidates.pop(entry.path, None)
        files[entry.path] = entry.read()
        if entry.suffix == ".py":
            code = decode_text(files[entry.path])
            data = [e for e in candidates.values() if e.suffix != ".py" and _is_named(e.path, code)]
            needed = [*filter_dependencies(code, list(candidates.values())), *data]
            queue += [candidates.pop(other.path) for other in needed if other.path in candidates]
    return files


def _is_named(path: PurePosixPath, code: str) -> bool:
    return any(f"{start}{path.name}{quote}" in code for quote in "'\"" for start in (quote, "/"))


def _validate_cases(suite: UnitTestSuite) -> bool:
    """Return whether any case uses the reference solution."""
    with open_worker(suite.shared_files | suite.files, suite.criteria, collect_only=True) as worker:
        worker.receive()
    cases = worker.cases or []
    for name, criterion in suite.criteria.items():
        selected = [case for case in cases if name in case.criteria]
        if not selected:
            raise GraderError(f"criteria.{name}.tests: {criterion.tests} selects no test.")
        if not criterion.hidden and any(case.uses_reference for case in selected):
            raise GraderError(
                f"criteria.{name}: students cannot run a test that uses `reference`. Set "
                "`hidden = true`, or write the expected values into the test."
            )
    return any(case.uses_reference for case in cases)
