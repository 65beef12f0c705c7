"""Write one new assignment's files: its rubric, reference solution and samples."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import nbformat

from grader.assignments import registry
from grader.config.resources import get_resource_path
from grader.config.rubric import RUBRIC_FILE
from grader.config.toml_loader import suggest_closest_name
from grader.course import gym_starter
from grader.course.gym_starter import GYM_TASK
from grader.course.layout import EXPECTED_FILE, SAMPLES_DIRECTORY, load_repository_config
from grader.course.rubric_copy import copy_rubric
from grader.grading.config import GradingConfig, load_config
from grader.models.errors import GraderError
from grader.models.notebook import Cell, Notebook
from grader.sandbox.directories import write_files
from grader.submissions.file_entries import walk_directory
from grader.submissions.reference import REFERENCE_DIRECTORY
from grader.submissions.setting_markers import apply_settings

EXAMPLES_DIRECTORY = "examples"
_EMPTY_SOLUTION = "# BEGIN SOLUTION\n# END SOLUTION"


def write_assignment_files(source: str, environment: str | None, directory: Path) -> Iterator[str]:
    """Write an assignment into `directory`.

    Args:
        source: The name of an assignment or an example, or the path of a rubric.
        environment: For the name "gym-task" only: a Gymnasium id, or "file.py:Class".
        directory: An empty directory.

    Yields:
        Notes for the instructor.

    Raises:
        GraderError: `source` or `environment` is invalid.
    """
    if source == GYM_TASK and not environment:
        raise GraderError(f"{GYM_TASK} needs an environment, such as --environment CartPole-v1.")
    if source != GYM_TASK and environment is not None:
        raise GraderError(f"--environment applies only to {GYM_TASK}, got {source!r}.")
    examples = _find_examples()
    names = sorted({*examples, *registry.list_assignment_names()})
    if environment:
        gym_starter.write_gym_rubric(environment, directory)
    elif source in examples:
        entries = walk_directory(examples[source], examples[source])
        write_files(directory, {entry.path: entry.read() for entry in entries})
    elif source in names:
        shutil.copyfile(registry.get_base_rubric_path(source), directory / RUBRIC_FILE)
    elif Path(source).is_file():
        yield from copy_rubric(Path(source), directory)
    else:
        raise GraderError(
            f"There is no rubric {source!r}.{suggest_closest_name(source, names)} "
            f"Pass the path of a TOML file, or one of: {', '.join(names)}."
        )
    if any(directory.glob(f"{REFERENCE_DIRECTORY}/*.ipynb")):
        return
    config = load_repository_config(directory)
    if config.rubric.assignment not in (GYM_TASK, *registry.list_built_in_rubrics()):
        yield _write_empty_reference(config, directory)
        return
    _write_reference(config, directory)
    if environment:
        yield from gym_starter.write_score_bands(directory)
    elif config.rubric.assignment == GYM_TASK:
        yield from gym_starter.check_generated_reference(directory)
    elif not (directory / EXPECTED_FILE).exists():
        yield from _write_samples(config, directory)


def _find_examples() -> dict[str, Path]:
    rubrics = get_resource_path(EXAMPLES_DIRECTORY).glob(f"*/{RUBRIC_FILE}")
    return {rubric.parent.name: rubric.parent for rubric in rubrics}


def _write_empty_reference(config: GradingConfig, directory: Path) -> str:
    """Write a notebook with an empty solution region, and return a warning."""
    path = f"{REFERENCE_DIRECTORY}/assignment.ipynb"
    cells = (Cell(f"# {config.rubric.title}", is_code=False), Cell(_EMPTY_SOLUTION))
    write_files(directory, {path: nbformat.writes(Notebook(cells).to_nbformat()).encode()})
    return f"Warning: {path} is empty, so `grader verify` fails. You must write the solution."


def _write_reference(config: GradingConfig, directory: Path) -> None:
    name = config.rubric.assignment
    paths = get_resource_path("reference_solutions").glob(f"{name}.*")
    files, notebook_name = {path.name: path.read_bytes() for path in paths}, f"{name}.ipynb"
    if name == GYM_TASK:
        files[notebook_name] = gym_starter.build_gym_reference(config).encode()
    # The values are also written, so that the notebook follows the rubric when run in Jupyter.
    notebook = nbformat.reads(files[notebook_name].decode(), as_version=4)
    settings = config.assignment.get_notebook_settings()
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.source = apply_settings(cell.source, settings, keep_markers=True)
    files[notebook_name] = f"{nbformat.writes(notebook)}\n".encode()
    write_files(directory / REFERENCE_DIRECTORY, files)


def _write_samples(config: GradingConfig, directory: Path) -> Iterator[str]:
    name, ignored_keys = config.rubric.assignment, {"title", "late", "data_files"}
    built_in = load_config(name, public=True).rubric
    if config.rubric.model_dump(exclude=ignored_keys) != built_in.model_dump(exclude=ignored_keys):
        yield (
            f"The rubric differs from the built-in {name}, so its samples were left out. "
            "If `grader verify` fails, you must adapt the reference."
        )
        return
    samples = get_resource_path("student_submissions")
    shutil.copytree(samples / name, directory / SAMPLES_DIRECTORY)
    shutil.copyfile(samples / f"{name}.toml", directory / EXPECTED_FILE)
