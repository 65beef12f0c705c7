"""Run a suite against a notebook, relaying the worker's requests to kernels in the sandbox."""

import math
from dataclasses import dataclass, replace
from typing import Any

from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.execution.rpc_client import AgentTimeoutError, ConnectionLostError, RpcClient, RpcError
from grader.models.errors import GraderError
from grader.models.notebook import Notebook
from grader.models.object_requests import ApplyOperation
from grader.unit_tests.cases import TestCase
from grader.unit_tests.suite import UnitTestSuite
from grader.unit_tests.worker_process import Worker, open_worker

# After this many crashes, the remaining cases fail and need review.
_MAX_RESTARTS = 25
# The kernel's own timer comes first, since it needs no restart. Student code can disable it.
_KILL_DELAY_SECONDS = 1


@dataclass(frozen=True)
class SuiteRun:
    cases: list[TestCase]
    # The first run of the notebook. It ended before any test input entered its kernel.
    notebook_run: NotebookRun[Any]
    was_stopped: bool


@dataclass(frozen=True)
class SuiteRunner:
    """Runs `suite` with a runner for the student's files, and one for the reference's."""

    suite: UnitTestSuite
    student_runner: NotebookRunner
    reference_runner: NotebookRunner

    def run_without_training(self, notebook: Notebook) -> list[TestCase]:
        """Stop training at its first step, and run it in full only if that may matter."""
        run = self.run(notebook, budget_steps=1)
        is_settled = all(case.passed and not case.has_read_variable for case in run.cases)
        return run.cases if is_settled or not run.was_stopped else self.run(notebook).cases

    def run(self, notebook: Notebook, **overrides: Any) -> SuiteRun:
        """Run every case. `overrides` change the configuration of both notebooks' runs."""
        suite = self.suite
        files = suite.shared_files | suite.files
        with open_worker(files, suite.criteria, collect_only=False) as worker:
            relay = _Relay(worker)

            def run_student(reference_client: RpcClient | None) -> NotebookRun[Any]:
                relay.connect("reference", reference_client)
                first = run = self.student_runner(notebook, relay.serve, **overrides)
                for _ in range(_MAX_RESTARTS):
                    if not relay.has_lost_kernel:
                        break
                    relay.has_lost_kernel = False
                    run = self.student_runner(notebook, relay.serve, **overrides)
                if run.failure_reason:
                    relay.serve(None)
                return replace(first, failure_reason=None)

            if suite.reference is None:
                runs = [run_student(None)]
            else:
                outer = self.reference_runner(suite.reference.notebook, run_student, **overrides)
                if outer.evaluation is None:
                    raise GraderError(f"The reference solution failed: {outer.failure_reason}.")
                runs = [outer.evaluation, outer]
        was_stopped = any(run.training.budget_stop_count for run in runs)
        return SuiteRun(worker.cases or [], runs[0], was_stopped)


class _Relay:
    def __init__(self, worker: Worker) -> None:
        self.has_lost_kernel = False
        self._worker = worker
        self._clients: dict[str, RpcClient] = {}
        self._timeout_seconds = 0.0

    def connect(self, target: str, client: RpcClient | None) -> None:
        self._clients.pop(target, None)
        if client:
            self._clients[target] = client
            client.resource_monitor.set_idle_timeout(math.inf)

    def serve(self, client: RpcClient | None) -> None:
        """Answer the worker until it has finished, or the student's kernel is lost."""
        self.connect("submission", client)
        while message := self._worker.receive():
            if "timeout_seconds" in message:
                self._timeout_seconds = message["timeout_seconds"]
                for connected in self._clients.values():
                    deadline = self._timeout_seconds + _KILL_DELAY_SECONDS
                    connected.resource_monitor.reset_cpu_deadline(deadline)
                self._worker.send({})
            else:
                self._worker.send(self._relay_request(message["target"], message["request"]))

    def _relay_request(self, target: str, fields: dict[str, Any]) -> dict[str, Any]:
        if (client := self._clients.get(target)) is None:
            return {"failure": "The notebook could not be run for this test.", "is_doubtful": True}
        timeout, monitor = self._timeout_seconds, client.resource_monitor
        monitor.set_idle_timeout(2 * timeout + _KILL_DELAY_SECONDS)
        try:
            return {"response": client.call(ApplyOperation(**fields), timeout_seconds=timeout)}
        except (RpcError, ConnectionLostError) as error:
            if target == "reference":
                raise GraderError(f"The reference solution failed in a test: {error}.") from None
            limits = {violation.limit for violation in monitor.violations if not violation.cell}
            if isinstance(error, AgentTimeoutError) or limits & {"cpu_seconds", "idle_seconds"}:
                failure = f"It did not finish within {timeout:g} seconds."
            else:
                failure = f"It did not return: {error}."
            if isinstance(error, RpcError):
                return {"failure": failure}
            self.has_lost_kernel = True
            self._worker.send({"failure": failure, "is_restarted": True})
            raise
        finally:
            monitor.set_idle_timeout(math.inf)
