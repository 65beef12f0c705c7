"""Read zip, 7z and tar archives, with limits on size, file count and nesting depth."""

import gzip
import io
import tarfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from grader.submissions.file_entries import (
    MAX_FILE_BYTES,
    FileEntry,
    UnreadableFileError,
    is_ignored_name,
)

MAX_UNPACKED_BYTES = 1000 * 2**20
MAX_ARCHIVE_FILES = 10_000
MAX_NESTING_DEPTH = 3
_TOO_LARGE = f"unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20:,} MB"
ARCHIVE_SUFFIXES = (".zip", ".7z", ".rar", ".tar", ".gz", ".tgz")

# A member's name, its uncompressed size, and a function that returns its content.
type _Member = tuple[str, int, Callable[[], bytes]]


def list_archive(entry: FileEntry, source: Path | None = None) -> list[FileEntry]:
    """List the members of an archive, with paths relative to its root.

    Args:
        entry: The archive.
        source: Its path on disk, if any. MAX_FILE_BYTES then does not apply to the archive.

    Raises:
        UnreadableFileError: The format is unsupported, or the archive is damaged or encrypted.
    """
    # A duplicate of work.tar.gz is renamed to work.tar-1.gz or work.tar (1).gz.
    is_tar = entry.suffix == ".tgz" or (entry.suffix == ".gz" and ".tar" in entry.path.stem.lower())
    readers = {".zip": _list_zip_members, ".7z": _list_7z_members, ".tar": _list_tar_members}
    list_members = readers.get(".tar" if is_tar else entry.suffix)
    if list_members is None:
        raise UnreadableFileError(
            "is a kind of archive that cannot be opened; unpack it, or use a .zip"
        )
    try:
        members = list(list_members(source or io.BytesIO(entry.read())))
    except UnreadableFileError:
        raise
    except Exception:
        # Each format and compression method raises its own exception types.
        raise UnreadableFileError(
            f"is damaged, has a password, or is not a {entry.suffix[1:]} archive; "
            "pack the files again as a plain .zip"
        ) from None
    entries = []
    for name, size, read in members:
        parts = [part for part in name.replace("\\", "/").split("/") if part.strip(".")]
        if parts and not any(map(is_ignored_name, parts)):
            entries.append(FileEntry(PurePosixPath(*parts), size, partial(_open_member, read)))
    return sorted(entries, key=lambda member: member.path)


def _open_member(read: Callable[[], bytes]) -> BinaryIO:
    try:
        return io.BytesIO(read())
    except Exception:
        raise UnreadableFileError(
            "cannot be unpacked: its archive is damaged or has a password; "
            "pack it again as a plain .zip"
        ) from None


def _list_zip_members(content: Path | io.BytesIO) -> Iterator[_Member]:
    try:
        # macOS encodes names as UTF-8 without setting the UTF-8 flag.
        archive = zipfile.ZipFile(content, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        archive = zipfile.ZipFile(content)

    def read_member(info: zipfile.ZipInfo) -> bytes:
        with archive.open(info) as file:
            return file.read(info.file_size)

    for info in archive.infolist():
        if not info.is_dir():
            yield info.filename, info.file_size, partial(read_member, info)


def _list_7z_members(content: Path | io.BytesIO) -> Iterator[_Member]:
    import py7zr.io

    archive = py7zr.SevenZipFile(content)
    sizes = {info.filename: info.uncompressed for info in archive.list() if info.is_file}
    if sum(sizes.values()) > MAX_UNPACKED_BYTES:
        raise UnreadableFileError(_TOO_LARGE)

    @cache
    def extract_all() -> py7zr.io.BytesIOFactory:
        # In a solid archive, extracting one member decompresses all the preceding ones.
        targets = [name for name, size in sizes.items() if size <= MAX_FILE_BYTES]
        factory = py7zr.io.BytesIOFactory(MAX_FILE_BYTES)
        archive.extract(targets=targets, factory=factory)
        return factory

    def read_member(name: str) -> bytes:
        file = extract_all().products[name]
        file.seek(0)
        return file.read()

    for name, size in sizes.items():
        yield name, size, partial(read_member, name)


def _list_tar_members(content: Path | io.BytesIO) -> Iterator[_Member]:
    with content.open("rb") if isinstance(content, Path) else content as file:
        # Some browsers decompress a download and keep its name.
        is_compressed = file.read(2) == b"\x1f\x8b"
        file.seek(0)
        # A gzip stream has no random access. The limit also bounds the headers' declared sizes.
        data = (gzip.GzipFile(fileobj=file) if is_compressed else file).read(MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise UnreadableFileError(_TOO_LARGE)

    def read_member(info: tarfile.TarInfo) -> bytes:
        # TarFile is not thread-safe, so each read has its own.
        with tarfile.TarFile(fileobj=io.BytesIO(data)) as archive:
            member = archive.extractfile(info)
            return member.read() if member else b""

    with tarfile.TarFile(fileobj=io.BytesIO(data), errors="backslashreplace") as archive:
        for info in filter(tarfile.TarInfo.isfile, archive):
            yield info.name, info.size, partial(read_member, info)


def _nest_member(archive: FileEntry, member: FileEntry) -> FileEntry:
    return replace(
        member,
        path=archive.path / member.path,
        upload=archive.upload,
        download_path=archive.download_path and archive.download_path / member.path,
    )


def expand_archives(
    entries: Iterable[FileEntry],
) -> tuple[list[FileEntry], dict[PurePosixPath, str]]:
    """Replace one student's archives by their members, recursively.

    Returns:
        The files, and an error message for each archive that could not be expanded.
    """
    files: list[FileEntry] = []
    errors: dict[PurePosixPath, str] = {}
    queue = [(entry, 0) for entry in entries]
    remaining_bytes, remaining_files = MAX_UNPACKED_BYTES, MAX_ARCHIVE_FILES
    for entry, depth in queue:
        if entry.suffix not in ARCHIVE_SUFFIXES:
            files.append(entry)
            continue
        try:
            if depth == MAX_NESTING_DEPTH:
                raise UnreadableFileError(f"is nested too deeply, inside {depth} archives")
            members = list_archive(entry)
            size = sum(member.size for member in members)
            if size > remaining_bytes or len(members) > remaining_files:
                raise UnreadableFileError(f"{_TOO_LARGE} or {MAX_ARCHIVE_FILES:,} files")
        except UnreadableFileError as error:
            errors[entry.path] = str(error)
            # It may be data that the notebook opens by itself.
            files.append(entry)
            continue
        remaining_bytes -= size
        remaining_files -= len(members)
        queue += [(_nest_member(entry, member), depth + 1) for member in members]
    return files, errors
