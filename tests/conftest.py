import itertools
import os
import shutil
from contextlib import nullcontext

import pytest
from helpers.notebooks import write_notebook
from hypothesis import settings
from typer.testing import CliRunner

from grader.cli import app
from grader.grading.batch import grade_submissions
from grader.grading.config import load_config
from grader.grading.executors.local import LocalExecutor
from grader.grading.pipeline import discover_class
from grader.reports.publisher import PublishingResultStore
from grader.sandbox.launcher import open_launcher

# Subprocesses then reuse the package's bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def course_secret(tmp_path_factory):
    """The same hidden episodes in every run, and never the developer's own."""
    path = tmp_path_factory.mktemp("secret") / "secret"
    path.write_text("a sample secret for the tests")
    os.environ["GRADER_SECRET_FILE"] = str(path)
    return path


@pytest.fixture(scope="session")
def launcher():
    with open_launcher() as launcher:
        yield launcher


@pytest.fixture
def make_config(tmp_path):
    """Load a rubric made of the given TOML, on top of a built-in one."""

    def load_rubric(toml="", assignment="treasure-maze", **training):
        path = tmp_path / "rubric.toml"
        path.write_text(f'format = 1\nassignment = "{assignment}"\n{toml}')
        return load_config(str(path), **training)

    return load_rubric


@pytest.fixture
def grade_path(launcher, make_config, tmp_path):
    """Grade a file or directory into tmp_path/out, and return the results by student."""

    def grade(path, toml="", assignment="treasure-maze", jobs=1, **training):
        config = make_config(toml, assignment, **training)
        submissions = discover_class(config, path).submissions
        with PublishingResultStore(tmp_path / "out") as store:
            results = grade_submissions(submissions, config, LocalExecutor(launcher, jobs), store)
            return {result.student: result for result in results}

    return grade


@pytest.fixture
def grade_cells(grade_path, tmp_path):
    """Grade one notebook made of the given cells, with `files` beside it."""
    class_indices = itertools.count()

    def grade(*cells, files=None, saved_output="", attempts=1, **options):
        directory = tmp_path / f"class-{next(class_indices)}" / "student"
        write_notebook(directory / "work.ipynb", *cells, saved_output=saved_output)
        for name, content in (files or {}).items():
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(
                content.encode() if isinstance(content, str) else content
            )
        return grade_path(directory.parent, attempts=attempts, **options)["student"]

    return grade


@pytest.fixture
def read_stdout(tmp_path):
    """Return the stdout of the notebook that `grade_cells` last ran."""
    import nbformat

    def read_output():
        cells = nbformat.read(tmp_path / "out/student/executed.ipynb", 4).cells
        return "".join(out.get("text", "") for cell in cells for out in cell.get("outputs", []))

    return read_output


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    # None selects the browser that `scripts/test` has Playwright download.
    path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def run_command(launcher, tmp_path, monkeypatch):
    """Run `grader` in tmp_path and return what it printed. It shares the tests' fork server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        "grader.grading.executors.local.open_launcher", lambda _: nullcontext(launcher)
    )
    monkeypatch.setattr("grader.sandbox.processes.prestart_fork_server", nullcontext)
    monkeypatch.setattr("gc.freeze", lambda: None)

    def invoke_cli(arguments, code=0):
        invocation = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert invocation.exit_code == code, invocation.output
        return invocation.output

    return invoke_cli
