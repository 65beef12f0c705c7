"""Collect a student's local files, infer their rubric, and warn about submission mistakes."""

from collections.abc import Iterator
from pathlib import Path

from grader.assignments.registry import list_built_in_rubrics
from grader.config.rubric import RUBRIC_FILE
from grader.grading.config import GradingConfig, load_config, may_run_own_code
from grader.grading.pipeline import load_submission
from grader.models.errors import GraderError
from grader.models.notebook import find_imported_names, strip_comments
from grader.submissions import file_entries
from grader.submissions.archives import expand_archives
from grader.submissions.file_entries import FileEntry, create_file_entry, walk_directory
from grader.submissions.notebook_formats import read_code
from grader.submissions.submission import NotGradableError, Relevance
from grader.submissions.submitted_files import SubmittedFiles


def collect_local_files(path: Path) -> SubmittedFiles:
    """Collect one student's files.

    Args:
        path: A directory, an archive, or a notebook or script.

    Returns:
        The files. For a single file, also its siblings and the directories that its code names.

    Raises:
        GraderError: `path` does not exist.
    """
    if not path.exists():
        raise GraderError(f"{path} does not exist.")
    path = path.resolve()
    student = file_entries.decode_file_name(path.stem).strip(".") or "work"
    if path.is_dir():
        return SubmittedFiles(student, tuple(walk_directory(path, path)))
    entry = create_file_entry(path, path.parent)
    code = _read_code(entry)
    imported_names = find_imported_names(code)
    sibling_files: list[FileEntry] = []
    package_files: list[FileEntry] = []
    for sibling in sorted(path.parent.iterdir()):
        if sibling == path or file_entries.is_ignored_name(sibling.name):
            continue
        if sibling.is_file():
            sibling_files.append(create_file_entry(sibling, path.parent))
        elif sibling.is_dir() and (sibling.name in imported_names or f"{sibling.name}/" in code):
            package_files += walk_directory(sibling, path.parent)
    # A package's modules are all copied, but are never candidates for grading.
    packages = tuple(file for file in package_files if file.suffix not in (".ipynb", ".html"))
    return SubmittedFiles(student, (entry,), tuple(sibling_files), packages=packages)


def _read_code(entry: FileEntry) -> str:
    return strip_comments(read_code(entry))


def read_submitted_code(submitted_files: SubmittedFiles) -> str:
    entries, _ = expand_archives(submitted_files.entries)
    return "\n".join(map(_read_code, entries))


def infer_config(
    rubric: str | None, directory: Path, code: str, **training: object
) -> GradingConfig:
    """Load the rubric for a self-check, with the public seed.

    Args:
        rubric: A built-in rubric's name, or the path of a TOML file.
        directory: If `rubric` is None, this directory's rubric.toml is used.
        code: If there is no such file either, the built-in rubric that matches this code is used.
        **training: Overrides for the rubric's [training] table.

    Returns:
        The rubric and its assignment.

    Raises:
        GraderError: The rubric is invalid or ambiguous, or is inferred and can run its own code.
    """
    names = list_built_in_rubrics()
    if not rubric and (path := directory / RUBRIC_FILE).is_file():
        if may_run_own_code(path):
            # The directory may be untrusted.
            raise GraderError(
                f"{path} may run its own code. If you trust it, pass it as the rubric."
            )
        rubric = str(path)
    if rubric:
        return load_config(rubric, public=True, **training)
    configs = {name: load_config(name, public=True, **training) for name in names}
    relevance = {name: configs[name].assignment.classify_relevance(code) for name in names}
    matches = [name for name in names if relevance[name] == max(relevance.values())]
    if len(matches) > 1:
        raise GraderError(f"Cannot infer the rubric. Pass one of: {', '.join(matches)}.")
    return configs[matches[0]]


def list_submission_warnings(config: GradingConfig, files: SubmittedFiles) -> Iterator[str]:
    """Warn if the notebook is not the student's work, or needs files that were not passed."""
    try:
        submission = load_submission(config, files)
    except NotGradableError:
        return
    if submission.relevance is not Relevance.SOLUTION:
        is_blank = submission.relevance is Relevance.BLANK
        problem = "looks like the blank starter" if is_blank else "is not about this assignment"
        alternatives = [
            entry.path.name
            for entry in files.sibling_files
            if entry.suffix == ".ipynb"
            and config.assignment.classify_relevance(_read_code(entry)) is Relevance.SOLUTION
        ]
        hint = f" Did you mean {alternatives[0]}?" if alternatives else ""
        yield f"{submission.path.name} {problem}.{hint}"
    included = {entry.path.parts[0] for entry in files.entries}
    included |= {path.parts[0] for path in config.data_files}
    if missing := sorted({path.parts[0] for path in submission.files} - included):
        yield f"Submit these too, since the notebook uses them: {', '.join(missing)}."
