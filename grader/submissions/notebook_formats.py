"""Read notebooks under any suffix, Jupyter's .html exports and .py files."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import lxml.html
import nbformat
from lxml.html import HtmlElement

from grader.models.notebook import Cell, Notebook
from grader.models.text import truncate_middle
from grader.submissions.file_entries import (
    MAX_FILE_BYTES,
    FileEntry,
    UnreadableFileError,
    decode_text,
)
from grader.submissions.script_cells import split_script

MAX_CELLS = 2000
MAX_CODE_CHARACTERS = 2_000_000
_MAX_OUTPUT_CHARACTERS = 20_000
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
# The encoding declaration of PEP 263.
_CODING = re.compile(rb"\A((?:.*\n)??[ \t]*#.*?coding[:=][ \t]*)([-\w.]+)")
# The suffixes that a browser, an editor or an LMS gives to a notebook's JSON.
_RENAMED_SUFFIXES = (".json", ".txt", ".py", "")
_HEADER_BYTES = 2**16
_NOTEBOOK_HEADER = re.compile(
    r'\s*\{.*?("nbformat"\s*:|"cell_type"\s*:\s*"(code|markdown|raw)"|'
    r'"cells"\s*:\s*\[\s*\{\s*"attachments")',
    re.DOTALL,
)


def _build_class_predicate(*names: str) -> str:
    return " or ".join(f"contains(concat(' ', @class, ' '), ' {name} ')" for name in names)


# JupyterLab's class names, then the classic notebook's.
_CODE_CELL = _build_class_predicate("jp-CodeCell", "code_cell")
_MARKDOWN_CELL = _build_class_predicate("jp-RenderedMarkdown", "text_cell_render")
_ANY_CELL = f"{_CODE_CELL} or {_MARKDOWN_CELL}"
_INPUT = _build_class_predicate("jp-InputArea-editor", "input_area")
_OUTPUT = _build_class_predicate("jp-OutputArea-output", "output_subarea")


def _join_stream_text(part: dict[str, Any]) -> dict[str, Any]:
    """nbformat would copy a log of a hundred thousand lines one by one."""
    if part.get("output_type") == "stream" and isinstance(part.get("text"), list):
        part["text"] = "".join(part["text"])
    return part


def _parse_ipynb(data: bytes) -> Iterator[Cell]:
    raw = json.loads(decode_text(data), object_hook=_join_stream_text)
    # Editors other than Jupyter leave these out, and nothing here needs them.
    for part in (raw, *raw.get("cells", [])):
        part["metadata"] = {}
    major, minor = nbformat.reader.get_version(raw)
    node = nbformat.versions[major].to_notebook_json(raw, minor=minor)
    for cell in nbformat.convert(node, 4).cells:
        saved_output = "\n".join(map(_get_output_text, cell.get("outputs") or []))
        images = _extract_images(cell) if cell.cell_type == "markdown" else {}
        yield Cell(cell.get("source", ""), cell.cell_type == "code", saved_output, images)


def _extract_images(cell: Any) -> dict[str, dict[str, str]]:
    """Return the attached raster images. A malformed attachment must not reject the notebook."""
    images = {}
    with suppress(AttributeError, UnicodeError):
        for name, bundle in cell.attachments.items():
            for mime_type in _IMAGE_TYPES:
                if (data := bundle.get(mime_type)) and data.isascii() and name.encode():
                    images[name] = {mime_type: "".join(data.split())}
    return images


def _get_output_text(output: Any) -> str:
    if "ename" in output:
        return f"Traceback (most recent call last)\n{output.ename}: {output.get('evalue')}"
    return str(output.get("text") or output.get("data", {}).get("text/plain", ""))


def _parse_html(data: bytes) -> Iterator[Cell]:
    page = lxml.html.fromstring(data, parser=lxml.html.HTMLParser(encoding="utf-8", huge_tree=True))

    def extract_text(cell: HtmlElement, predicate: str) -> str:
        return "\n".join(pre.text_content() for pre in cell.xpath(f".//div[{predicate}]//pre"))

    cells = page.xpath(f"//div[{_ANY_CELL}][not(ancestor::div[{_ANY_CELL}])]")
    if not cells:
        raise UnreadableFileError("is a web page, but not a notebook that Jupyter exported")
    for cell in cells:
        if cell.xpath(f"self::div[{_CODE_CELL}]"):
            source = extract_text(cell, _INPUT).removesuffix("\n")
            yield Cell(source, is_code=True, saved_output=extract_text(cell, _OUTPUT))
        else:
            yield Cell(cell.text_content().replace("¶", "\n").strip(), is_code=False)


def _decode_script(data: bytes) -> str:
    declared_encodings = [name.decode() for _, name in _CODING.findall(data[:_HEADER_BYTES])]
    return re.sub(r"\r\n?", "\n", decode_text(data, *declared_encodings))


def _parse_script(data: bytes) -> Iterator[Cell]:
    source = _decode_script(data)
    if "\0" in source:
        raise ValueError("it is not text")
    return split_script(source)


_READERS: dict[str, tuple[str, Callable[[bytes], Iterator[Cell]]]] = {
    ".ipynb": ("a notebook", _parse_ipynb),
    ".html": ("a notebook exported as HTML", _parse_html),
    ".htm": ("a notebook exported as HTML", _parse_html),
    ".py": ("a Python script", _parse_script),
}
NOTEBOOK_SUFFIXES = tuple(_READERS)


def is_renamed_notebook(entry: FileEntry) -> bool:
    """Return whether `entry` contains a notebook's JSON under a suffix other than .ipynb."""
    if entry.suffix in _RENAMED_SUFFIXES and entry.size <= MAX_FILE_BYTES:
        with suppress(UnreadableFileError, OSError), entry.open() as file:
            # The file may be binary, and only its ASCII characters matter.
            header = file.read(_HEADER_BYTES).decode("ascii", errors="ignore")
            return bool(_NOTEBOOK_HEADER.match(header.replace("\0", "")))
    return False


