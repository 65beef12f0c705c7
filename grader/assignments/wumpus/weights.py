"""Find submitted weight files, and switch a notebook's training on."""

import os
import re
from dataclasses import replace
from pathlib import PurePosixPath

from grader.models.notebook import Notebook, strip_comments
from grader.submissions.submission import Submission

_WEIGHT_SUFFIXES = {"", *".h5 .hdf5 .keras .pt .pth .ckpt .bin .npy .npz .pkl .pickle .p".split()}  # noqa: SIM905
_MIN_WEIGHT_FILE_BYTES = 200
_LOAD_CALL = re.compile(r"\b(load|load_weights|load_model)\s*\(")
_FLAG = re.compile(r"^(?P<name>\w+)(?P<equals>\s*=\s*)(?P<value>True|False)\b", re.MULTILINE)
_NAME_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SKIP_TRAINING_WORD = re.compile(r"(re|pre)?load(ed|ing)?|saved|(pre)?trained|skip|resume")
_TRAINING_WORD = re.compile(r"(re|pre)?train(ing)?")


def find_weight_files(submission: Submission, adapter: str | None) -> list[PurePosixPath]:
    """Return the submitted files that could be weights, if the code loads anything at all."""
    if not _LOAD_CALL.search(strip_comments(f"{submission.all_code}\n{adapter or ''}")):
        return []
    return [
        path
        for path, content in submission.files.items()
        if path.suffix.lower() in _WEIGHT_SUFFIXES
        and len(content) >= _MIN_WEIGHT_FILE_BYTES
        and b"\0" in content[:4096]
    ]


def relativize_to_notebook(paths: list[PurePosixPath], submission: Submission) -> list[str]:
    return [os.path.relpath(f"/{path}", f"/{submission.path.parent}") for path in paths]


def enable_training_flags(notebook: Notebook) -> Notebook:
    """Flip top-level flags such as `RETRAIN = False` and `LOAD_WEIGHTS = True`."""

    def enable_training(match: re.Match[str]) -> str:
        name, value = match["name"], match["value"]
        words = [word.lower() for word in _NAME_WORD.findall(name)]
        if any(map(_SKIP_TRAINING_WORD.fullmatch, words)):
            value = "False"
        elif any(map(_TRAINING_WORD.fullmatch, words)):
            value = "True"
        return f"{name}{match['equals']}{value}"

    cells = (replace(c, source=_FLAG.sub(enable_training, c.source)) for c in notebook.cells)
    return Notebook(tuple(cells))
