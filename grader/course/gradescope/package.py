"""Build Gradescope's autograder zip."""

import tempfile
import zipfile
from importlib import resources
from pathlib import Path
from sysconfig import get_python_version

from grader.config.resources import get_resource_path
from grader.config.secret import SECRET_NAME
from grader.course.rubric_files import build_rubric_files
from grader.course.wheel import CONSTRAINTS_FILE, UV_SCRIPT, write_grader_wheel
from grader.grading.config import get_rubric_secret_path, load_config


def write_autograder(rubric: str, path: Path, *, torch: bool) -> None:
    """Write the zip file that Gradescope builds its image from.

    Args:
        rubric: A built-in rubric's name, or the path of a TOML file.
        path: The file to write, with mode 0600 because it contains the course secret.
        torch: Whether the image installs PyTorch.

    Raises:
        GraderError: The rubric or the course secret is invalid.
    """
    config = load_config(rubric)
    files = build_rubric_files(config, is_private=True)
    if config.assignment.uses_hidden_seed:
        files[SECRET_NAME] = get_rubric_secret_path(rubric).read_bytes()
    with tempfile.TemporaryDirectory() as directory:
        wheel = write_grader_wheel(Path(directory))
        files[wheel.name] = wheel.read_bytes()
    files["requirements.txt"] = f"./{wheel.name}{'[torch]' if torch else ''}".encode()
    files[".python-version"] = get_python_version().encode()
    files |= {name: get_resource_path(name).read_bytes() for name in (CONSTRAINTS_FILE, UV_SCRIPT)}
    for script in ("setup.sh", "run_autograder"):
        files[script] = resources.read_binary("grader.course.gradescope", script)
    path.unlink(missing_ok=True)
    path.touch(0o600)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            member = zipfile.ZipInfo(name)
            member.external_attr = (0o100700 if content.startswith(b"#!") else 0o100600) << 16
            archive.writestr(member, content)
