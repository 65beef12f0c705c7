"""Select the notebook to grade from one student's files, and collect its dependencies."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import PurePosixPath

from grader.models.notebook import Notebook, has_top_level_code, strip_comments
from grader.submissions.archives import ARCHIVE_SUFFIXES, expand_archives
from grader.submissions.dependencies import filter_dependencies, resolve_dependencies
from grader.submissions.entry_points import Project, has_library_name, rank_script_name
from grader.submissions.essays import ESSAY_DOCUMENT_SUFFIXES
from grader.submissions.file_entries import FileEntry, UnreadableFileError
from grader.submissions.notebook_formats import (
    is_code_file,
    read_as_module,
    read_code,
    read_notebook,
)
from grader.submissions.provided_modules import identify_provided_module
from grader.submissions.submission import NotGradableError, Relevance, Submission
from grader.submissions.submitted_files import SubmittedFiles

MAX_SUPPORT_BYTES = 200 * 2**20
MAX_SUPPORT_FILES = 2000
_EXCLUDED_SUFFIXES = (*ESSAY_DOCUMENT_SUFFIXES, ".pptx", ".pyc", ".mp4")


def select_submission(
    submitted_files: SubmittedFiles,
    *,
    provided: Collection[str],
    auxiliary_files: Collection[str],
    classify_relevance: Callable[[str], Relevance],
    has_success_claim: Callable[[str], bool],
    selected_path: PurePosixPath | None = None,
) -> Submission:
    """Select the notebook that is most likely the student's solution.

    Args:
        submitted_files: All of one student's files.
        provided: The names of the modules that the assignment provides.
        auxiliary_files: File names that accompany a notebook, and are never graded themselves.
        classify_relevance: Classifies source code by its relevance to the assignment.
        has_success_claim: Returns whether a notebook's saved output reports successful training.
        selected_path: The notebook to select, whatever its rank.

    Returns:
        The notebook, with its modules and data files, and the reason for skipping each other file.

    Raises:
        NotGradableError: No notebook or script is readable.
    """
    own_files, errors = expand_archives(submitted_files.entries)
    by_path = {entry.path: entry for entry in own_files}
    ranks = {path: entry.upload.rank for path, entry in by_path.items()}
    siblings = [entry for entry in submitted_files.sibling_files if not entry.owner_unknown]
    provided_copies = {
        entry.path: (name, entry)
        for entry in (*own_files, *siblings)
        if (name := identify_provided_module(entry, provided))
    }
    notebooks: dict[PurePosixPath, Notebook] = {}
    for entry in own_files:
        is_auxiliary = entry.path in provided_copies or entry.path.name in auxiliary_files
        if not is_auxiliary and is_code_file(entry):
            try:
                notebooks[entry.path] = read_notebook(entry)
            except UnreadableFileError as error:
                if entry.path.name != "__init__.py":
                    errors[entry.path] = str(error)
    if not notebooks:
        raise NotGradableError(_describe_missing_notebook(own_files, errors))

    available = (*own_files, *siblings, *submitted_files.packages)
    importable = [entry for entry in available if entry.path not in provided_copies]
    modules = {p: resolve_dependencies(p, nb.code, importable) for p, nb in notebooks.items()}
    project = Project(notebooks, modules)
    candidates = project.list_entry_points()
    codes = {
        path: "\n".join([notebooks[path].code, *modules[path].values()]) for path in candidates
    }
    relevances = {path: classify_relevance(strip_comments(code)) for path, code in codes.items()}
    non_training = _find_non_training_files(project, relevances, ranks)

    def rank_candidate(path: PurePosixPath) -> tuple[object, ...]:
        notebook = notebooks[path]
        is_training_script = notebook.is_script and project.has_training_code(path)
        return (
            relevances[path],
            path not in non_training,
            not notebook.is_script or (is_training_script and rank_script_name(path) >= 0),
            not notebook.is_script or is_training_script or has_top_level_code(notebook.code),
            ranks[path],
            not notebook.is_script,
            rank_script_name(path),
            has_success_claim(notebook.saved_output),
            "Traceback (most recent call last)" not in notebook.saved_output,
            len(notebook.normalized_code),
            path.suffix.lower() == ".ipynb",
        )

    by_depth = sorted(candidates, key=lambda path: len(path.parts))
    selected = selected_path or max(by_depth, key=rank_candidate)
    test_files = [
        path
        for path in candidates
        if path != selected
        and relevances[selected] is Relevance.SOLUTION
        and ranks[path] >= ranks[selected]
        and project.is_test_file(path, selected)
    ]
    test_file = max(test_files, key=rank_candidate, default=None)
    notebook, own_modules, code = notebooks[selected], modules[selected], codes[selected]
    if test_file:
        notebook = Notebook(notebook.cells + notebooks[test_file].cells)
        own_modules = own_modules | modules[test_file]
        own_modules.pop(selected, None)
        code += f"\n{codes[test_file]}"
    others = {path: relevance for path, relevance in relevances.items() if path != test_file}
    alternatives, skipped = _classify_other_candidates(
        selected, project, others, ranks, non_training
    )
    required = [
        entry
        for entry in _restore_data_archives(own_files, submitted_files, code, selected)
        if entry.suffix not in (".ipynb", ".html")
        or entry.path.name in code
        or entry.path in own_modules
    ]
    required += [e for e in siblings if e.path in own_modules or e.path.name in code]
    required += [entry for entry in siblings if entry.path.name in auxiliary_files]
    required += submitted_files.packages
    required = [entry for entry in required if entry.path not in provided_copies]
    # The working directory precedes the libraries on `sys.path`.
    imported = modules[selected] | modules[test_file or selected]
    required = [
        entry
        for entry in required
        if entry.path in imported
        or entry.path.parent != selected.parent
        or not has_library_name(entry.path)
    ]
    files, omitted = _read_support_files(required, selected, imported)
    selected_code = notebooks[selected].normalized_code
    same_code = [path for path in candidates if notebooks[path].normalized_code == selected_code]
    # The submission's time is that of its latest part, which may be an imported module.
    first_upload = min(same_code, key=ranks.__getitem__)
    graded_paths = [
        first_upload,
        *(path for path in ranks if path in own_modules or path == test_file),
    ]
    # An unreadable file may be the solution if none was found, or if it was uploaded later.
    has_solution = relevances[selected] is Relevance.SOLUTION
    unreadable = [
        path for path in errors if not has_solution or ranks.get(path, 0) > ranks[selected]
    ]
    return Submission(
        selected,
        notebook,
        submitted_files.student,
        own_modules,
        files,
        {path: (name, read_code(entry)) for path, (name, entry) in provided_copies.items()},
        alternatives,
        skipped | omitted | errors,
        relevance=relevances[selected],
        unreadable_files=unreadable,
        upload=by_path[max(graded_paths, key=ranks.__getitem__)].upload,
        download_path=by_path[selected].download_path,
        disk_path=by_path[selected].disk_path,
        withheld_files=_find_withheld_files(submitted_files, code, provided, auxiliary_files),
        test_file=test_file,
        first_test_cell=len(notebooks[selected].code_cells) + 1 if test_file else None,
        other_programs={path: notebooks[path].code for path in others if path != selected},
    )


def _find_non_training_files(
    project: Project, relevances: dict[PurePosixPath, Relevance], ranks: dict[PurePosixPath, int]
) -> set[PurePosixPath]:
    """Return the solutions that do not train although another does, unless they replace it."""
    solutions = [path for path, relevance in relevances.items() if relevance is Relevance.SOLUTION]
    trainers = list(filter(project.has_training_code, solutions)) if len(solutions) > 1 else []
    return {
        path
        for path in solutions
        if trainers
        and not project.may_train(path)
        and any(ranks[path] <= ranks[t] or project.is_test_file(path, t) for t in trainers)
    }


def _find_withheld_files(
    submitted_files: SubmittedFiles,
    code: str,
    provided: Collection[str],
    auxiliary_files: Collection[str],
) -> list[PurePosixPath]:
    code = strip_comments(code)
    modules = {e.path for e in filter_dependencies(code, list(submitted_files.sibling_files))}
    return [
        entry.path
        for entry in submitted_files.sibling_files
        if entry.owner_unknown
        and entry.path.stem not in provided
        and (entry.path.name in code or entry.path in modules or entry.path.name in auxiliary_files)
    ]


def _describe_missing_notebook(entries: list[FileEntry], errors: dict[PurePosixPath, str]) -> str:
    if errors:
        return " ".join(f"{path.name} {error}." for path, error in list(errors.items())[:10])
    names = ", ".join(entry.path.name for entry in entries[:10]) or "nothing"
    return f"No notebook (.ipynb or .html) or script (.py) was submitted. Found: {names}."


def _restore_data_archives(
    entries: list[FileEntry], submitted_files: SubmittedFiles, code: str, selected: PurePosixPath
) -> list[FileEntry]:
    """Replace the members of each archive that `code` opens by name with the archive itself."""
    code = strip_comments(code)
    archives = {
        entry.path: entry
        for entry in submitted_files.entries
        if entry.suffix in ARCHIVE_SUFFIXES
        and entry.path.name in code
        and entry.path not in selected.parents
    }
    others = [e for e in entries if archives.keys().isdisjoint((e.path, *e.path.parents))]
    return [*others, *archives.values()]


def _classify_other_candidates(
    selected: PurePosixPath,
    project: Project,
    relevances: dict[PurePosixPath, Relevance],
    ranks: dict[PurePosixPath, int],
    non_training: set[PurePosixPath],
) -> tuple[list[PurePosixPath], dict[PurePosixPath, str]]:
    alternatives, skipped, notebooks = [], {}, project.notebooks
    selected_code = notebooks[selected].normalized_code
    for path, relevance in relevances.items():
        is_script = notebooks[path].is_script
        if path == selected or (is_script and relevance is not Relevance.SOLUTION):
            continue
        if notebooks[path].normalized_code == selected_code:
            skipped[path] = "has the same code"
        elif relevance is Relevance.BLANK:
            skipped[path] = "contains no solution"
        elif relevance < relevances[selected]:
            skipped[path] = "is unrelated to the assignment"
        elif ranks[path] < ranks[selected]:
            skipped[path] = "was replaced by a later upload"
        elif path in non_training:
            skipped[path] = "does not train an agent"
        elif rank_script_name(path) < 0 < rank_script_name(selected):
            skipped[path] = "is a test, plotting or demonstration script"
        elif is_script and not notebooks[selected].is_script and not project.may_train(path):
            skipped[path] = "is a script, and a notebook was submitted"
        else:
            alternatives.append(path)
    return alternatives, skipped


def _read_support_files(
    entries: list[FileEntry], notebook: PurePosixPath, modules: Collection[PurePosixPath]
) -> tuple[dict[PurePosixPath, bytes], dict[PurePosixPath, str]]:
    """Read the files that go into the sandbox: modules first, then the nearest."""
    files: dict[PurePosixPath, bytes] = {}
    omitted = {}
    remaining_bytes = MAX_SUPPORT_BYTES
    directories = set(notebook.parents).union(*(entry.path.parents for entry in entries))

    def is_module(entry: FileEntry) -> bool:
        return entry.suffix == ".py" or entry.path in modules

    for entry in sorted(entries, key=lambda e: (not is_module(e), e.compute_distance(notebook))):
        # An archive can contain a name over NAME_MAX, or a file and a directory with one path.
        is_too_long = any(len(part.encode()) > 255 for part in entry.path.parts)
        if entry.suffix in _EXCLUDED_SUFFIXES or entry.path in directories or is_too_long:
            continue
        if entry.size <= remaining_bytes and len(files) < MAX_SUPPORT_FILES:
            with suppress(UnreadableFileError):
                files[entry.path] = read_as_module(entry) if is_module(entry) else entry.read()
                remaining_bytes -= len(files[entry.path])
        if entry.path not in files:
            omitted[entry.path] = "was not copied into the sandbox: it is too large or damaged"
    return files, omitted
