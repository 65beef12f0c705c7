"""Where Python is installed, and the environment in which kernels start."""

import os
import site
import sys
import sysconfig
from pathlib import Path

import platformdirs

import grader

# These control how shared libraries load, and contain nothing private.
_INHERITED_VARIABLES = ("LD_LIBRARY_PATH", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "SYSTEMROOT")
# One thread each: runs are concurrent, and a result must not depend on scheduling.
_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "TF_NUM_INTRAOP_THREADS",
    "TF_NUM_INTEROP_THREADS",
)


def build_kernel_environment() -> dict[str, str]:
    cache = platformdirs.user_cache_path("rl-grader", ensure_exists=True)
    import_paths = [*filter(None, sys.path), str(Path(*grader.__path__).parent)]
    return {
        **{name: os.environ[name] for name in _INHERITED_VARIABLES if name in os.environ},
        **dict.fromkeys(_THREAD_COUNT_VARIABLES, "1"),
        "PATH": os.defpath,
        "LANG": "C.UTF-8",
        **dict.fromkeys(("HOME", "USERPROFILE"), str(cache)),
        "PYTHONPATH": os.pathsep.join(import_paths),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
        "PYTHONBREAKPOINT": "0",
        "NUMBA_CACHE_DIR": str(cache / "numba"),
        "TORCHINDUCTOR_CACHE_DIR": str(cache / "torch"),
        "MPLCONFIGDIR": str(cache / "matplotlib"),
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        "KERAS_HOME": str(cache / "keras"),
        "KERAS_BACKEND": "tensorflow",
        "SDL_VIDEODRIVER": "dummy",
        "SDL_AUDIODRIVER": "dummy",
        "CUDA_VISIBLE_DEVICES": "-1",
        "TF_CPP_MIN_LOG_LEVEL": "3",
        "TF_ENABLE_ONEDNN_OPTS": "0",
        "HDF5_USE_FILE_LOCKING": "FALSE",
    }


def list_library_directories() -> list[Path]:
    """Return the directories of the standard library, packages and shared libraries."""
    directories = [
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    ]
    directories += [f"{prefix}/lib" for prefix in (sys.prefix, sys.base_prefix)]
    return [Path(directory).resolve() for directory in directories]
