"""Time one training step under the grader and under plain nbclient, on the same notebook."""

import re
import tempfile
from pathlib import Path, PurePosixPath

from nbclient import NotebookClient
from timing import print_row

from grader.grading.attempt_runner import run_attempt
from grader.models.notebook import Cell, Notebook
from grader.submissions.submission import Submission

WORKLOADS_DIRECTORY = Path(__file__).parent / "workloads"
_SHARED_MODULES = ("step_timer.py", "keras_dqn.py")


def compare_step(launcher, config, sources, *, name, target, plain_modules=()):
    """Print a row for the notebook made of `sources`, which must use a `StepTimer`.

    `plain_modules` holds the (name, source) of each module that only plain nbclient needs.
    """
    notebook = Notebook(tuple(map(Cell, sources)))
    files = {PurePosixPath(m): (WORKLOADS_DIRECTORY / m).read_bytes() for m in _SHARED_MODULES}
    submission = Submission(PurePosixPath("timing.ipynb"), notebook, files=files)
    grader_ms = read_milliseconds(run_attempt(launcher, config, submission, 0)[1])
    files |= {f"{module}.py": source.encode() for module, source in plain_modules}
    with tempfile.TemporaryDirectory() as directory:
        for path, content in files.items():
            Path(directory, path).write_bytes(content)
        client = NotebookClient(notebook.to_nbformat(), resources={"metadata": {"path": directory}})
        plain_ms = read_milliseconds(client.execute())
    speedup = plain_ms / grader_ms
    times = f"{format_number(grader_ms)} ms against {format_number(plain_ms)} ms"
    print_row(name, target, f"{format_number(speedup)}x: {times}")


def format_number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def read_milliseconds(executed):
    outputs = [output for cell in executed.cells for output in cell.outputs]
    text = "".join(output.get("text", "") for output in outputs)
    if not (match := re.search(r"milliseconds per step: (\S+)", text)):
        raise SystemExit(f"The notebook printed no step time. Its last output is {outputs[-1:]}")
    return float(match[1])
