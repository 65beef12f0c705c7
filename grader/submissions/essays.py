"""Find the written work that staff mark manually."""

from pathlib import PurePosixPath

from grader.submissions.file_entries import FileEntry
from grader.submissions.notebook_formats import is_renamed_notebook

ESSAY_DOCUMENT_SUFFIXES = (".pdf", ".docx", ".doc", ".odt", ".rtf", ".pages")
ESSAY_SUFFIXES = (*ESSAY_DOCUMENT_SUFFIXES, ".md", ".txt")
_MAX_ESSAYS = 8


def _is_essay(entry: FileEntry) -> bool:
    is_document = entry.suffix in ESSAY_SUFFIXES and entry.path.name != "requirements.txt"
    return is_document and not is_renamed_notebook(entry)


def find_essays(entries: list[FileEntry], notebook: PurePosixPath | None) -> dict[str, FileEntry]:
    """Return essays by a safe file name: documents first, then the latest, then the nearest."""
    candidates = sorted(
        filter(_is_essay, entries),
        key=lambda e: (
            e.suffix not in ESSAY_DOCUMENT_SUFFIXES,
            -e.upload.rank,
            e.compute_distance(notebook or e.path),
        ),
    )
    essays: dict[str, FileEntry] = {}
    for number, entry in enumerate(candidates[:_MAX_ESSAYS], start=1):
        stem = entry.path.stem[:60]
        name = f"{stem}{entry.suffix}"
        essays[f"{stem} ({number}){entry.suffix}" if name in essays else name] = entry
    return essays
