"""Findings about cell errors and saved output."""

import importlib.util
import re
import sys
from collections.abc import Iterator
from pathlib import PureWindowsPath

from grader.models.assessment import Finding
from grader.models.errors import GraderError
from grader.models.notebook import strip_comments
from grader.models.run_record import CellError, find_deductible_error
from grader.submissions.submission import Submission

# Distribution names by import name. If one is missing, that is the grader's error.
_DISTRIBUTIONS = {
    name.partition(":")[0]: name.rpartition(":")[2]
    for name in """
    torch torchvision torchsummary torchinfo seaborn tqdm scipy pandas matplotlib plotly networkx
    sympy statsmodels pygame imageio tabulate ipywidgets tensorboard jax pydot graphviz joblib
    wandb gymnasium stable_baselines3 sklearn:scikit-learn cv2:opencv-python
    PIL:pillow yaml:pyyaml skimage:scikit-image
    """.split()  # noqa: SIM905
}
_REVIEW_FINDINGS_BY_CAUSE = {
    "input": ("asked-for-input", "asked for typed input, which is not available during grading"),
    "sandbox": (
        "needs-outside-access",
        "needs a file, a program or a network outside its directory",
    ),
    "grader": ("fast-keras-fault", "failed inside the grader's own fast Keras"),
    "limit": ("limit-reached", "reached one of the grader's limits"),
    "died": ("kernel-died", "terminated the kernel, so the notebook was run again without it"),
}
_READ_CALL = re.compile(r"""(load|read)\w*\(|['"]rb?['"]""")
_STALE_OUTPUT_ERRORS = ("NameError", "SyntaxError", "IndentationError", "TabError")


def diagnose_cell_errors(submission: Submission, errors: list[CellError]) -> Iterator[Finding]:
    """Explain the cell errors of a run.

    Args:
        submission: The notebook that was run.
        errors: Its errors, in cell order.

    Yields:
        A finding for each error that needs review, then those for the first deductible error.

    Raises:
        GraderError: The disk is full, or a well-known library is not installed.
    """
    for error in errors:
        if "No space left on device" in error.message or "Disk quota exceeded" in error.message:
            raise GraderError("The temporary directory is full. Free disk space, then grade again.")
        if error.cause in _REVIEW_FINDINGS_BY_CAUSE:
            code, description = _REVIEW_FINDINGS_BY_CAUSE[error.cause]
            message = f"Cell {error.cell} {description}. {error.message}"
            yield Finding(code=code, message=message, cell=error.cell, needs_review=True)
        elif error.cause == "import":
            yield from _diagnose_import_error(submission, error)
    if first := find_deductible_error(errors):
        cell, line = first.raised_at or (first.cell, first.line)
        yield Finding(
            code="cell-error",
            message=f"Cell {first.cell} failed with {first.name}: {first.message}",
            advice="Fix this one first; later errors often follow from it. "
            "Then restart the kernel and run all cells.",
            cell=cell,
            line=line,
        )
        yield from _diagnose_cell_order(submission, first)
        if first.name == "FileNotFoundError":
            yield _diagnose_missing_file(submission, first)


def _diagnose_missing_file(submission: Submission, error: CellError) -> Finding:
    names = [PureWindowsPath(path).name for path in re.findall(r"'([^']+)'", error.message)]
    writers = [
        path.name
        for path, code in submission.other_programs.items()
        for line in strip_comments(code).splitlines()
        if any(name in line for name in names) and not _READ_CALL.search(line)
    ]
    remark = f" {writers[0]} may write it, but was not run first." if writers else ""
    return Finding(
        code="missing-file",
        message=f"Cell {error.cell} needs a file that is not there: {error.message}{remark}",
        advice="Submit it with the notebook, and open it by a relative path.",
        cell=error.cell,
        needs_review=bool(writers),
    )


def _diagnose_cell_order(submission: Submission, error: CellError) -> Iterator[Finding]:
    match = re.match(r"name '(\w+)' is not defined", error.message)
    if error.name != "NameError" or not match:
        return
    name = match[1]
    definition = rf"^(?:(?:def|class) {name}\b|(?:from \S+ )?import .*\b{name}\b|{name}\s*=[^=])"
    cell, line = submission.notebook.find_last_match(re.compile(definition, re.MULTILINE))
    if cell and cell > error.cell:
        yield Finding(
            code="runs-out-of-order",
            message=f"Cell {error.cell} needs `{name}`, which cell {cell} defines only later.",
            advice="Cells are run once, from the top. Move that one up.",
            cell=cell,
            line=line,
        )


def _diagnose_import_error(submission: Submission, error: CellError) -> Iterator[Finding]:
    package = (error.module or "").partition(".")[0]
    paths = (*submission.files, *submission.provided_copies)
    if any(package in (path.stem, *path.parent.parts) for path in paths):
        return
    is_installed = package.isidentifier() and (
        package in sys.stdlib_module_names or importlib.util.find_spec(package) is not None
    )
    if package in _DISTRIBUTIONS and not is_installed:
        raise GraderError(
            f"The notebook imports {package}, which is not installed. Run "
            f"`uv pip install {_DISTRIBUTIONS[package]} --python {sys.executable}` and regrade."
        )
    if is_installed:
        description = "a name that this release lacks"
    else:
        description = "a module that was neither submitted nor installed"
    yield Finding(
        code="unknown-import",
        message=f"Cell {error.cell} imports {description}: {error.message}",
        advice="Check the spelling, and submit all of your own modules with the notebook.",
        cell=error.cell,
        line=error.line,
        needs_review=True,
    )


def diagnose_saved_output(
    submission: Submission, errors: list[CellError], *, claims_success: bool, trained: bool
) -> Iterator[Finding]:
    """Detect saved output that this code cannot have produced in a fresh kernel."""
    first = find_deductible_error(errors)
    cells = dict(enumerate(submission.notebook.code_cells, start=1))
    saved = cells[first.cell].saved_output if first and first.cell in cells else ""
    if first and first.name in _STALE_OUTPUT_ERRORS and saved.strip() and "Traceback" not in saved:
        evidence = f"Cell {first.cell} has saved output with no error, but fails with {first.name}."
    elif claims_success and not trained and not first:
        evidence = "The saved output shows a training success, but this code trains nothing."
    else:
        return
    yield Finding(
        code="stale-output",
        message=f"{evidence} It may have been edited since it ran, or rely on a cell that is gone.",
        advice="Restart the kernel and run all cells before submitting.",
        cell=first.cell if first else None,
        minor=True,
    )
