"""Convert essays and Markdown cells to sanitized HTML."""

import re
import zipfile
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import mammoth
import nh3
from markdown_it import MarkdownIt
from nbformat import NotebookNode

from grader.submissions.file_entries import decode_text

RENDERABLE_SUFFIXES = (".docx", ".md", ".txt")
_MAX_DOCX_BYTES = 50 * 2**20
_MAX_CHARACTERS = 500_000
_MAX_IMAGE_CHARACTERS = 50 * 2**20
_ATTACHMENT_SCHEME = re.compile(r"""((?:\]\(<?|\]: *|src=["']?)attachment:)""")


def render_markdown_cells(executed: NotebookNode | None) -> str:
    cells = [c for c in executed.cells if c.cell_type == "markdown"] if executed else []
    # Jupyter names every pasted image image.png, so each URL gets the index of its cell.
    sources = [_ATTACHMENT_SCHEME.sub(rf"\g<1>{i}/", c.source) for i, c in enumerate(cells)]
    images = {
        f"attachment:{index}/{name}": f"data:{mime_type};base64,{data}"
        for index, cell in enumerate(cells)
        for name, bundle in cell.get("attachments", {}).items()
        for mime_type, data in bundle.items()
    }
    text = "\n\n---\n\n".join(sources) or "The notebook has no text cells."
    return _render_markdown(text, images)


def render_essay(path: Path) -> str:
    return _render_cached(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=16)
def _render_cached(path: Path, _modified_ns: int) -> str:
    if path.suffix != ".docx":
        return _render_markdown(decode_text(path.read_bytes()))
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_DOCX_BYTES:
                return "<p>This document is too large to show. Download it.</p>"
        return _sanitize_html(mammoth.convert_to_html(path, include_embedded_style_map=False).value)
    except Exception:
        # The converter raises nearly any type on a damaged file.
        return "<p>This document is damaged, or has a password. Try downloading it.</p>"


def _render_markdown(text: str, images: dict[str, str] | None = None) -> str:
    html = _sanitize_html(MarkdownIt().enable("table").render(text[:_MAX_CHARACTERS]), images)
    return f"{html}<p>The rest is too long to show.</p>" if len(text) > _MAX_CHARACTERS else html


def _sanitize_html(html: str, images: dict[str, str] | None = None) -> str:
    """Remove scripts, link targets, and every image that is not embedded as a data URL.

    `images` maps each `attachment:` URL to the data URL that replaces it.
    """
    remaining_characters = _MAX_IMAGE_CHARACTERS

    def resolve_attachment(_tag: str, attribute: str, value: str) -> str | None:
        nonlocal remaining_characters
        if attribute != "src" or not value.startswith("attachment:"):
            return value
        data_url = (images or {}).get(unquote(value), "")
        # One image can be referenced thousands of times.
        remaining_characters -= len(data_url)
        return data_url if data_url and remaining_characters >= 0 else None

    return nh3.clean(
        html,
        attributes={"img": {"src", "alt"}},
        attribute_filter=resolve_attachment,
        url_schemes={"data", "attachment"},
        url_relative="deny",
    )
