"""Package this installation as a wheel, so that CI and Gradescope run the same release."""

from importlib.metadata import distribution
from pathlib import Path

from wheel.wheelfile import WheelFile

from grader.config.resources import PACKAGE_DIRECTORY, get_resource_path
from grader.submissions.file_entries import walk_directory

CONSTRAINTS_FILE, UV_SCRIPT = "constraints.txt", "scripts/uv"
_DATA_DIRECTORIES = ("rubrics", "reference_solutions", "student_submissions", "examples")


def write_grader_wheel(directory: Path) -> Path:
    """Write the wheel into `directory`, and return its path."""
    installed = distribution("rl-grader")
    stem = f"rl_grader-{installed.version}"
    roots = {f"grader/{name}": get_resource_path(name) for name in _DATA_DIRECTORIES}
    # Keyed by name, because in an installed wheel the data is inside the package and occurs twice.
    files: dict[str, bytes] = {}
    for prefix, root in {"grader": PACKAGE_DIRECTORY, **roots}.items():
        files |= {f"{prefix}/{entry.path}": entry.read() for entry in walk_directory(root, root)}
    for name in (CONSTRAINTS_FILE, UV_SCRIPT):
        files[f"grader/{name}"] = get_resource_path(name).read_bytes()
    for name in ("METADATA", "WHEEL", "entry_points.txt"):
        files[f"{stem}.dist-info/{name}"] = (installed.read_text(name) or "").encode()
    directory.mkdir(parents=True, exist_ok=True)
    path = directory / f"{stem}-py3-none-any.whl"
    with WheelFile(path, "w") as wheel:
        for name, content in files.items():
            wheel.writestr(name, content)
    return path