def is_code_file(entry: FileEntry) -> bool:
    """Return whether `entry` is a notebook or a script, in any supported format."""
    return entry.suffix in NOTEBOOK_SUFFIXES or is_renamed_notebook(entry)


def read_code(entry: FileEntry) -> str:
    """Return the code of `entry`, or "" if it is not a readable notebook or script."""
    with suppress(UnreadableFileError):
        if is_code_file(entry):
            return read_notebook(entry).code
    return ""


def read_as_module(entry: FileEntry) -> bytes:
    """Return a script in UTF-8, or an .ipynb file in format 4 without its saved output."""
    if entry.suffix == ".py":
        return _CODING.sub(rb"\1utf-8", _decode_script(entry.read()).encode(errors="replace"))
    return json.dumps(read_notebook(entry).to_nbformat()).encode()


def read_notebook(entry: FileEntry) -> Notebook:
    """Parse `entry`, which must satisfy `is_code_file`.

    Raises:
        UnreadableFileError: The file is empty or damaged, or exceeds a size limit.
    """
    format_name, reader = _READERS[".ipynb" if is_renamed_notebook(entry) else entry.suffix]
    data = entry.read()
    if not data or data.isspace():
        raise UnreadableFileError("is empty")
    try:
        cells = tuple(map(_normalize_cell, reader(data)))
    except UnreadableFileError:
        raise
    except Exception as error:
        # The parsers raise nearly any type on a damaged file.
        reason = str(error) if isinstance(error, ValueError) else "its structure is invalid"
        detail = truncate_middle(reason, 160)
        raise UnreadableFileError(f"is damaged, or is not {format_name} ({detail})") from None
    if len(cells) > MAX_CELLS:
        raise UnreadableFileError(f"has {len(cells):,} cells, and the limit is {MAX_CELLS:,}")
    notebook = Notebook(cells, is_script=reader is _parse_script)
    if len(notebook.code) > MAX_CODE_CHARACTERS:
        raise UnreadableFileError(f"has more than {MAX_CODE_CHARACTERS:,} characters of code")
    return notebook


def _normalize_cell(cell: Cell) -> Cell:
    # JSON can contain a lone surrogate, which UTF-8 cannot encode.
    source = cell.source.encode(errors="replace").decode().replace("\r\n", "\n")
    saved_output = truncate_middle(cell.saved_output, _MAX_OUTPUT_CHARACTERS)
    return replace(cell, source=source, saved_output=saved_output)
