"""The `grade_notebook` fixture. pytest loads this in every project, so imports are deferred."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from grader.models.result import GradingResult


@pytest.fixture(scope="session")
def grade_notebook(pytestconfig: pytest.Config) -> Iterator[Callable[..., GradingResult]]:
    """Provide `grade_notebook(path, rubric=None, **training)`, which grades in the sandbox.

    It uses the public seed, and fails the test if the status is `grader_error`.

    Args:
        path: A notebook, or its directory or zip file.
        rubric: A built-in rubric's name, or the path of a TOML file. Defaults to rubric.toml in
            pytest's root directory, or else the built-in rubric that matches the code.
        **training: Overrides for the rubric's [training] table.

    Returns:
        The result. `.points` maps criterion ids to points, and `.codes` is its finding codes.
    """
    from grader.grading.batch import grade_submission
    from grader.grading.executors.local import LocalExecutor
    from grader.sandbox.launcher import open_launcher
    from grader.student.local_files import collect_local_files, infer_config, read_submitted_code

    def grade_path(
        path: str | Path, rubric: str | Path | None = None, **training: object
    ) -> GradingResult:
        submitted_files = collect_local_files(Path(path))
        code = read_submitted_code(submitted_files)
        config = infer_config(str(rubric or ""), pytestconfig.rootpath, code, **training)
        result = grade_submission(submitted_files, config, LocalExecutor(launcher))
        if result.status == "grader_error":
            pytest.fail(result.findings[0].message, pytrace=False)
        return result

    with open_launcher() as launcher:
        yield grade_path
