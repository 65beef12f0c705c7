"""Copy an instructor's rubric, with the files that it needs, into an assignment directory."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tomli_w

from grader.config.reference_curve import REFERENCE_CURVE_FILE
from grader.config.rubric import RUBRIC_FILE
from grader.config.secret import SECRET_NAME
from grader.config.toml_loader import read_toml_table
from grader.course.layout import EXPECTED_FILE, HANDOUT_DIRECTORY, SAMPLES_DIRECTORY
from grader.grading.config import load_config
from grader.models.errors import GraderError
from grader.sandbox.directories import write_files
from grader.submissions.file_entries import walk_directory
from grader.submissions.reference import REFERENCE_DIRECTORY


def copy_rubric(path: Path, directory: Path) -> Iterator[str]:
    """Copy the rubric at `path` and its files into `directory`, and yield notes.

    Raises:
        GraderError: The rubric is invalid, or two of its files need the same path.
    """
    config, source = load_config(str(path), public=True), path.parent
    write_files(directory, config.data_files | config.unit_tests.files)
    names = [HANDOUT_DIRECTORY, REFERENCE_CURVE_FILE]
    if any(source.glob(f"{REFERENCE_DIRECTORY}/*.ipynb")):
        names.append(REFERENCE_DIRECTORY)
    # Without expected.toml, samples/ may be real students' work.
    if (source / EXPECTED_FILE).is_file():
        names += [EXPECTED_FILE, SAMPLES_DIRECTORY]
    for name in names:
        if (source / name).exists():
            _copy_path(source / name, directory / name)
    table = read_toml_table(path)
    settings = copy_setting_files(table.get("settings", {}), source, directory)
    if settings == table.get("settings", {}):
        _copy_path(path, directory / RUBRIC_FILE)
    else:
        (directory / RUBRIC_FILE).write_text(tomli_w.dumps(table | {"settings": settings}), "utf-8")
        yield f"Files outside {source} were copied too. {RUBRIC_FILE} was rewritten to name them."
    if (source / SECRET_NAME).is_file():
        yield f"To keep the same hidden episodes, copy {source / SECRET_NAME} beside {RUBRIC_FILE}."


def copy_setting_files(settings: dict[str, Any], source: Path, directory: Path) -> dict[str, Any]:
    """Copy each file or directory that a top-level value of `settings` names.

    Args:
        settings: A rubric's [settings] table.
        source: The directory that its paths are relative to.
        directory: The destination. A path outside `source` is copied under its last component.

    Returns:
        `settings`, with paths relative to `directory`.
    """
    relocated = dict(settings)
    for key, value in settings.items():
        if not isinstance(value, str) or key.endswith("_name"):
            continue
        name, separator, class_name = value.partition(".py:")
        path = Path(f"{name}.py" if separator else name)
        if not path.name or not (source / path).exists():
            continue
        is_outside = path.is_absolute() or ".." in path.parts
        target = Path((source / path).resolve().name) if is_outside else path
        _copy_path(source / path, directory / target)
        if is_outside:
            relocated[key] = f"{target}:{class_name}" if separator else str(target)
    return relocated


def _copy_path(source: Path, target: Path) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for entry in walk_directory(source, source):
            _copy_path(entry.disk_path or source / entry.path, target / entry.path)
        return
    content = source.read_bytes()
    if target.exists() and target.read_bytes() != content:
        raise GraderError(f"The rubric needs two different files named {target.name}. Rename one.")
    write_files(target.parent, {target.name: content})
