"""Evaluate an agent from a student's live kernel. A copy is evaluated, so it is never modified."""

import enum
import html
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

import cloudpickle
from IPython.display import display

from grader.grading import attempt_runner, pipeline
from grader.grading.config import GradingConfig
from grader.grading.scoring import sum_points
from grader.models.assessment import Attempt
from grader.models.errors import GraderError
from grader.models.notebook import Cell, Notebook
from grader.models.result import GradingResult
from grader.reports.pages import render_student_report
from grader.sandbox.backend import SandboxBackend, run_with_available_backend
from grader.sandbox.launcher import open_launcher
from grader.student.local_files import infer_config
from grader.student.self_check import format_result_lines
from grader.submissions.submission import Submission
from grader.unit_tests.suite import UnitTestSuite

_AGENT_FILE = "agent.pickle"
_RESTORE_CELL = (
    "from grader.runtime.agent_transfer import restore_agent as _restore\n"
    f"_restore({_AGENT_FILE!r}, globals())"
)
# These findings require a recorded training run, which a copied agent does not have.
_TRAINING_FINDING_CODES = (
    "never-trains",
    "never-explores",
    "no-replay",
    "no-target-network",
    "stopped-early",
    "unfilled-stub",
    "retrained",
    "networks-not-kept",
)
_SCOPE_NOTICE = (
    "Only your agent's current policy was evaluated. For the whole grade, save the notebook and "
    "run `grader check` on it."
)


def display_check_report(agent: object, rubric: str | None, namespace: dict[str, Any]) -> None:
    """Implement `grader.check`. A GraderError is printed, so that the notebook keeps running.

    Args:
        agent: The agent, or None to look it up in `namespace`.
        rubric: A built-in rubric's name, the path of a TOML file, or None to infer it.
        namespace: The notebook's globals.
    """
    try:
        config = infer_config(rubric, Path.cwd(), "\n".join(namespace.get("In", [])))
        # Only the agent is copied, and unit tests need the whole notebook.
        config = replace(config, unit_tests=UnitTestSuite())
        result = _evaluate_submission(config, _build_submission(config, agent, namespace))
    except GraderError as error:
        print(f"Could not check. {error}")
        return
    page = html.escape(render_student_report(result, None))
    style = "width: 100%; height: 48rem; border: 0"
    frame = f'<iframe title="Report" sandbox srcdoc="{page}" style="{style}"></iframe>'
    text = "\n".join([*format_result_lines(result), _SCOPE_NOTICE])
    display({"text/html": frame, "text/plain": text}, raw=True)


def _build_submission(
    config: GradingConfig, agent: object, namespace: dict[str, Any]
) -> Submission:
    probe_settings = config.assignment.get_probe_settings()
    names = [name for key, name in probe_settings.items() if key.endswith("_name")]
    if not names:
        raise GraderError(
            "There is no agent to evaluate. Save the notebook, and run `grader check`."
        )
    if agent is None:
        agents = {name: namespace[name] for name in names if name in namespace}
    elif isinstance(agent, list | tuple | dict):
        # If an assignment accepts one agent or a collection, the collection's name is longer.
        agents = {max(names, key=len): agent}
    else:
        agents = {min(names, key=len): agent}
    if not agents:
        raise GraderError(f"There is no `{names[0]}` yet. Train one, or pass it to this call.")
    # A notebook's own enum defines the order of its actions.
    enums = {name: value for name, value in namespace.items() if isinstance(value, enum.EnumType)}
    try:
        files = {PurePosixPath(_AGENT_FILE): cloudpickle.dumps(enums | agents)}
    except Exception as error:
        raise _create_copy_error(error) from None
    modules = [Path(getattr(m, "__file__", None) or "/") for m in list(sys.modules.values())]
    for path in (*modules, *map(Path.cwd().joinpath, config.assignment.auxiliary_files)):
        if path.suffix == ".py" and path.is_relative_to(Path.cwd()) and path.is_file():
            relative_path = PurePosixPath(path.relative_to(Path.cwd()).as_posix())
            if len(relative_path.parts) <= 2:
                files[relative_path] = path.read_bytes()
    return Submission(PurePosixPath("live.ipynb"), Notebook((Cell(_RESTORE_CELL),)), files=files)


def _create_copy_error(cause: object) -> GraderError:
    return GraderError(f"The agent cannot be copied ({cause}). {_SCOPE_NOTICE}")


def _evaluate_submission(config: GradingConfig, submission: Submission) -> GradingResult:
    def run_attempt(backend: SandboxBackend) -> Attempt:
        # On another thread, because the notebook's own thread already runs an event loop.
        with open_launcher(backend) as launcher:
            return pool.submit(
                attempt_runner.run_attempt, launcher, config, submission, 0
            ).result()[0]

    with ThreadPoolExecutor(1) as pool:
        attempt = run_with_available_backend(run_attempt)
    if attempt.errors:
        raise _create_copy_error(attempt.errors[0].message)
    result = pipeline.build_result(config, "Your agent", submission, [attempt])
    verified = [criterion for criterion in result.criteria if criterion.basis == "verified"]
    return result.model_copy(
        update={
            "submission": None,
            "status": "graded",
            "criteria": verified,
            "score": sum_points(verified),
            "max_score": sum(criterion.max_points for criterion in verified),
            "findings": [f for f in result.findings if f.code not in _TRAINING_FINDING_CODES],
            "attempts": [],
            "comment": _SCOPE_NOTICE,
        }
    )
