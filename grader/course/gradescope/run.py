"""Grade the submission in Gradescope's directory layout. Run as root, with the layout's root."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from grader.config.rubric import RUBRIC_FILE
from grader.execution.kernel_session import RunConfig, open_kernel_session
from grader.grading.batch import grade_submission
from grader.grading.config import load_config
from grader.grading.executors.local import open_local_executor
from grader.models.libraries import LIBRARIES
from grader.models.result import GradingResult
from grader.sandbox.backend import SandboxBackend
from grader.sandbox.launcher import open_launcher
from grader.storage.files import write_file_atomically
from grader.student.local_files import collect_local_files

_PRIVATE_NAMES = ("source", "submission", "results", "submission_metadata.json")
_UNFINISHED_MESSAGE = (
    "The grader could not finish. That is not your fault, and any score shown is not your grade. "
    "Please tell your instructor."
)


def _convert_result(result: GradingResult) -> dict[str, Any]:
    """Convert `result` to the format of Gradescope's results.json."""
    staff_messages = [f.message for f in result.findings if f.needs_review or f.staff_only]
    if result.score is None:
        # Without a score, Gradescope shows a failed run instead of a grade.
        print(*staff_messages, file=sys.stderr)
        return {"output": _UNFINISHED_MESSAGE if staff_messages else result.findings[0].message}
    tests: list[dict[str, Any]] = [
        {
            "name": criterion.title,
            "score": criterion.points,
            "max_score": criterion.max_points,
            "status": "failed" if criterion in result.unmet_criteria else "passed",
            "output": criterion.evidence,
        }
        for criterion in result.criteria
        if criterion.points is not None
    ]
    findings = [finding for finding in result.findings if not finding.staff_only]
    feedback = [f"{f.message} {f.advice}\n{f.snippet}".strip() for f in findings]
    if result.status == "needs_review":
        feedback.insert(0, "This score is provisional until your instructor has reviewed it.")
        review_test = {"name": "Needs review", "status": "failed", "visibility": "hidden"}
        tests.append(review_test | {"output": "\n\n".join(staff_messages)})
    return {"score": result.score, "output": "\n\n".join(feedback), "tests": tests}


def _write_results(root: Path, results: dict[str, Any]) -> None:
    display_options = {"output_format": "text", "stdout_visibility": "hidden"}
    write_file_atomically(root / "results/results.json", json.dumps(results | display_options))


def prepare_image(root: Path) -> None:
    """Start one kernel, which fills the Numba cache while Gradescope builds its image."""
    backend = SandboxBackend.set_up_as_root(root, _PRIVATE_NAMES)
    config = RunConfig(libraries=frozenset(LIBRARIES))
    with open_launcher(backend) as launcher, open_kernel_session(launcher, config):
        pass


def run_autograder(root: Path) -> None:
    """Grade `root`/submission, and write `root`/results/results.json."""
    start_time = time.monotonic()
    # This result remains if the run fails or is killed.
    _write_results(root, {"output": _UNFINISHED_MESSAGE})
    backend = SandboxBackend.set_up_as_root(root, _PRIVATE_NAMES)
    config = load_config(str(root / "source" / RUBRIC_FILE))
    with open_local_executor(config, backend) as executor:
        result = grade_submission(collect_local_files(root / "submission"), config, executor)
    elapsed_seconds = round(time.monotonic() - start_time)
    _write_results(root, _convert_result(result) | {"execution_time": elapsed_seconds})


if __name__ == "__main__":
    entry_point = prepare_image if "--prepare" in sys.argv else run_autograder
    entry_point(Path(sys.argv[1]))
