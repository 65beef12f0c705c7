"""The layout of a course repository, and of each assignment directory in it."""

from pathlib import Path

from grader.config.rubric import RUBRIC_FILE
from grader.grading.config import GradingConfig, load_config
from grader.models.errors import GraderError
from grader.submissions.reference import REFERENCE_DIRECTORY

SAMPLES_DIRECTORY = "samples"
HANDOUT_DIRECTORY = "handout"
RELEASE_DIRECTORY = "release"
VENDOR_DIRECTORY = "vendor"
EXPECTED_FILE = "expected.toml"
RELEASE_MANIFEST_FILE = ".released"
_RESERVED_NAMES = {
    SAMPLES_DIRECTORY,
    HANDOUT_DIRECTORY,
    RELEASE_DIRECTORY,
    VENDOR_DIRECTORY,
    REFERENCE_DIRECTORY,
}
# Git ignores these. A student's rubric.toml in one must not be loaded, because it can run code.
_RESERVED_PREFIXES = (".", "submissions", "results")


def is_reserved_name(name: str) -> bool:
    """Return whether a subdirectory with this name cannot be an assignment."""
    return name in _RESERVED_NAMES or name.startswith(_RESERVED_PREFIXES)


def is_repository(directory: Path) -> bool:
    """Return whether `directory` is a repository's root, by its vendored wheel."""
    return any(directory.glob(f"{VENDOR_DIRECTORY}/rl_grader-*.whl"))


def find_assignment_directories(repository: Path) -> list[Path]:
    """Return the root, if it has a rubric or no subdirectory does, and each subdirectory."""
    has_root_rubric = (repository / RUBRIC_FILE).is_file()
    subdirectories = [
        path.parent
        for path in sorted(repository.glob(f"*/{RUBRIC_FILE}"))
        if not is_reserved_name(path.parent.name)
        and not path.with_name(RELEASE_MANIFEST_FILE).exists()
        # Below an assignment, a rubric without a reference is one of that assignment's files.
        and (not has_root_rubric or path.with_name(REFERENCE_DIRECTORY).is_dir())
    ]
    return (
        [repository, *subdirectories] if has_root_rubric or not subdirectories else subdirectories
    )


def load_repository_config(repository: Path) -> GradingConfig:
    """Load the directory's rubric with the public seed, because CI has no course secret."""
    if not (repository / RUBRIC_FILE).is_file():
        raise GraderError(f"{repository} has no {RUBRIC_FILE}. Create one with `grader init`.")
    return load_config(str(repository / RUBRIC_FILE), public=True)
