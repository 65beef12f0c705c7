"""Locate the files that ship with the package."""

from importlib import resources
from pathlib import Path

PACKAGE_DIRECTORY = Path(str(resources.files("grader")))


def get_resource_path(name: str) -> Path:
    """Return the path of `name`: inside the package in a wheel, next to it in a checkout."""
    packaged_path = PACKAGE_DIRECTORY / name
    return packaged_path if packaged_path.exists() else PACKAGE_DIRECTORY.parent / name
