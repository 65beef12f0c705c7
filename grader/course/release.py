"""Generate the students' starter files from the reference solution, without leaking it."""

import json
from dataclasses import dataclass, replace
from importlib import resources
from pathlib import Path

import nbformat

from grader.config.rubric import RUBRIC_FILE
from grader.course.layout import HANDOUT_DIRECTORY, RELEASE_MANIFEST_FILE
from grader.course.leaks import find_leaks
from grader.course.rubric_files import build_rubric_files
from grader.course.unmarked_settings import check_unmarked_settings
from grader.grading.config import GradingConfig
from grader.models.errors import GraderError
from grader.models.notebook import Notebook
from grader.sandbox.directories import write_files
from grader.submissions import file_entries, solution_regions
from grader.submissions.file_entries import create_file_entry, walk_directory
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.reference import REFERENCE_DIRECTORY, find_reference_notebook
from grader.submissions.setting_markers import apply_settings, apply_settings_to_notebook
from grader.submissions.solution_regions import find_solution_regions, strip_solution_regions


@dataclass(frozen=True)
class Starter:
    # The content of each file, by relative path.
    files: dict[str, bytes]
    warnings: list[str]


def build_starter(config: GradingConfig, repository: Path) -> Starter:
    """Build the files that students receive.

    Args:
        config: The repository's rubric and assignment.
        repository: The assignment's directory.

    Returns:
        The files, and warnings for the instructor.

    Raises:
        GraderError: A file is unreadable, a marker is missing or invalid, the reference
            contradicts the rubric, or a file would leak the solution, a hidden test or a secret.
    """
    try:
        return _build_checked_files(config, repository)
    except file_entries.UnreadableFileError as error:
        directories = f"{repository / REFERENCE_DIRECTORY} or {repository / HANDOUT_DIRECTORY}"
        raise GraderError(f"A file in {directories} {error}.") from None


def _build_checked_files(config: GradingConfig, repository: Path) -> Starter:
    path = find_reference_notebook(repository)
    reference = read_notebook(create_file_entry(path, path.parent))
    siblings = [e for e in walk_directory(path.parent, path.parent) if e.disk_path != path]
    modules = {
        str(entry.path): entry.read().decode("utf-8-sig").replace("\r\n", "\n")
        for entry in siblings
        if entry.suffix == ".py"
    }
    code = [*(cell.source for cell in reference.code_cells), *modules.values()]
    warnings = list(check_unmarked_settings(config, code))
    settings = config.assignment.get_notebook_settings()
    reference = apply_settings_to_notebook(reference, settings)
    modules = {name: apply_settings(source, settings) for name, source in modules.items()}
    sources = [*(cell.source for cell in reference.cells), *modules.values()]
    regions = [region for source in sources for region in find_solution_regions(source)]
    for source in sources:
        if marker := solution_regions.SOLUTION_MARKER.search(strip_solution_regions(source)):
            raise GraderError(
                f"The reference has a marker, {marker[0]!r}, that is misspelt or unmatched in its "
                "cell. Put `# BEGIN SOLUTION` and `# END SOLUTION` on lines of their own."
            )
    if not regions:
        raise GraderError(
            f"{path} marks no solution. Put it between `# BEGIN SOLUTION` and `# END SOLUTION`."
        )

    cells = [replace(cell, source=strip_solution_regions(cell.source)) for cell in reference.cells]
    texts = {name: strip_solution_regions(source) for name, source in modules.items()}
    texts[path.name] = nbformat.writes(Notebook(tuple(cells)).to_nbformat())
    texts["README.md"] = _render_readme(config, path.name)
    files = {name: text.encode() for name, text in texts.items()} | build_rubric_files(config)
    if (handout := repository / HANDOUT_DIRECTORY).is_dir():
        files |= {str(entry.path): entry.read() for entry in walk_directory(handout, handout)}
    private_contents = {entry.read() for entry in siblings if entry.suffix != ".py"}
    if leaks := list(find_leaks(files, repository, config.unit_tests, regions, private_contents)):
        raise GraderError(" ".join(leaks))
    return Starter(files, warnings)


def _render_readme(config: GradingConfig, notebook_name: str) -> str:
    template = resources.read_text("grader.course", "template/student.md")
    if config.assignment.measured_criteria:
        template += resources.read_text("grader.course", "template/student_agent.md")
    return template.format(title=config.rubric.title, notebook=notebook_name, rubric=RUBRIC_FILE)


def write_release(files: dict[str, bytes], directory: Path) -> None:
    """Write `files` to `directory`, replacing an earlier release.

    Raises:
        GraderError: `directory` contains a file that is not in the earlier release's manifest.
    """
    manifest = directory / RELEASE_MANIFEST_FILE
    released = {manifest.name, *json.loads(manifest.read_bytes())} if manifest.is_file() else set()
    existing = {p.relative_to(directory).as_posix() for p in directory.rglob("*") if p.is_file()}
    if directory.is_file() or not existing <= released:
        raise GraderError(
            f"{directory} contains files that `release` did not write; pass a different --out."
        )
    for name in existing:
        (directory / name).unlink()
    write_files(directory, files | {manifest.name: json.dumps(sorted(files)).encode()})
