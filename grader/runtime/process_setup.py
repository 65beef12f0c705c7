"""Give a kernel process its own directories, import path and standard streams."""

import os
import sys
import tempfile
from pathlib import Path

from grader.models.rpc import KernelConfig

# These name directories that a confined kernel cannot access.
_SERVER_VARIABLES = (
    "PYTHONPATH",
    "PYTHONUSERBASE",
    "KERAS_HOME",
    "MPLCONFIGDIR",
    "NUMBA_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
)


def prepare_process(config: KernelConfig) -> None:
    """Remove what the process inherited from the fork server, before it is confined."""
    home_directory, temp_directory = (
        Path(config.scratch_directory, "home"),
        Path(config.scratch_directory, "tmp"),
    )
    home_directory.mkdir()
    temp_directory.mkdir()
    for name in _SERVER_VARIABLES:
        os.environ.pop(name, None)
    os.environ["HOME"] = os.environ["USERPROFILE"] = str(home_directory)
    os.environ["TMPDIR"] = tempfile.tempdir = str(temp_directory)
    os.chdir(config.working_directory)
    roots = config.library_directories
    libraries = [path for path in sys.path if any(map(Path(path).resolve().is_relative_to, roots))]
    # An IDE adds the project root to the import path, whichever file it runs.
    project_root = Path(config.scratch_directory, "work")
    # The working directory is listed too, so that its modules are importable after a `chdir`.
    parents = (Path(config.working_directory), *Path(config.working_directory).parents)
    sys.path[:] = ["", *libraries, *(str(p) for p in parents if p.is_relative_to(project_root))]
    sys.dont_write_bytecode = True
    # All attempts share the fork server's log file, so none may keep a descriptor for it.
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null_descriptor, descriptor)
    os.close(null_descriptor)
