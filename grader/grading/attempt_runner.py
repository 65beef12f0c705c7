"""Run one attempt: execute the notebook, test and evaluate it, and diagnose the run."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from nbformat import NotebookNode

from grader.diagnostics import cell_errors
from grader.diagnostics.submitted_files import diagnose_blank_submission
from grader.diagnostics.symptoms import diagnose_symptoms
from grader.diagnostics.training import diagnose_training_run
from grader.evaluation.criteria import require_attempt
from grader.execution.kernel_session import MissingLibraryError, RunConfig
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.grading.config import GradingConfig
from grader.grading.pipeline import add_data_files
from grader.models.assessment import Attempt, Finding, UnitTestAssessment
from grader.models.rpc import get_provided_module_name
from grader.sandbox.launcher import Launcher
from grader.sandbox.resource_monitor import ProgressCallback
from grader.submissions.submission import Submission
from grader.unit_tests.feedback import assess_cases
from grader.unit_tests.runner import SuiteRunner


def run_attempt(
    launcher: Launcher,
    config: GradingConfig,
    submission: Submission,
    attempt_index: int,
    on_progress: ProgressCallback | None = None,
) -> tuple[Attempt, NotebookNode]:
    """Run the notebook once in a fresh kernel, evaluate its agent and diagnose the run.

    Args:
        launcher: Starts the kernel.
        config: The rubric and assignment.
        submission: The notebook and its files.
        attempt_index: Counted from 0, and added to the rubric's seed.
        on_progress: Called periodically while the kernel runs.

    Returns:
        The unscored attempt, and the executed notebook.

    Raises:
        GraderError: The grader or the machine failed.
    """
    assignment, training = config.assignment, config.rubric.training
    run_config = RunConfig(
        notebook_path=submission.path,
        files=submission.files | _build_module_stubs(config, submission),
        provided=assignment.provided,
        probe=assignment.probe,
        probe_settings=assignment.get_probe_settings(),
        seed=training.seed + attempt_index,
        first_seed=training.seed,
        budget_steps=training.budget_steps,
        max_budget_steps=int(training.budget_steps * training.max_budget_factor),
        limits=config.rubric.limits,
        fast_keras=training.fast_keras,
        on_progress=on_progress,
    )
    while True:
        runner = NotebookRunner(launcher, run_config)
        run, unit_tests = None, UnitTestAssessment()
        try:
            if config.unit_tests.criteria and attempt_index == 0:
                run, unit_tests = _run_unit_tests(config, runner, submission)
            run = run or assignment.evaluate(runner, submission)
            break
        except MissingLibraryError as error:
            # This happens at most once for each library.
            run_config = replace(run_config, libraries=run_config.libraries | {error.library})
    assessment = require_attempt(assignment.assess(run, submission), submission)
    claims_success = assignment.has_success_claim(submission.notebook.saved_output)
    errors = cell_errors.diagnose_cell_errors(submission, run.errors)
    # An error explains a weak agent only if training did not reach its budget.
    errors_first = assessment.succeeded or not run.training.budget_stop_count
    findings = [
        *diagnose_blank_submission(submission, assessment),
        *([*errors, *assessment.findings] if errors_first else [*assessment.findings, *errors]),
        *diagnose_symptoms(run.training, assessment),
        *cell_errors.diagnose_saved_output(
            submission, run.errors, claims_success=claims_success, trained=assessment.trained
        ),
        *diagnose_training_run(run.training, max(run.budget_steps, run.training.final_budget)),
    ]
    if run.failure_reason:
        message = f"The agent could not be evaluated: {run.failure_reason}."
        findings.insert(0, Finding(code="not-judged", message=message, needs_review=True))
    attempt = Attempt(
        seed=run_config.seed,
        assessment=assessment.model_copy(update={"findings": findings}),
        training=run.training,
        errors=run.errors,
        prints_success=assignment.has_success_claim(_join_streams(run.executed)),
        unit_tests=unit_tests,
    )
    return attempt, run.executed


def _run_unit_tests(
    config: GradingConfig, runner: NotebookRunner, submission: Submission
) -> tuple[NotebookRun[Any] | None, UnitTestAssessment]:
    """Return the tests' own run too, if the assignment has no agent that needs another.

    An agent never shares their kernel: a test could change it, and it could reveal a hidden input.
    """
    suite = config.unit_tests
    reference = add_data_files(config, suite.reference or submission)
    reference_config = replace(
        runner.run_config,
        notebook_path=reference.path,
        files=reference.files | _build_module_stubs(config, reference),
        on_progress=None,
    )
    suite_runner = SuiteRunner(suite, runner, replace(runner, run_config=reference_config))
    if config.assignment.measured_criteria:
        cases = suite_runner.run_without_training(submission.notebook)
        return None, assess_cases(suite.criteria, cases)
    suite_run = suite_runner.run(submission.notebook)
    return suite_run.notebook_run, assess_cases(suite.criteria, suite_run.cases)


def _join_streams(executed: NotebookNode) -> str:
    outputs = (output for cell in executed.cells for output in cell.get("outputs", []))
    return "\n".join(output.get("text", "") for output in outputs)


def _build_module_stubs(
    config: GradingConfig, submission: Submission
) -> dict[PurePosixPath, bytes]:
    """Build stub files that redirect every import, run or reload to the instrumented module."""
    names = {submission.path.with_name(f"{name}.py"): name for name in config.assignment.provided}
    names |= {path: name for path, (name, _) in submission.provided_copies.items()}
    modules = {path: get_provided_module_name(name) for path, name in names.items()}
    return {path: f"from {module} import *\n".encode() for path, module in modules.items()}
