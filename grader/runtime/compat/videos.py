"""Replace videos with empty files: the sandbox has no encoder, and receives no submitted video."""

import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import wrapt

from grader.runtime.patching import patch_method

_VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".ogv")


def _is_video(path: object) -> bool:
    return str(path).lower().endswith(_VIDEO_SUFFIXES)


def substitute_missing_video(path: str) -> str:
    """Return the path of an empty file if `path` is a missing video, and otherwise `path`."""
    if not _is_video(path) or "://" in path or Path(path).exists():
        return path
    placeholder = Path(tempfile.gettempdir(), f"placeholder{Path(path).suffix}")
    placeholder.touch()
    return str(placeholder)


def _skip_encoding(owner: Any, name: str, index: int, keyword: str) -> None:
    """Make `owner.name` create an empty file if its parameter `keyword` names a video."""

    @patch_method(owner, name)
    def write_placeholder(original: Any, *args: Any, **kwargs: Any) -> Any:
        path: Any = args[index] if len(args) > index else kwargs.get(keyword)
        if not _is_video(path):
            return original(*args, **kwargs)
        Path(path).write_bytes(b"")
        return _NullWriter() if name == "get_writer" else None


class _NullWriter:
    def _ignore_call(self, *_: Any, **__: Any) -> None:
        pass

    append_data = close = __exit__ = _ignore_call

    def __enter__(self) -> _NullWriter:
        return self


def _patch_imageio(imageio: Any) -> None:
    for module in (imageio, imageio.v2):
        for name in ("mimsave", "mimwrite", "get_writer"):
            _skip_encoding(module, name, 0, "uri")
    _skip_encoding(imageio.v3, "imwrite", 0, "uri")


def _patch_animation(animation: Any) -> None:
    _skip_encoding(animation.Animation, "save", 1, "filename")
    animation.Animation.to_html5_video = lambda *_, **__: "<video></video>"
    # `writers["ffmpeg"]` raises if the program is missing. Pillow's takes the same arguments.
    for name in ("ffmpeg", "imagemagick"):
        animation.writers.register(name)(animation.PillowWriter)


def install() -> None:
    wrapt.register_post_import_hook(_patch_imageio, "imageio")
    wrapt.register_post_import_hook(_patch_animation, "matplotlib.animation")

    @patch_method(gymnasium.wrappers.RecordVideo, "__init__")
    def create_recording(original: Any, wrapper: Any, env: Any, *args: Any, **kwargs: Any) -> None:
        original(wrapper, env, *args, **kwargs)
        # Notebooks list this directory to find the recording.
        if directory := args[0] if args else kwargs.get("video_folder", kwargs.get("directory")):
            Path(directory).mkdir(parents=True, exist_ok=True)
            Path(directory, f"{kwargs.get('name_prefix', 'rl-video')}-episode-0.mp4").touch()
