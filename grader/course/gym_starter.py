"""Generate a gym-task rubric and reference solution for any environment."""

import tomllib
from collections.abc import Iterator
from importlib import resources
from pathlib import Path
from statistics import fmean
from typing import Any

import nbformat
import tomli_w
from gymnasium import spaces

from grader.assignments.registry import get_base_rubric_path, load_assignment_class
from grader.config.rubric import RUBRIC_FILE
from grader.config.toml_loader import read_toml_table, validate_model
from grader.course.initial_bands import measure_baseline, propose_initial_bands
from grader.course.layout import load_repository_config
from grader.course.reference_solution import collect_reference_files
from grader.course.rubric_copy import copy_setting_files
from grader.evaluation import rollouts
from grader.grading.batch import grade_submission
from grader.grading.config import GradingConfig, load_config
from grader.grading.executors.local import open_local_executor
from grader.models.errors import GraderError
from grader.models.gym_ids import resolve_environment_id
from grader.models.notebook import Cell, Notebook
from grader.models.result import GradingResult
from grader.sandbox.backend import SandboxBackend, run_with_available_backend

GYM_TASK = "gym-task"
# For an environment without a time limit of its own.
_DEFAULT_MAX_STEPS = 500
_EVALUATION_STEPS = 5000
_MIN_EPISODES, _MAX_EPISODES = 100, 2000
# As a fraction of the distance from the baseline, because the score is an estimate.
_THRESHOLD_TOLERANCE = 0.05
# Until the reference has been measured. No score reaches it, so no control run starts.
_UNREACHABLE_BAND = {"at_least": 1e300, "share": 1.0}


def write_gym_rubric(environment: str, directory: Path) -> None:
    """Write a rubric without usable bands, and copy the environment's file if it has one.

    Raises:
        GraderError: `environment` cannot be created and stepped.
    """
    assignment_class = load_assignment_class(GYM_TASK)
    values: dict[str, Any] = {"environment": environment, "bands": [_UNREACHABLE_BAND]}
    settings = validate_model(assignment_class.settings_type, values, "settings")
    env = _create_environment(assignment_class(settings, Path()))
    environment = resolve_environment_id(environment)
    max_steps = (env.spec and env.spec.max_episode_steps) or _DEFAULT_MAX_STEPS
    policy = rollouts.create_random_policy(env)
    mean_length = fmean(
        rollouts.run_episode(env, policy, seed, max_steps=max_steps).steps for seed in range(10)
    )
    # Short episodes are cheap, and their scores vary more.
    episode_count = int(round(_EVALUATION_STEPS / mean_length, -2))
    values |= {
        "environment": environment,
        "episodes": min(max(episode_count, _MIN_EPISODES), _MAX_EPISODES),
        "max_steps": max_steps,
    }
    table = read_toml_table(get_base_rubric_path(GYM_TASK))
    table["title"] = environment.rpartition(":")[2]
    table["settings"] = copy_setting_files(values, Path(), directory)
    (directory / RUBRIC_FILE).write_text(tomli_w.dumps(table), "utf-8")


def build_gym_reference(config: GradingConfig) -> str:
    """Return a notebook: Q-learning if a table fits the environment, otherwise policy search."""
    env = _create_environment(config.assignment)
    is_tabular = isinstance(env.action_space, spaces.Discrete) and _is_finite(env.observation_space)
    cells = tomllib.loads(resources.read_text("grader.course", "template/gym_task_cells.toml"))
    method = cells["methods"]["q-learning" if is_tabular else "policy-search"]
    constructor = cells["constructors"]["file" if config.assignment.provided else "id"]
    code_cells = [Cell(source.strip()) for source in (cells["setup"], constructor, *method["code"])]
    notebook = Notebook((Cell(method["task"].strip(), is_code=False), *code_cells))
    return str(nbformat.writes(notebook.to_nbformat()))


def write_score_bands(directory: Path) -> Iterator[str]:
    """Grade the reference once, set the rubric's bands from its score, and yield notes.

    Raises:
        GraderError: The reference could not be evaluated.
    """
    config, result = load_repository_config(directory), _grade_reference(directory)
    settings = config.assignment.settings
    if (score := result.metrics.get("mean_score")) is None:
        reasons = " ".join(finding.message for finding in result.findings[:2])
        raise GraderError(
            f"The generated reference could not be evaluated in {settings.environment}. {reasons} "
            "Write a rubric with your own reference/ beside it, and pass that to `grader init`."
        )
    env = _create_environment(config.assignment)
    baseline = measure_baseline(env, settings.episodes, settings.max_steps)
    table = read_toml_table(directory / RUBRIC_FILE)
    table["settings"]["bands"] = [b._asdict() for b in propose_initial_bands(baseline, score)]
    (directory / RUBRIC_FILE).write_text(tomli_w.dumps(table), "utf-8")
    yield (
        f"The reference scored {score:.4g}. "
        f"The best random or constant policy scored {baseline.mean:.4g}."
    )
    threshold = env.spec.reward_threshold if env.spec else None
    if not baseline.is_beaten_by(score):
        yield (
            "Warning: the reference did not learn this environment, so settings.bands rewards "
            "agents that do not learn. You must improve the reference, then run `grader calibrate`."
        )
        return
    if threshold is None:
        yield "If a good agent scores much more than that, you must improve the reference."
    elif score < threshold - _THRESHOLD_TOLERANCE * abs(threshold - baseline.mean):
        yield (
            f"Warning: Gymnasium counts this environment as solved at {threshold:g}. "
            "To require that score, you must improve the reference."
        )
    yield "settings.bands comes from this one run. Run `grader calibrate` before you release."


def check_generated_reference(directory: Path) -> Iterator[str]:
    """Grade the reference against an instructor's own rubric, and yield a note if it fails."""
    result = _grade_reference(directory)
    if result.score is None or result.unmet_criteria:
        titles = ", ".join(criterion.title for criterion in result.unmet_criteria)
        yield (
            f"Warning: the generated reference loses points ({titles or result.status}), so "
            "`grader verify` fails. You must improve it, or change the rubric."
        )


def _grade_reference(directory: Path) -> GradingResult:
    config = load_config(str(directory / RUBRIC_FILE), public=True, attempts=1)

    def grade_with_backend(backend: SandboxBackend) -> GradingResult:
        with open_local_executor(config, backend, jobs=1) as executor:
            return grade_submission(collect_reference_files(config, directory), config, executor)

    return run_with_available_backend(grade_with_backend)


def _create_environment(assignment: Any) -> rollouts.Environment:
    # gym-task comes from the registry, because `cli` must not import an assignment's modules.
    env: rollouts.Environment = assignment.create_env()
    return env


def _is_finite(space: spaces.Space[object]) -> bool:
    if isinstance(space, spaces.Tuple):
        return all(isinstance(component, spaces.Discrete) for component in space)
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary)
