"""Assign files to students, given one file, a directory, an archive or an LMS download."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from grader.models.errors import GraderError
from grader.models.notebook import find_imported_names, has_top_level_code
from grader.submissions.archives import ARCHIVE_SUFFIXES, list_archive
from grader.submissions.essays import ESSAY_SUFFIXES
from grader.submissions.file_entries import (
    FileEntry,
    UnreadableFileError,
    create_file_entry,
    decode_file_name,
    is_ignored_name,
    walk_directory,
)
from grader.submissions.lms_download import PULL_MANIFEST, load_pulled_submissions, parse_download
from grader.submissions.notebook_formats import NOTEBOOK_SUFFIXES, is_code_file, read_notebook
from grader.submissions.provided_modules import identify_provided_module
from grader.submissions.submitted_files import SubmittedFiles

# Never matched to a student by name: a notebook could be called gradebook.ipynb.
_GRADEBOOK_SUFFIXES = (".csv", ".tsv", ".xls", ".xlsx", ".ods", ".toml")


@dataclass(frozen=True)
class DiscoveredSubmissions:
    submissions: list[SubmittedFiles]
    # Files that belong to no student, for the instructor to see.
    skipped_files: list[str] = field(default_factory=list)


def discover_submissions(
    path: Path, provided: Collection[str], *, output_directory: Path | None = None
) -> DiscoveredSubmissions:
    """Group the files at `path` by student.

    Args:
        path: A notebook, a directory, an archive or an LMS download.
        provided: The names of the modules that the assignment provides.
        output_directory: The output directory, which is excluded if it is inside `path`.

    Returns:
        Each student's files, and the names of the files that belong to no student.

    Raises:
        GraderError: `path` does not exist, or is an unreadable archive.
    """
    if (path / PULL_MANIFEST).is_file():
        return DiscoveredSubmissions(load_pulled_submissions(path))
    if path.is_dir():
        return _discover_in_directory(path, provided, output_directory)
    if not path.is_file():
        raise GraderError(f"{path} does not exist.")
    entry = create_file_entry(path, path.parent)
    if uploaded := parse_download([entry])[0]:
        return DiscoveredSubmissions(uploaded)
    if entry.suffix in ARCHIVE_SUFFIXES:
        return _discover_in_archive(entry, path, provided)
    siblings = [
        create_file_entry(file, path.parent)
        for file in sorted(path.parent.iterdir())
        if file.is_file() and file != path and not is_ignored_name(file.name)
    ]
    student = _get_student_name(entry)
    files = SubmittedFiles(student, (entry,), _assign_ownership(siblings, student))
    return DiscoveredSubmissions([files])


def _assign_ownership(siblings: list[FileEntry], student: str) -> tuple[FileEntry, ...]:
    """Only a data file that is named after `student`, such as `student.weights.h5`, is theirs."""
    never_owned = (*_GRADEBOOK_SUFFIXES, *NOTEBOOK_SUFFIXES, *ARCHIVE_SUFFIXES, *ESSAY_SUFFIXES)
    return tuple(
        entry
        if entry.path.name.startswith(f"{student}.") and entry.suffix not in never_owned
        else replace(entry, owner_unknown=True)
        for entry in siblings
    )


def _discover_in_directory(
    path: Path, provided: Collection[str], output_directory: Path | None
) -> DiscoveredSubmissions:
    excluded = output_directory.resolve() if output_directory else None
    children = [child for child in sorted(path.iterdir()) if not is_ignored_name(child.name)]
    children = [child for child in children if child.resolve() != excluded]
    entries: list[FileEntry] = []
    empty_directories = []
    for directory in filter(Path.is_dir, children):
        if files := list(walk_directory(directory, path)):
            entries += files
        else:
            empty_directories.append(decode_file_name(directory.name))
    for file in filter(Path.is_file, children):
        entries += _expand_if_download(create_file_entry(file, path))
    return _discover_in_entries(entries, provided, empty_directories)


def _expand_if_download(entry: FileEntry) -> list[FileEntry]:
    """Return the members of a zip that is part of an LMS download, or else `entry` itself."""
    members = []
    if entry.suffix == ".zip" and not parse_download([entry])[0]:
        with suppress(UnreadableFileError):
            members = list_archive(entry, entry.disk_path)
    return members if len(parse_download(members)[0]) > 1 else [entry]


def _discover_in_archive(
    archive: FileEntry, path: Path, provided: Collection[str]
) -> DiscoveredSubmissions:
    try:
        entries = list_archive(archive, path)
    except UnreadableFileError as error:
        raise GraderError(f"{path} {error}.") from None
    if not parse_download(entries)[0]:
        entries = _strip_root_directory(entries)
    discovered = _discover_in_entries(entries, provided)
    gradable = [files for files in discovered.submissions if any(map(_is_gradable, files.entries))]
    # An archive with a single top-level notebook is one student's submission.
    if len(gradable) == 1 and all(len(entry.path.parts) == 1 for entry in gradable[0].entries):
        return DiscoveredSubmissions([SubmittedFiles(_get_student_name(archive), (archive,))])
    return discovered


def _strip_root_directory(entries: list[FileEntry]) -> list[FileEntry]:
    """Remove the first path component, if it is a directory that all entries share."""
    if len({entry.path.parts[0] for entry in entries}) == 1 and len(entries[0].path.parts) > 1:
        return [replace(entry, path=PurePosixPath(*entry.path.parts[1:])) for entry in entries]
    return entries


def _discover_in_entries(
    entries: list[FileEntry], provided: Collection[str], empty_directories: Collection[str] = ()
) -> DiscoveredSubmissions:
    uploaded, remaining = parse_download(entries)
    if not uploaded and (nested := parse_download(_strip_root_directory(entries)))[0]:
        uploaded, remaining = nested
    if uploaded and uploaded[0].sender and uploaded[0].sender.lms == "nbgrader":
        # The other files of an nbgrader course directory are the instructor's.
        return DiscoveredSubmissions(uploaded, sorted({entry.path.parts[0] for entry in remaining}))
    directories: dict[str, list[FileEntry]] = {name: [] for name in empty_directories}
    for entry in remaining:
        if len(entry.path.parts) > 1:
            directories.setdefault(entry.path.parts[0], []).append(entry)
    root_files = [entry for entry in remaining if len(entry.path.parts) == 1]
    grouped = _group_by_student(directories, root_files, provided)
    submissions = [*uploaded, *grouped.submissions]
    submissions.sort(key=lambda files: (files.student.casefold(), files.student))
    return DiscoveredSubmissions(submissions, grouped.skipped_files)


def _group_by_student(
    directories: dict[str, list[FileEntry]], root_files: list[FileEntry], provided: Collection[str]
) -> DiscoveredSubmissions:
    modules = _find_shared_modules(root_files, provided)
    submitted = [
        entry
        for entry in root_files
        if _is_gradable(entry) and entry.path not in modules and entry.path.name != "index.html"
    ]
    students = {*directories, *map(_get_student_name, submitted)}
    by_student = {student: list(directories.get(student, [])) for student in students}
    shared: list[FileEntry] = []
    for entry in root_files:
        student = _get_student_name(entry)
        if (
            student in by_student
            and entry.suffix not in _GRADEBOOK_SUFFIXES
            and entry.path not in modules
        ):
            by_student[student].append(entry)
        else:
            shared.append(entry)
    submissions = []
    owned: set[PurePosixPath] = set()
    for student, entries in by_student.items():
        siblings = () if student in directories else _assign_ownership(shared, student)
        submissions.append(SubmittedFiles(student, tuple(entries), siblings))
        owned.update(entry.path for entry in siblings if not entry.owner_unknown)
    unowned = [entry for entry in shared if entry.path not in owned]
    skipped = [entry for entry in unowned if not identify_provided_module(entry, provided)]
    return DiscoveredSubmissions(submissions, [str(entry.path) for entry in skipped])


def _find_shared_modules(
    root_files: list[FileEntry], provided: Collection[str]
) -> set[PurePosixPath]:
    """Return the top-level scripts that are imported modules, and not submissions."""
    scripts = [entry for entry in root_files if entry.suffix == ".py"]
    modules = {script.path for script in scripts if identify_provided_module(script, provided)}
    if len(modules) < len(scripts):
        imported: set[str] = set()
        importable = []
        for entry in root_files:
            with suppress(UnreadableFileError):
                code = read_notebook(entry).code if is_code_file(entry) else ""
                imported |= find_imported_names(code) - {entry.path.stem}
                # Importing a classmate's script must not remove it from the submissions.
                if entry.suffix == ".py" and not has_top_level_code(code):
                    importable.append(entry.path)
        modules |= {path for path in importable if path.stem in imported}
    return modules


def _is_gradable(entry: FileEntry) -> bool:
    return entry.suffix in ARCHIVE_SUFFIXES or is_code_file(entry)


def _get_student_name(entry: FileEntry) -> str:
    stem = entry.path.stem
    return stem.removesuffix(".ipynb").removesuffix(".tar").strip() or stem
