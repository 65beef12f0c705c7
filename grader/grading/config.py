"""Load and validate a rubric, together with the assignment that it grades."""

from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from grader.assignments import registry
from grader.assignments.base import Assignment
from grader.config.reference_curve import load_reference_curve
from grader.config.rubric import RUBRIC_FORMAT, Rubric
from grader.config.secret import derive_hidden_seed, get_secret_path
from grader.config.toml_loader import (
    RubricValidationError,
    name_invalid_file,
    read_toml_table,
    suggest_closest_name,
    validate_model,
)
from grader.models.errors import GraderError
from grader.models.run_record import CurvePoint
from grader.submissions.file_entries import UnreadableFileError, create_file_entry
from grader.submissions.protected_cells import ProtectedCells, load_protected_cells
from grader.unit_tests.suite import UnitTestSuite, load_suite

# grades.csv has these columns before the criteria.
_RESERVED_IDS = ("student", "status", "score")


@dataclass(frozen=True)
class GradingConfig:
    rubric: Rubric
    assignment: Assignment[Any, Any]
    data_files: dict[PurePosixPath, bytes]
    # The rubric without the overrides of this invocation, which are not a new rubric version.
    declared_rubric: Rubric
    reference_curve: list[CurvePoint]
    unit_tests: UnitTestSuite
    protected_cells: ProtectedCells


def load_config(name_or_path: str, *, public: bool = False, **training: object) -> GradingConfig:
    """Load a rubric on top of its assignment's built-in rubric.

    Args:
        name_or_path: A built-in rubric's name, or the path of a TOML file.
        public: Whether to evaluate with the public seed instead of the course secret.
        **training: Overrides for the [training] table. None values are ignored.

    Returns:
        The validated rubric, its assignment and its data files.

    Raises:
        GraderError: The rubric is missing or invalid, or the course secret is too short.
    """
    names = registry.list_assignment_names()
    is_built_in = name_or_path in names
    path = registry.get_base_rubric_path(name_or_path) if is_built_in else Path(name_or_path)
    if not path.is_file():
        raise GraderError(
            f"There is no rubric {name_or_path!r}.{suggest_closest_name(name_or_path, names)} "
            f"Pass the path of a TOML file, or one of: {', '.join(names)}."
        )
    with name_invalid_file(f"rubric {path}"):
        table = read_toml_table(path)
        _validate_header(table, names)
        base_table = read_toml_table(registry.get_base_rubric_path(table["assignment"]))
        table = _merge_tables(base_table, table)
        declared_rubric = validate_model(Rubric, table)
        overrides = {key: value for key, value in training.items() if value is not None}
        rubric = validate_model(Rubric, _merge_tables(table, {"training": overrides}))
        assignment_class = registry.load_assignment_class(rubric.assignment)
        settings = validate_model(assignment_class.settings_type, rubric.settings, "settings")
        assignment = assignment_class(settings, path.parent)
        _validate_criteria(rubric, assignment.measured_criteria)
        data_files = dict(_read_data_file(name, path.parent) for name in rubric.data_files)
        modules = {
            PurePosixPath(f"{n}.py"): code.encode() for n, code in assignment.provided.items()
        }
        notebook_settings = assignment.get_notebook_settings()
        unit_tests = load_suite(rubric, path.parent, data_files | modules, notebook_settings)
    if assignment.uses_hidden_seed and not public:
        secret_path = get_rubric_secret_path(name_or_path)
        assignment.hidden_seed = derive_hidden_seed(secret_path, rubric.assignment)
    return GradingConfig(
        rubric,
        assignment,
        data_files,
        declared_rubric,
        load_reference_curve(path.parent),
        unit_tests,
        load_protected_cells(path.parent, notebook_settings),
    )


def _read_data_file(name: str, rubric_directory: Path) -> tuple[PurePosixPath, bytes]:
    path = PurePosixPath(name)
    # Rejecting a leading dot also excludes ".." and the course secret.
    if path.is_absolute() or any(part.startswith(".") for part in path.parts):
        raise RubricValidationError(
            f"data_files: {name!r} must be a visible file below the rubric's directory."
        )
    if not (rubric_directory / path).is_file():
        raise RubricValidationError(f"data_files: {rubric_directory / path} is not a file.")
    try:
        return path, create_file_entry(rubric_directory / path, rubric_directory).read()
    except UnreadableFileError as error:
        raise RubricValidationError(f"data_files: {name} {error}.") from None


def get_rubric_secret_path(name_or_path: str) -> Path:
    is_built_in = name_or_path in registry.list_assignment_names()
    return get_secret_path(None if is_built_in else Path(name_or_path).parent)


def may_run_own_code(path: Path) -> bool:
    """Whether loading the rubric may run its environment or tests, outside the sandbox."""
    with name_invalid_file(f"rubric {path}"):
        table = read_toml_table(path)
    criteria = table.get("criteria")
    has_tests = isinstance(criteria, dict) and any(
        isinstance(criterion, dict) and "tests" in criterion for criterion in criteria.values()
    )
    return has_tests or table.get("assignment") not in registry.list_built_in_rubrics()


def _validate_header(table: dict[str, Any], assignment_names: list[str]) -> None:
    version, name = table.get("format"), table.get("assignment")
    if isinstance(version, int) and version > RUBRIC_FORMAT:
        raise RubricValidationError(f"format: version {version} needs a newer rl-grader.")
    if version is None:
        raise RubricValidationError(f"format: missing. Put `format = {RUBRIC_FORMAT}` on line 1.")
    if name not in assignment_names:
        problem = "missing" if name is None else f"{name!r} is unknown"
        hint = suggest_closest_name(str(name), assignment_names)
        raise RubricValidationError(
            f"assignment: {problem}.{hint} Set it to one of: {', '.join(assignment_names)}."
        )


def _merge_tables(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        are_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merge_tables(base[key], value) if are_tables else value
    return merged


def _validate_criteria(rubric: Rubric, measured_criteria: tuple[str, ...]) -> None:
    for name, criterion in rubric.criteria.items():
        if name in _RESERVED_IDS:
            raise RubricValidationError(f"criteria.{name}: reserved for grades.csv. Rename it.")
        is_measured = criterion.manual or criterion.tests or name in measured_criteria
        if criterion.points and not is_measured:
            hint = suggest_closest_name(name, rubric.criteria.keys() - {name})
            alternatives = (
                f", or use one of: {', '.join(measured_criteria)}" if measured_criteria else ""
            )
            raise RubricValidationError(
                f"criteria.{name}: this assignment does not measure it.{hint} Add `manual = true` "
                f"to mark it yourself, or `tests`{alternatives}."
            )
    if not rubric.criteria:
        raise RubricValidationError("criteria: there is none. Add one with `points` and `tests`.")
