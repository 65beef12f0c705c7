"""Convert an HTML report to a valid file of another type."""

import base64
import io
import re
import zipfile
from collections.abc import Callable
from html import escape

import nbformat
from bs4 import BeautifulSoup
from nbformat import v4

_SVG = re.compile(r"<svg\b([^>]*)>(.*?)</svg>", re.DOTALL)
_BLOCK_TAGS = ("h1", "h2", "h3", "p", "li", "tr", "pre", "summary", "figcaption")


def _convert_to_text(report: str) -> str:
    soup = BeautifulSoup(report, "html.parser")
    for tag in soup.select("head, svg"):
        tag.decompose()
    for tag in soup.select("th, td"):
        tag.append("  ")
    for tag in soup.select(", ".join((*_BLOCK_TAGS, ".line", ".annotation"))):
        tag.insert(0, "\n")
    return re.sub(r"\n\s*\n", "\n\n", soup.get_text()).strip() + "\n"


def _convert_to_comments(report: str) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for line in _convert_to_text(report).splitlines())


def _convert_to_markdown(report: str) -> str:
    """Indent it as a code block, so that nothing in it is interpreted as markup."""
    return "".join(f"    {line}\n" for line in _convert_to_text(report).splitlines())


def _convert_to_notebook(report: str) -> str:
    """Store the report as a cell's output. Jupyter removes inline SVG there, but keeps images."""
    soup = BeautifulSoup(report, "html.parser")
    stylesheet = escape(soup.style.get_text() if soup.style else "", quote=False)

    def convert_figure(match: re.Match[str]) -> str:
        attributes, content = match.groups()
        label = re.search(r'aria-label="([^"]*)"', attributes)
        style = f"<style>{stylesheet} svg {{ background: var(--background); margin: 0; }}</style>"
        svg = f'<svg xmlns="http://www.w3.org/2000/svg"{attributes}>{style}{content}</svg>'
        source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
        return f'<img src="{source}" alt="{label[1] if label else ""}" width="400">'

    body = report.partition("<body>")[2].rpartition("</body>")[0]
    # The stylesheet would restyle Jupyter itself, so line breaks cannot come from it.
    body = body.replace('<span class="line"', '\n<span class="line"')
    body = body.replace('<span class="annotation"', '\n<span class="annotation"')
    data = {"text/html": _SVG.sub(convert_figure, body), "text/plain": _convert_to_text(report)}
    cell = v4.new_code_cell(
        "# Your feedback is this cell's output. Running the cell clears it.",
        id="report",
        outputs=[v4.new_output("display_data", data)],
    )
    text: str = nbformat.writes(v4.new_notebook(cells=[cell]))
    return text


def _convert_to_zip(report: str) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("report.html", report)
    return buffer.getvalue()


# By file suffix, from the most faithful to the least.
REPORT_CONVERTERS: dict[str, Callable[[str], str | bytes]] = {
    ".html": str,
    ".zip": _convert_to_zip,
    ".ipynb": _convert_to_notebook,
    ".txt": _convert_to_text,
    ".md": _convert_to_markdown,
    ".py": _convert_to_comments,
}
