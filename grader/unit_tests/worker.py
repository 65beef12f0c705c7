"""Run pytest in a trusted process of its own, which exchanges JSON lines with the grader's.

The job is the first line of its input. The worker's last message has `cases`, or `error`.
"""

import json
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from grader.unit_tests.plugin import GradingPlugin

_INI = """[pytest]
enable_assertion_pass_hook = true
markers =
    weight(value): this case's share of its criterion, relative to the others
    timeout(seconds): this case's CPU time limit
"""


def run_worker() -> None:
    """Run the tests in the working directory."""
    # pytest redirects the standard descriptors.
    reader, writer = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def write_message(message: dict[str, Any]) -> None:
        print(json.dumps(message), file=writer, flush=True)

    def send_message(message: dict[str, Any]) -> Any:
        write_message(message)
        return json.loads(reader.readline() or os._exit(1))

    job = json.loads(reader.readline())
    Path("pytest.ini").write_text(_INI)
    files = sorted(
        {criterion["tests"].partition("::")[0] for criterion in job["criteria"].values()}
    )
    sys.path[:0] = {str(Path(file).parent.absolute()) for file in (*files, "pytest.ini")}
    plugin = GradingPlugin(job["criteria"], send_message)
    options = ["-c", "pytest.ini", "--import-mode=importlib", "--capture=sys", "--tb=no"]
    options += ["-p", "no:cacheprovider", "-p", "no:faulthandler", "--confcutdir=."]
    if job["collect_only"]:
        options.append("--collect-only")
    exit_code = pytest.main([*options, *(f"./{file}" for file in files)], [plugin])
    has_finished = exit_code in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
    if plugin.errors or not (has_finished or exit_code == pytest.ExitCode.NO_TESTS_COLLECTED):
        write_message({"error": "\n".join(plugin.errors) or f"pytest ended with {exit_code!r}"})
    else:
        write_message({"cases": [vars(case) for case in plugin.cases]})


if __name__ == "__main__":
    run_worker()
