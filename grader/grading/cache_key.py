"""Compute the key under which an attempt is cached."""

import hashlib
import inspect
import json
import re
import site
from functools import cache
from pathlib import Path

from grader.config.resources import PACKAGE_DIRECTORY
from grader.grading.config import GradingConfig
from grader.storage.rubric_identity import RubricIdentity, compute_digest
from grader.submissions.submission import Submission

_TEST_KEYS = {"title", "tests", "hidden", "hint", "timeout_seconds"}


def identify_rubric(config: GradingConfig) -> RubricIdentity:
    """Return the task and the version that a results directory records for `config`."""
    rubric = config.declared_rubric
    # Without defaults, so that a release which adds a key does not change the version.
    rubric_values = rubric.model_dump(mode="json", exclude={"title"}, exclude_defaults=True)
    # Moving the environment's module or changing its version number is an edit of the same task.
    environment = re.sub(r"^.*:|-v\d+$", "", str(rubric.settings.get("environment", "")))
    data_digests = [hashlib.sha256(data).hexdigest() for data in config.data_files.values()]
    # Only where there are any, so that a rubric without them keeps its version.
    data_digests += [config.unit_tests.compute_digest()] if config.unit_tests.criteria else []
    data_digests += config.protected_cells.values()
    return RubricIdentity(
        assignment=rubric.assignment,
        environment=environment,
        title=rubric.title,
        version=compute_digest([rubric_values, config.assignment.provided, data_digests]),
    )


@cache
def compute_code_digest(directory: Path = PACKAGE_DIRECTORY) -> str:
    paths = sorted(p for p in directory.rglob("*") if p.suffix in (".py", ".txt", ".svg"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


@cache
def _describe_installation() -> str:
    """Changes with the grader's code, and with the name or version of any installed package."""
    directories = map(Path, [*site.getsitepackages(), site.getusersitepackages()])
    installed = sorted(
        path.name for directory in directories for path in directory.glob("*.dist-info")
    )
    return f"{compute_code_digest()} {installed}"


def compute_cache_key(config: GradingConfig, submission: Submission, *, confined: bool) -> str:
    """Hash every input that can change an attempt. Points, titles and due dates cannot."""
    rubric_values = config.rubric.model_dump(
        exclude={"criteria": True, "title": True, "late": True, "training": {"attempts"}}
    )
    inputs = [
        _describe_installation(),
        # A plugin's source is outside the grader's package.
        compute_code_digest(Path(inspect.getfile(type(config.assignment))).parent),
        config.assignment.measured_criteria,
        rubric_values,
        config.unit_tests.compute_digest(),
        {n: c.model_dump(include=_TEST_KEYS) for n, c in config.unit_tests.criteria.items()},
        confined,
        config.assignment.hidden_seed,
        config.assignment.provided,
        config.assignment.get_cache_inputs(submission),
        str(submission.path),
        [vars(cell) for cell in submission.notebook.cells],
        sorted(submission.provided_copies.values()),
        {str(path): hashlib.sha256(data).hexdigest() for path, data in submission.files.items()},
    ]
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
