"""A notebook's cells, independent of the file format."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from urllib.parse import unquote

from nbformat import NotebookNode, from_dict, v4

_IMPORT = re.compile(r"^\s*(?:from\s+([\w.]+)\s+import\s+(.*)|import\s+([\w., ]+))", re.MULTILINE)
_TOP_LEVEL = re.compile(r"^(if __name__|for |while |\w+\(|model\s*=|agent\s*=)", re.MULTILINE)
_STRING_OR_COMMENT_PATTERN = re.compile(
    r"""(?P<string>"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+')|#.*"""
)


@dataclass(frozen=True)
class Cell:
    source: str
    is_code: bool = True
    # The output from the student's machine. It earns no points.
    saved_output: str = ""
    # A Markdown cell's images: for each file name, the base64 data by MIME type.
    attachments: dict[str, dict[str, str]] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Notebook:
    cells: tuple[Cell, ...]
    # Whether the file was Python source.
    is_script: bool = field(default=False, compare=False)

    @cached_property
    def code_cells(self) -> list[Cell]:
        """The cells that run. Reports number them from 1, as Jupyter's "Run all" does."""
        return [cell for cell in self.cells if cell.is_code and cell.source.strip()]

    @cached_property
    def code(self) -> str:
        return "\n".join(cell.source for cell in self.code_cells)

    @cached_property
    def normalized_code(self) -> str:
        """The code without comments or spacing."""
        return "".join(strip_comments(self.code).split())

    @cached_property
    def saved_output(self) -> str:
        return "\n".join(cell.saved_output for cell in self.cells)

    def find_last_match(self, pattern: re.Pattern[str]) -> tuple[int | None, int | None]:
        """Return the cell and line number of the last match that is not in a comment."""
        location: tuple[int | None, int | None] = (None, None)
        for number, cell in enumerate(self.code_cells, start=1):
            code = _blank_comments(strip_leading_blank_lines(cell.source))
            for match in pattern.finditer(code):
                location = number, code.count("\n", 0, match.start()) + 1
        return location

    def to_nbformat(self) -> NotebookNode:
        """Convert the cells, without saved output, metadata, tags or the student's kernel name."""
        # Not with `v4.new_code_cell` and the like, which compile the format's schema to validate.
        cells = [
            from_dict(
                {"id": f"c{index}", "metadata": {}, "source": cell.source, **_get_type_fields(cell)}
            )
            for index, cell in enumerate(self.cells)
        ]
        for node, cell in zip(cells, self.cells, strict=True):
            # An image that only a removed solution referred to must not reach the starter.
            source = unquote(cell.source)
            if images := {k: v for k, v in cell.attachments.items() if f"attachment:{k}" in source}:
                node["attachments"] = images
        kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook: NotebookNode = from_dict(
            {
                "nbformat": v4.nbformat,
                "nbformat_minor": v4.nbformat_minor,
                "metadata": {"kernelspec": kernel},
                "cells": cells,
            }
        )
        return notebook


def _get_type_fields(cell: Cell) -> dict[str, object]:
    if cell.is_code:
        return {"cell_type": "code", "execution_count": None, "outputs": []}
    return {"cell_type": "markdown"}


def strip_leading_blank_lines(source: str) -> str:
    """IPython drops a cell's leading blank lines before it numbers the rest."""
    return re.sub(r"\A(?:[ \t]*\n)+", "", source)


def strip_comments(code: str) -> str:
    """Drop blank lines and comments. Unlike `tokenize`, this accepts invalid code."""
    lines = (line.rstrip() for line in _blank_comments(code).splitlines())
    return "\n".join(filter(None, lines))


def _blank_comments(code: str) -> str:
    return _STRING_OR_COMMENT_PATTERN.sub(lambda match: match["string"] or "", code)


def has_top_level_code(code: str) -> bool:
    """Whether a script does something when run, rather than only defining things."""
    return bool(_TOP_LEVEL.search(code))


def find_imported_names(code: str) -> set[str]:
    """Return every word in an import statement or after `%run`, any of which may name a module."""
    statements = [" ".join(parts) for parts in _IMPORT.findall(code)]
    statements += re.findall(r"^\s*%run\s+(.*)", code, re.MULTILINE)
    without_aliases = re.sub(r"\bas\s+\w+", "", " ".join(statements))
    return set(re.findall(r"\w+", without_aliases))
