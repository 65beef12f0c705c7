"""Find the student's scripts and notebooks that a file imports or runs."""

import re
from pathlib import PurePosixPath

from grader.models.notebook import find_imported_names, strip_comments
from grader.submissions.entry_points import imports_library_of_same_name
from grader.submissions.file_entries import FileEntry
from grader.submissions.notebook_formats import read_code

_RUN_ARGUMENTS = re.compile(r"(?:^[ \t]*%run\s|magic\(\s*u?[\"']run\b)(.*)", re.MULTILINE)
_NOTEBOOK_IMPORTER = re.compile(
    r"^[ \t]*(?:import|from)\s[\w., ]*?\b(?<!\.)(?:import_ipynb|nbimporter|ipynb)\b", re.MULTILINE
)


def resolve_dependencies(
    path: PurePosixPath, code: str, entries: list[FileEntry]
) -> dict[PurePosixPath, str]:
    """Return the code of each of `entries` that `code`, the file at `path`, needs transitively."""
    sources: dict[PurePosixPath, str] = {}
    by_name = {
        (entry.path.stem, entry.suffix): entry
        for entry in sorted(entries, key=lambda entry: -entry.compute_distance(path))
        if entry.path != path and entry.suffix in (".py", ".ipynb")
    }
    queue = [code]
    for importer in queue:
        for entry in filter_dependencies(importer, [by_name[key] for key in sorted(by_name)]):
            del by_name[entry.path.stem, entry.suffix]
            source = read_code(entry)
            is_sibling = entry.path.parent == path.parent
            if not (is_sibling and imports_library_of_same_name(entry.path, source)):
                sources[entry.path] = source
                queue.append(source)
    return sources


def filter_dependencies(code: str, entries: list[FileEntry]) -> list[FileEntry]:
    """Return those of `entries` that `code` itself imports or runs."""
    code = strip_comments(code)
    run_arguments = "\n".join(_RUN_ARGUMENTS.findall(code)).replace("\\ ", " ")
    # `%run parts.ipynb` does not refer to parts.py.
    names = find_imported_names(re.sub(r"(?im)^[ \t]*%run\s.*\.ipynb.*", "", code))
    imports_notebooks = bool(_NOTEBOOK_IMPORTER.search(code))

    def is_dependency(entry: FileEntry) -> bool:
        if entry.suffix not in (".py", ".ipynb"):
            return False
        file_name = rf"(?i)(?<![\w.-]){re.escape(entry.path.name)}\b"
        if run_arguments and re.search(file_name, run_arguments):
            return True
        if entry.suffix == ".py":
            return entry.path.stem in names
        # import_ipynb lets an underscore stand for a space.
        return imports_notebooks and entry.path.stem.replace(" ", "_") in names

    return list(filter(is_dependency, entries))
