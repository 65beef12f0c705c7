"""The routes with which staff fix a copy of a submission, and regrade it."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from flask import Blueprint, render_template, request

from grader.diagnostics.edit_proposals import propose_edit
from grader.grading import patching, pipeline
from grader.grading.config import GradingConfig
from grader.grading.origin import load_origin
from grader.models.errors import GraderError
from grader.models.record import Record
from grader.models.result import GradingResult
from grader.models.run_record import find_deductible_error
from grader.review.regrading import Progress, Regrader
from grader.review.session import ReviewSession
from grader.review.warm_executor import WarmExecutor
from grader.storage.patches import Patch, load_patch
from grader.submissions.submission import NotGradableError, Submission
from grader.submissions.submitted_files import SubmittedFiles


class _FixRequest(Record):
    work: str
    file: str
    # The source of every code cell, in order.
    cells: list[str]
    adapter: str = ""
    deduction: str = ""
    comment: str = ""


@dataclass(frozen=True)
class _Programs:
    """The notebooks and scripts of one student that staff can edit."""

    config: GradingConfig
    files: SubmittedFiles
    # The one that grading selects first.
    default_path: PurePosixPath
    # By the name in the page, since a path starts with the student's name.
    paths: dict[str, PurePosixPath]

    @property
    def default_name(self) -> str:
        return next(name for name, path in self.paths.items() if path == self.default_path)

    def find_graded_name(self, result: GradingResult) -> str | None:
        """The best of several notebooks may have counted, and not the first."""
        names = {str(self._get_download_path(path)): name for name, path in self.paths.items()}
        return names.get(result.submission or "")

    def load_program(self, name: str) -> Submission:
        if name not in self.paths:
            raise GraderError(f"{name} is not one of this student's notebooks or scripts.")
        return pipeline.load_submission(self.config, self.files, self.paths[name])

    def _get_download_path(self, path: PurePosixPath) -> PurePosixPath:
        """`path` may be inside an archive, which is the entry."""
        for entry in self.files.entries:
            if entry.download_path and path.is_relative_to(entry.path):
                return entry.download_path / path.relative_to(entry.path)
        return path


def create_fix_blueprint(session: ReviewSession) -> Blueprint:
    blueprint, store, names = Blueprint("fix", __name__), session.store, session.names
    regrader = Regrader(store, session.on_change)

    @blueprint.get("/student/<student>/fix")
    def get_fix_page(student: str) -> str:
        result = store.load_result(student)
        try:
            patch = load_patch(store.get_student_directory(student))
            programs = _load_programs(session, result)
            context = _build_editor_context(programs, result, patch, regrader.executor)
        except GraderError as error:
            context = {"problem": str(error)}
        return render_template("fix.html", result=result, **context)

    @blueprint.post("/student/<student>/fix")
    def post_fix(student: str) -> dict[str, Any]:
        result, posted = store.load_result(student), _FixRequest.model_validate_json(request.data)
        programs = _load_programs(session, result)
        patch = _build_patch(programs, result, posted)
        regrader.start_regrade(programs.config, programs.files, patch)
        return get_progress(student)

    @blueprint.delete("/student/<student>/fix")
    def delete_fix(student: str) -> dict[str, Any]:
        regrader.start_regrade(*load_origin(store, store.load_result(student)), None)
        return get_progress(student)

    @blueprint.get("/student/<student>/fix-progress")
    def get_progress(student: str) -> dict[str, Any]:
        progress = regrader.progress.get(student, Progress())
        if progress.has_failed:
            message = names.redact_text(progress.message, store.load_result(student))
            progress = replace(progress, message=message)
        return asdict(progress)

    return blueprint


def _load_programs(session: ReviewSession, result: GradingResult) -> _Programs:
    config, files = load_origin(session.store, result)
    try:
        selected = pipeline.load_submission(config, files)
    except NotGradableError as error:
        raise GraderError(f"There is nothing to edit. {error}") from None
    paths = session.names.index_programs(patching.list_program_paths(selected))
    return _Programs(config, files, selected.path, paths)


def _build_editor_context(
    programs: _Programs, result: GradingResult, patch: Patch | None, executor: WarmExecutor
) -> dict[str, Any]:
    config, files, has_patch = programs.config, programs.files, patch is not None
    graded_name = programs.find_graded_name(result)
    name = request.args.get("file") or graded_name or programs.default_name
    submission, is_graded_file = programs.load_program(name), name == graded_name
    patch = patch if result.patch and is_graded_file else None
    edited = patching.load_patched_submission(config, files, patch)[0] if patch else submission
    # The imports then overlap with the editing.
    executor.start_preloading(config, edited)
    error = find_deductible_error(result.errors) if is_graded_file else None
    adapter_path = patching.get_adapter_path(config, submission)
    drafts = (f.snippet for f in result.findings if adapter_path and adapter_path.name in f.advice)
    return {
        "file": name,
        "files": list(map(PurePosixPath, programs.paths)),
        "sources": [cell.source for cell in edited.notebook.code_cells],
        "patch": patch,
        "has_patch": has_patch,
        "error": error,
        "error_location": error and (error.raised_at or (error.cell, error.line)),
        "proposal": error and propose_edit(edited.notebook, error),
        "adapter_name": adapter_path and adapter_path.name,
        "adapter": patching.read_adapter(config, edited),
        "draft_adapter": next(drafts, ""),
    }


def _build_patch(programs: _Programs, result: GradingResult, posted: _FixRequest) -> Patch:
    submission = programs.load_program(posted.file)
    originals = [cell.source for cell in submission.notebook.code_cells]
    if posted.work != result.work or len(posted.cells) != len(originals):
        raise GraderError("The submission has changed since this page was opened. Reload it.")
    # A browser normalizes line endings.
    cells = {
        number: source
        for number, (source, original) in enumerate(zip(posted.cells, originals, strict=True), 1)
        if source.splitlines() != original.splitlines()
    }
    digests = patching.compute_cell_digests(submission)
    own_adapter = patching.read_adapter(programs.config, submission)
    is_new_adapter = posted.adapter.strip().splitlines() != own_adapter.strip().splitlines()
    if len(posted.comment) > 10_000:
        raise GraderError("The comment must be at most 10,000 characters long.")
    return Patch(
        work=result.work,
        file=str(submission.path),
        cells=cells,
        originals={number: digests[number] for number in cells},
        adapter=posted.adapter if is_new_adapter else "",
        deduction=_parse_deduction(posted.deduction, result.max_score),
        comment=posted.comment.strip(),
    )


def _parse_deduction(text: str, max_score: float) -> float:
    try:
        deduction = float(text.strip() or 0)
    except ValueError:
        deduction = math.nan
    if not 0 <= deduction <= max_score:
        raise GraderError(f"The deduction must be a number from 0 to {max_score:g}, got {text!r}.")
    return deduction
