"""Start the pytest worker, and exchange messages with it."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any

from grader.config.rubric import Criterion
from grader.models.errors import GraderError
from grader.sandbox.directories import write_files
from grader.unit_tests.cases import TestCase


class Worker:
    def __init__(self, process: subprocess.Popen[str], error_log: Path) -> None:
        assert process.stdin and process.stdout
        self._writer, self._reader, self._error_log = process.stdin, process.stdout, error_log
        # Set by the worker's last message.
        self.cases: list[TestCase] | None = None

    def send(self, message: dict[str, Any]) -> None:
        print(json.dumps(message), file=self._writer, flush=True)

    def receive(self) -> dict[str, Any] | None:
        """Return the next message, or None once `cases` is set. Raise GraderError on a failure."""
        if self.cases is not None:
            return None
        message: dict[str, Any] = json.loads(self._reader.readline() or '{"error": ""}')
        if "error" in message:
            details = self._error_log.read_text(errors="replace")[-1000:].strip()
            raise GraderError(f"The unit tests could not run. {message['error']} {details}".strip())
        if "cases" in message:
            self.cases = [TestCase(**fields) for fields in message["cases"]]
            return None
        return message


@contextmanager
def open_worker(
    files: Mapping[PurePosixPath, bytes], criteria: dict[str, Criterion], *, collect_only: bool
) -> Iterator[Worker]:
    """Run the tests of `criteria` in a private copy of `files`."""
    environment = {name: value for name, value in os.environ.items() if "PYTEST_" not in name} | {
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        "PYTHONHASHSEED": "0",
        "OPENBLAS_NUM_THREADS": "1",
    }
    with tempfile.TemporaryDirectory() as directory:
        root, error_log = Path(directory, "tests"), Path(directory, "errors.txt")
        write_files(root, files)
        command = [sys.executable, "-P", "-m", "grader.unit_tests.worker"]
        pipe = subprocess.PIPE
        with (
            error_log.open("w") as errors,
            subprocess.Popen(
                command,
                cwd=root,
                env=environment,
                stdin=pipe,
                stdout=pipe,
                stderr=errors,
                text=True,
            ) as process,
        ):
            try:
                worker = Worker(process, error_log)
                dumped = {name: criterion.model_dump() for name, criterion in criteria.items()}
                worker.send({"criteria": dumped, "collect_only": collect_only})
                yield worker
            finally:
                process.kill()
