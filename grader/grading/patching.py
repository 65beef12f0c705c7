"""Apply the staff's patch to a copy of a submission."""

import difflib
from dataclasses import replace
from pathlib import PurePosixPath

from grader.grading import pipeline
from grader.grading.config import GradingConfig
from grader.models.assessment import Finding
from grader.models.notebook import Notebook
from grader.models.result import AppliedPatch, GradingResult
from grader.storage.patches import Patch
from grader.storage.rubric_identity import compute_digest
from grader.submissions.submission import Submission
from grader.submissions.submitted_files import SubmittedFiles

_NOT_APPLIED = Finding(
    code="patch-not-applied",
    message="The submission has changed since staff fixed it, so the fix and its deduction were "
    "not applied.",
    needs_review=True,
    staff_only=True,
)


def list_program_paths(submission: Submission) -> list[PurePosixPath]:
    """Return the files that staff can choose to grade."""
    test_files = [submission.test_file] if submission.test_file else []
    return sorted({submission.path, *submission.other_programs, *test_files})


def get_adapter_path(config: GradingConfig, submission: Submission) -> PurePosixPath | None:
    names = [name for name in config.assignment.auxiliary_files if name.endswith(".py")]
    return submission.path.with_name(names[0]) if names else None


def read_adapter(config: GradingConfig, submission: Submission) -> str:
    path = get_adapter_path(config, submission)
    return submission.files.get(path, b"").decode(errors="replace") if path else ""


def compute_cell_digests(submission: Submission) -> dict[int, str]:
    cells = enumerate(submission.notebook.code_cells, start=1)
    return {number: compute_digest(cell.source) for number, cell in cells}


def load_patched_submission(
    config: GradingConfig, files: SubmittedFiles, patch: Patch | None
) -> tuple[Submission, AppliedPatch | None]:
    """Load a submission with `patch` applied, or as it is if `patch` is for other work."""
    selected = pipeline.load_submission(config, files)
    if patch is None or patch.work != files.compute_digest():
        return selected, None
    path = PurePosixPath(patch.file)
    if path not in list_program_paths(selected):
        return selected, None
    original = pipeline.load_submission(config, files, path)
    if not patch.originals.items() <= compute_cell_digests(original).items():
        return selected, None
    code_cells = dict(enumerate(original.notebook.code_cells, start=1))
    # An empty cell would renumber the later ones.
    edits = {id(code_cells[n]): s if s.strip() else "# Removed." for n, s in patch.cells.items()}
    cells = tuple(
        # The saved output came from other code.
        replace(cell, source=edits[id(cell)], saved_output="") if id(cell) in edits else cell
        for cell in original.notebook.cells
    )
    diffs = [f"Graded file: {path.name}"] if path != selected.path or not patch.cells else []
    diffs += [
        _format_diff(f"cell {number}", code_cells[number].source, source)
        for number, source in sorted(patch.cells.items())
    ]
    support_files = dict(original.files)
    if patch.adapter and (adapter_path := get_adapter_path(config, original)):
        diffs.append(_format_diff(adapter_path.name, read_adapter(config, original), patch.adapter))
        support_files[adapter_path] = patch.adapter.encode()
    notebook = Notebook(cells, original.notebook.is_script)
    patched = replace(original, notebook=notebook, files=support_files, alternatives=[])
    relevance = max(original.relevance, config.assignment.classify_relevance(patched.all_code))
    applied = AppliedPatch(diff="\n".join(diffs), deduction=patch.deduction, comment=patch.comment)
    return replace(patched, relevance=relevance), applied


def _format_diff(name: str, before: str, after: str) -> str:
    labels = f"{name}, as submitted", f"{name}, as graded"
    lines = difflib.unified_diff(before.splitlines(), after.splitlines(), *labels, lineterm="")
    return "\n".join(lines)


def record_patch(
    result: GradingResult, patch: Patch | None, applied: AppliedPatch | None
) -> GradingResult:
    """Attach the applied patch to `result`, or request review of one that no longer fits."""
    if patch and not applied:
        return result.model_copy(update={"findings": [*result.findings, _NOT_APPLIED]})
    return result.model_copy(update={"patch": applied})
