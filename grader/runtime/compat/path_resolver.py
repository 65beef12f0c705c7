"""Translate a path from the machine where a notebook was written to one in the scratch directory.

This only rewrites strings after the process is confined, so it grants no access.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath

_HOSTED_PATTERN = re.compile(r"/(content|kaggle|gdrive)(/|$)")
# The grading machine has these too, so only a subdirectory that it lacks is foreign.
_SHARED_ROOT_PATTERN = re.compile(r"/(home|Users|tmp|mnt|media|Volumes)/[^/]+")
# Not anchored, because `abspath` prepends the current directory to a Windows path.
_DRIVE_LETTER_PATTERN = re.compile(r"(?:^|/)([A-Za-z]):/(.*)")
# Relative to the initial directory of Colab or Kaggle.
_RELATIVE_HOSTED_PATTERN = re.compile(r"(\./)?g?drive/My ?Drive\b|(?P<kaggle>\.\./input\b)")


def _match_ignoring_case(directory: Path, parts: Sequence[str]) -> Iterator[Path]:
    """Yield the existing paths below `directory` that equal `parts`, exact matches first."""
    if not parts:
        yield directory
    elif os.access(directory, os.R_OK) and directory.is_dir():
        matches = [p for p in directory.iterdir() if p.name.casefold() == parts[0].casefold()]
        for match in sorted(matches, key=lambda path: (path.name != parts[0], path)):
            yield from _match_ignoring_case(match, parts[1:])


def _count_common_suffix(first: PurePath, second: PurePath) -> int:
    reversed_parts = [str(path).casefold().split("/")[::-1] for path in (first, second)]
    return len(os.path.commonprefix(reversed_parts))  # noqa: RUF071


class PathResolver:
    """Maps foreign directories below the home directory, where submitted files match by name.

    Args:
        scratch_directory: Contains `home`, and `work` with the submitted files.
        working_directory: The notebook's directory.
        library_directories: Paths below these are never translated.
    """

    def __init__(
        self, scratch_directory: str, working_directory: str, library_directories: Sequence[str]
    ) -> None:
        self._scratch_directory = Path(scratch_directory)
        self._home_directory = self._scratch_directory / "home"
        self._working_directory = Path(working_directory)
        self._library_prefixes = tuple(f"{directory}/" for directory in library_directories)
        self._submitted_paths: dict[str, list[Path]] = {}
        for path in sorted((self._scratch_directory / "work").rglob("*")):
            self._submitted_paths.setdefault(path.name.casefold(), []).append(path)
        drive_directory = self._home_directory / "drive"
        (drive_directory / "MyDrive").mkdir(parents=True)
        self._mounts = {
            Path("/"): self._home_directory,
            **dict.fromkeys(map(Path, ("/content", "/kaggle/working")), self._working_directory),
            **dict.fromkeys(
                map(Path, ("/content/drive", "/content/gdrive", "/gdrive")), drive_directory
            ),
        }
        self._has_entered_foreign_directory = False

    def resolve_for_reading(self, path: str) -> str:
        """Return the existing file or directory that `path` denotes, or else `path`."""
        local_path, is_foreign = self._translate_path(path)
        if local_path is None:
            return path
        match = self._find_existing(local_path)
        if match is None and is_foreign:
            match = max(
                self._submitted_paths.get(local_path.name.casefold(), []),
                key=lambda other: (_count_common_suffix(other, local_path), -len(other.parts)),
                default=None,
            )
        return str(match or path)

    def resolve_for_writing(self, path: str) -> str:
        """Return the path to create for `path`. A foreign parent directory is created."""
        local_path, is_foreign = self._translate_path(path)
        if local_path is None:
            return path
        # The name keeps its case: on Linux, Q.npy and q.npy are two files.
        parent = self._find_existing(local_path.parent) or local_path.parent
        if is_foreign:
            parent.mkdir(parents=True, exist_ok=True)
        return str(parent / local_path.name)

    def resolve_for_listing(self, path: str) -> str:
        """Resolve a directory. An unknown foreign one is taken to be the notebook's directory."""
        resolved_path = self.resolve_for_reading(path)
        is_unknown = not Path(resolved_path).exists() and self._translate_path(path)[1]
        return str(self._working_directory) if is_unknown else resolved_path

    def resolve_for_entering(self, path: str) -> str:
        """Resolve the argument of `chdir`, and mount the result at a foreign `path`."""
        directory = Path(self.resolve_for_listing(path))
        if foreign_path := self._parse_foreign_path(path.replace("\\", "/")):
            self._has_entered_foreign_directory = True
            if directory.is_relative_to(self._home_directory) and not any(directory.iterdir()):
                directory = self._working_directory
            self._mounts[foreign_path] = directory
        elif self._has_entered_foreign_directory and not directory.exists():
            # The notebook descends to its project directory in several steps.
            directory = self._working_directory
        return str(directory)

    def _translate_path(self, path: str) -> tuple[Path | None, bool]:
        """Return the path in the scratch directory (None for no change), and if it is foreign."""
        if not path or path.startswith(self._library_prefixes):
            return None, False
        posix_path = path.replace("\\", "/")
        if foreign_path := self._parse_foreign_path(posix_path):
            mount = next(p for p in (foreign_path, *foreign_path.parents) if p in self._mounts)
            return self._mounts[mount] / foreign_path.relative_to(mount), True
        if os.path.lexists(path):
            return None, False
        local_path = Path(os.path.normpath(Path(posix_path).absolute()))
        if not local_path.is_relative_to(self._scratch_directory):
            return None, False
        # Libraries look for their settings in hidden directories.
        is_hidden = str(local_path).startswith(f"{self._home_directory}/.")
        return local_path, local_path.is_relative_to(self._home_directory) and not is_hidden

    def _parse_foreign_path(self, path: str) -> Path | None:
        if drive := _DRIVE_LETTER_PATTERN.search(path):
            return Path(f"/{drive[1].upper()}", os.path.normpath(f"/{drive[2]}").lstrip("/"))
        if (relative := _RELATIVE_HOSTED_PATTERN.match(path)) and not os.path.lexists(relative[0]):
            path = f"/kaggle/working/{path}" if relative["kaggle"] else f"/content/{path}"
        path = os.path.normpath(path)
        root = _SHARED_ROOT_PATTERN.match(path)
        if _HOSTED_PATTERN.match(path) or (root and not os.path.lexists(root[0])):
            return Path(path.replace("/My Drive", "/MyDrive"))
        return None

    def _find_existing(self, path: Path) -> Path | None:
        if path.exists() or not path.is_relative_to(self._scratch_directory):
            return path
        parts = path.relative_to(self._scratch_directory).parts
        return next(_match_ignoring_case(self._scratch_directory, parts), None)
