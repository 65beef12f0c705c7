"""Propose the edit that an error makes obvious."""

import builtins
import difflib
import re
from typing import NamedTuple

from grader.models.notebook import Notebook, strip_comments
from grader.models.run_record import CellError

_CONVENTIONAL_IMPORTS = {
    "np": "import numpy as np",
    "pd": "import pandas as pd",
    "plt": "import matplotlib.pyplot as plt",
    "tf": "import tensorflow as tf",
    "gym": "import gymnasium as gym",
    "nn": "from torch import nn",
    **{name: f"from collections import {name}" for name in ("deque", "defaultdict")},
    **{name: f"import {name}" for name in ("datetime", "json", "math", "os", "random", "time")},
}
_MIN_SIMILARITY = 0.8
# How much closer the best name must be than the second.
_MIN_LEAD = 0.05


class EditProposal(NamedTuple):
    cell: int
    source: str
    description: str


def propose_edit(notebook: Notebook, error: CellError) -> EditProposal | None:
    """Return a fix for a missing import, a misspelt name or an unescaped percent sign."""
    number, line = error.raised_at or (error.cell, error.line or 0)
    if not 0 < number <= len(notebook.code_cells):
        return None
    source = notebook.code_cells[number - 1].source
    if "unsupported format character" in error.message:
        lines = source.lstrip("\n").splitlines()
        edited = [
            re.sub(r"(?<=\d)% ", "%% ", s) if n == line else s for n, s in enumerate(lines, 1)
        ]
        is_changed = edited != lines
        return EditProposal(number, "\n".join(edited), "Write % as %%.") if is_changed else None
    if not (match := re.match(r"name '(\w+)' is not defined", error.message)):
        return None
    name = match[1]
    if statement := _CONVENTIONAL_IMPORTS.get(name):
        # A cell magic must stay on the first line.
        edited_source = re.sub(r"\A(\s*%%.*\n)?", lambda m: f"{m[0]}{statement}\n", source)
        return EditProposal(number, edited_source, f"Add `{statement}`.")
    intended = _find_intended_name(name, strip_comments(notebook.code))
    failing_line = "".join(source.lstrip("\n").splitlines()[line - 1 : line])
    # An author who wrote both names on one line meant two things.
    if intended is None or intended in re.findall(r"\w+", failing_line):
        return None
    edited_source = re.sub(rf"(?<![\w.]){name}\b", intended, source)
    return EditProposal(number, edited_source, f"Replace `{name}` with `{intended}`.")


def _find_intended_name(name: str, code: str) -> str | None:
    bindings = r"(?m)^[ \t]*((?:[\w, ]+=(?!=))+)|\b(?:def|class|as|for|import) +(\w+(?:, *\w+)*)"
    text = " ".join(group for groups in re.findall(bindings, code) for group in groups)
    parameters = " ".join(re.findall(r"\bdef +\w+\(([^)]*)", code))
    names = set(re.findall(r"[^\W\d]\w*", f"{text} {parameters}"))
    if name in names:
        # It is spelt correctly, and is only defined elsewhere.
        return None
    ratios = ((difflib.SequenceMatcher(None, name, n).ratio(), n) for n in {*names, *dir(builtins)})
    (best_ratio, best), (second_ratio, _), *_ = sorted(ratios, reverse=True)
    return best if best_ratio >= max(_MIN_SIMILARITY, second_ratio + _MIN_LEAD) else None
