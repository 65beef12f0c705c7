"""Create a course repository, or add an assignment to one."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from sysconfig import get_python_version

from grader.config.resources import get_resource_path
from grader.course import layout
from grader.course.assignment_files import write_assignment_files
from grader.course.layout import VENDOR_DIRECTORY
from grader.course.wheel import CONSTRAINTS_FILE, write_grader_wheel
from grader.models.errors import GraderError
from grader.sandbox.directories import write_files

_TEMPLATE_TARGETS = {
    "README.md": "README.md",
    "gitignore": ".gitignore",
    "verify.yml": ".github/workflows/verify.yml",
}


@dataclass(frozen=True)
class CreatedAssignment:
    repository: Path
    directory: Path
    notes: list[str]


def create_assignment(
    source: str, directory: Path, *, name: str | None = None, environment: str | None = None
) -> CreatedAssignment:
    """Write an assignment, and for a new repository a vendored wheel and a CI workflow.

    Args:
        source: The name of an assignment or an example, or the path of a rubric.
        directory: A new repository's root, or a new subdirectory of an existing repository.
            With `name`, the root of a new or existing repository.
        name: The assignment's subdirectory.
        environment: For gym-task: a Gymnasium id, or "file.py:Class".

    Raises:
        GraderError: An argument is invalid, or the destination is in use. Nothing is written.
    """
    repository, directory = _resolve_destination(directory, name)
    is_new_repository = not layout.is_repository(repository)
    with tempfile.TemporaryDirectory() as temporary_directory:
        staging = Path(temporary_directory) / "assignment"
        staging.mkdir()
        notes = list(write_assignment_files(source, environment, staging))
        title = layout.load_repository_config(staging).rubric.title
        if is_new_repository:
            title = title if directory == repository else repository.resolve().name
            _write_repository_files(repository, title)
        else:
            notes += _compare_wheels(repository, write_grader_wheel(Path(temporary_directory)))
        shutil.copytree(staging, directory, dirs_exist_ok=True)
    if directory != repository:
        # Its patterns are anchored to its own directory.
        write_files(directory, {".gitignore": _read_template("gitignore").encode()})
    return CreatedAssignment(repository, directory, notes)


def _resolve_destination(directory: Path, name: str | None) -> tuple[Path, Path]:
    """Return the repository's root and the assignment's directory."""
    repository = directory
    if name is None and layout.is_repository(directory.resolve().parent):
        repository, name = directory.resolve().parent, directory.resolve().name
    elif name is not None:
        directory = repository / name
    if name is not None and (not name or Path(name).name != name or layout.is_reserved_name(name)):
        raise GraderError(f"An assignment cannot be named {name!r}. Use a name such as 'hw1'.")
    for path in [directory] if layout.is_repository(repository) else [repository]:
        if path.is_file() or any(child.name != ".git" for child in path.glob("*")):
            hint = ", or --name to add an assignment to it" if layout.is_repository(path) else ""
            raise GraderError(f"{path} is not empty. Pass a new directory{hint}.")
    return repository, directory


def _read_template(name: str) -> str:
    return resources.read_text("grader.course", f"template/{name}")


def _write_repository_files(repository: Path, title: str) -> None:
    wheel = write_grader_wheel(repository / VENDOR_DIRECTORY).relative_to(repository).as_posix()
    values = {"title": title, "wheel": wheel, "python": get_python_version()}
    files = {
        target: Template(_read_template(template)).substitute(values).encode()
        for template, target in _TEMPLATE_TARGETS.items()
    }
    constraints = get_resource_path(CONSTRAINTS_FILE).read_bytes()
    write_files(repository, files | {f"{VENDOR_DIRECTORY}/{CONSTRAINTS_FILE}": constraints})


def _compare_wheels(repository: Path, current_wheel: Path) -> Iterator[str]:
    """Yield a warning if CI would run other code than this installation's."""

    def read_checksums(path: Path) -> dict[str, int]:
        if not zipfile.is_zipfile(path):
            return {}
        with zipfile.ZipFile(path) as wheel:
            return {m.filename: m.CRC for m in wheel.infolist() if m.filename.startswith("grader/")}

    vendor = repository / VENDOR_DIRECTORY
    if read_checksums(vendor / current_wheel.name) != read_checksums(current_wheel):
        yield (
            f"Warning: CI installs a different rl-grader from {vendor}, which may not support this "
            f"assignment. To upgrade, copy {VENDOR_DIRECTORY}/ and .github/ from a new repository."
        )
