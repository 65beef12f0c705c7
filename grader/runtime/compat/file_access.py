"""Apply a `PathResolver` to the functions that take a path."""

import builtins
import glob
import io
import os
import pkgutil
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import wrapt

from grader.runtime.compat.path_resolver import PathResolver
from grader.runtime.compat.videos import substitute_missing_video
from grader.runtime.patching import patch_method

type _Resolve = Callable[[str], str]

# Set while a path is resolved, because the resolver itself calls the patched functions.
_is_resolving = ContextVar("is_resolving", default=False)
# The functions that bypass `open`, or that check a path before they call it. Each entry has the
# module, the function's qualified name, the index and name of the parameter, and the access.
_PATH_PARAMETERS = (
    *(
        ("os", name, 0, "path", "read")
        for name in ("stat", "lstat", "access", "remove", "unlink", "rmdir", "chmod", "utime")
    ),
    *(("os", name, 0, "src", "read") for name in ("rename", "replace")),
    *(("os", name, 1, "dst", "write") for name in ("rename", "replace")),
    ("os", "mkdir", 0, "path", "write"),
    ("os", "makedirs", 0, "name", "write"),
    ("os", "listdir", 0, "path", "list"),
    ("os", "scandir", 0, "path", "list"),
    ("os", "chdir", 0, "path", "enter"),
    ("os", "open", 0, "path", "mode"),
    ("numpy.lib._datasource", "open", 0, "path", "mode"),
    ("pandas.io.common", "check_parent_directory", 0, "path", "write"),
    ("h5py", "File.__init__", 1, "name", "mode"),
    ("torch", "save", 1, "f", "write"),
    ("tensorflow", "io.gfile.makedirs", 0, "path", "write"),
    ("tensorflow", "io.gfile.GFile.__init__", 1, "name", "mode"),
    ("tensorflow", "summary.create_file_writer", 0, "logdir", "write"),
    ("imageio", "core.Request.__init__", 1, "uri", "mode"),
    ("cv2", "imread", 0, "filename", "read"),
    ("cv2", "imwrite", 0, "filename", "write"),
    ("pygame", "image.load", 0, "file", "read"),
    ("pygame", "image.save", 1, "file", "write"),
    ("IPython.core.display", "Video.__init__", 1, "data", "open"),
)


def _apply_resolver(resolve: _Resolve, path: Any) -> Any:
    text = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(text, str) or _is_resolving.get():
        return path
    with _is_resolving.set(True):
        try:
            resolved_path = resolve(text)
        except OSError, ValueError:
            # The called function reports an invalid path in its own terms.
            return path
    return path if resolved_path == text else resolved_path


def _is_write_mode(mode: object) -> bool:
    """Whether `mode`, a mode string or the flags of `os.open`, may create a file."""
    return bool(mode & os.O_CREAT if isinstance(mode, int) else set(str(mode)) & set("wax"))


def install(shell: Any, resolver: PathResolver) -> None:
    """Resolve the paths that any code in this process passes, including libraries."""
    resolvers: dict[str, _Resolve] = {
        "read": resolver.resolve_for_reading,
        "open": lambda path: substitute_missing_video(resolver.resolve_for_reading(path)),
        "write": resolver.resolve_for_writing,
        "list": resolver.resolve_for_listing,
        "enter": resolver.resolve_for_entering,
    }

    def patch_parameter(owner: Any, name: str, index: int, keyword: str, access: str) -> None:
        *parents, name = name.split(".")
        for parent in parents:
            owner = getattr(owner, parent)

        @patch_method(owner, name)
        def call_with_resolved_path(original: Any, /, *args: Any, **kwargs: Any) -> Any:
            if any(key.endswith("dir_fd") and kwargs[key] is not None for key in kwargs):
                return original(*args, **kwargs)
            if access == "mode":
                mode = args[index + 1] if len(args) > index + 1 else kwargs.get("mode", "r")
                resolve = resolvers[
                    "write" if _is_write_mode(kwargs.get("flags", mode)) else "open"
                ]
            else:
                resolve = resolvers[access]
            if len(args) > index:
                args = (*args[:index], _apply_resolver(resolve, args[index]), *args[index + 1 :])
            elif keyword in kwargs:
                kwargs[keyword] = _apply_resolver(resolve, kwargs[keyword])
            return original(*args, **kwargs)

    for module_name, *entry in _PATH_PARAMETERS:
        wrapt.register_post_import_hook(
            lambda module, entry=entry: patch_parameter(module, *entry),  # type: ignore[misc]
            module_name,
        )
    patch_parameter(io, "open", 0, "file", "mode")
    # IPython gives cells its own wrapper of the unpatched function.
    vars(builtins)["open"] = vars(sys.modules["IPython.core.interactiveshell"])["io_open"] = io.open

    @patch_method(os, "utime")
    def set_times(original: Any, path: Any, *args: Any, **kwargs: Any) -> None:
        # The sandbox reports success for a missing file, so `Path.touch` would not create it.
        os.stat(path, dir_fd=kwargs.get("dir_fd"))
        original(path, *args, **kwargs)

    @patch_method(glob, "iglob")
    def glob_with_slashes(original: Any, pathname: Any, **kwargs: Any) -> Any:
        is_text = isinstance(pathname, str)
        return original(pathname.replace("\\", "/") if is_text else pathname, **kwargs)

    def create_module_finder(directory: str) -> Any:
        resolved_directory = _apply_resolver(resolver.resolve_for_listing, directory)
        if resolved_directory == directory:
            raise ImportError
        return pkgutil.get_importer(resolved_directory)

    def resolve_script(original: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        return original(_apply_resolver(resolver.resolve_for_reading, path), *args, **kwargs)

    sys.path_hooks.insert(0, create_module_finder)
    # Code counts as the student's only if its file name is in the scratch directory.
    for name in ("safe_execfile", "safe_execfile_ipy"):
        patch_method(shell, name)(resolve_script)
