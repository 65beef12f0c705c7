"""The course secret, from which the seeds of all hidden episodes are derived."""

import hashlib
import os
import secrets
import tempfile
from contextlib import suppress
from pathlib import Path

import platformdirs

from grader.models.errors import GraderError

SECRET_NAME = ".grader-secret"
_MIN_SECRET_LENGTH = 16


def get_secret_path(rubric_directory: Path | None) -> Path:
    """A rubric file's secret is in its directory. Built-in rubrics share one per user."""
    if override := os.environ.get("GRADER_SECRET_FILE"):
        return Path(override)
    return (rubric_directory or platformdirs.user_data_path("rl-grader")) / SECRET_NAME


def derive_hidden_seed(path: Path, assignment: str) -> int:
    """Derive an assignment's hidden seed.

    Args:
        path: The secret file. It is created if it does not exist.
        assignment: The assignment's name.

    Returns:
        A 256-bit seed.

    Raises:
        GraderError: The secret is too short.
    """
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # The temporary file has mode 0600, and link() fails if another process wins the race.
        with tempfile.NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
            print(secrets.token_hex(32), file=file, flush=True)
            os.link(file.name, path)
    secret = path.read_text("utf-8-sig").strip()
    if len(secret) < _MIN_SECRET_LENGTH:
        raise GraderError(
            f"The course secret {path} is too short: under {_MIN_SECRET_LENGTH} characters. "
            "Restore it from a backup, or delete it for new hidden episodes and regrade everyone."
        )
    return int(hashlib.sha256(f"{assignment}:{secret}".encode()).hexdigest(), 16)
