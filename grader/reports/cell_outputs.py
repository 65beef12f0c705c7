"""Sanitize cell outputs for embedding in a report."""

import re
from dataclasses import dataclass
from typing import Literal

import nh3
from nbformat import NotebookNode

from grader.models.text import truncate_middle

_MAX_TEXT_CHARACTERS = 4000
_MAX_HTML_CHARACTERS = 50_000
_ESCAPE_CODES = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b\x0c\x0e-\x1f]")
_BASE64 = re.compile(r"[A-Za-z0-9+/=\s]+")
# Text and tables only: no link, image, style or class that could pass for part of the report.
_ALLOWED_TAGS = {*"table thead tbody tr th td p br b i em strong code pre ul ol li sub sup".split()}  # noqa: SIM905


@dataclass(frozen=True)
class SanitizedOutput:
    kind: Literal["text", "html", "image"]
    content: str


def sanitize_output(output: NotebookNode) -> SanitizedOutput:
    data = output.get("data", {})
    for mime_type in ("image/png", "image/jpeg"):
        if isinstance(image := data.get(mime_type), str) and _BASE64.fullmatch(image):
            return SanitizedOutput("image", f"data:{mime_type};base64,{''.join(image.split())}")
    if isinstance(html := data.get("text/html"), str) and len(html) <= _MAX_HTML_CHARACTERS:
        spans = {"colspan", "rowspan"}
        html = nh3.clean(html, tags=_ALLOWED_TAGS, attributes={"td": spans, "th": spans})
        return SanitizedOutput("html", html)
    traceback = "\n".join(output.get("traceback", []))
    text = output.get("text") or traceback or data.get("text/plain", "")
    # A carriage return overwrites the preceding text of its line.
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in str(text).split("\n"))
    text = _ESCAPE_CODES.sub("", "\n".join(lines)).rstrip()
    return SanitizedOutput("text", truncate_middle(text, _MAX_TEXT_CHARACTERS))
