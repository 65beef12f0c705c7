"""Run a notebook's cells in the sandbox, then evaluate the agent over RPC."""

import asyncio
import re
import signal
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

from nbformat import NotebookNode
from nbformat.v4 import new_output

from grader.execution.kernel_client import SandboxClient
from grader.execution.kernel_session import KernelSession, RunConfig, open_kernel_session
from grader.execution.rpc_client import ConnectionLostError, RpcClient, RpcError
from grader.models.errors import GraderError
from grader.models.libraries import detect_libraries
from grader.models.notebook import Notebook
from grader.models.requests import GetRunRecord
from grader.models.run_record import CellError, RunRecord, TrainingRecord
from grader.models.text import truncate_middle
from grader.sandbox.launcher import Launcher

# A cell that kills the kernel destroys the agent, so the run is repeated without that cell.
_MAX_RUNS = 3
_SIGKILL_EXIT_CODE = -9
_SERVE_RPC_CODE = "__import__('sys').modules['grader.runtime.rpc_server'].serve()"
_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")


@dataclass(frozen=True)
class NotebookRun[Result]:
    executed: NotebookNode
    training: TrainingRecord
    errors: list[CellError]
    budget_steps: int
    # None if the evaluation did not finish; `failure_reason` then says why.
    evaluation: Result | None
    failure_reason: str | None = None


@dataclass(frozen=True)
class NotebookRunner:
    """Runs notebooks with one attempt's `RunConfig`, whose fields a call may override."""

    launcher: Launcher
    run_config: RunConfig

    def __call__[Result](
        self, notebook: Notebook, evaluate: Callable[[RpcClient], Result], **overrides: Any
    ) -> NotebookRun[Result]:
        if "budget_steps" in overrides:
            overrides["max_budget_steps"] = 0
        return run_notebook(
            self.launcher, notebook, replace(self.run_config, **overrides), evaluate
        )


class _DeadKernelError(Exception):
    """The kernel exited or violated the Jupyter protocol during a cell."""


def run_notebook[Result](
    launcher: Launcher,
    notebook: Notebook,
    config: RunConfig,
    evaluate: Callable[[RpcClient], Result],
) -> NotebookRun[Result]:
    """Execute every cell in a fresh kernel, then evaluate the agent.

    Args:
        launcher: Starts the kernel.
        notebook: The cells. An error in one does not stop the following ones.
        config: The files, seed and limits of the run.
        evaluate: Runs in the trusted process, and queries the agent through its argument.

    Returns:
        The executed notebook, the training record, the cell errors and the evaluation.

    Raises:
        GraderError: The kernel did not start, or was killed from outside.
        MissingLibraryError: The notebook imports a library that its source does not reveal.
    """
    libraries = detect_libraries([notebook.code, *_iterate_module_sources(config)])
    config = replace(config, libraries=config.libraries | libraries)
    fatal: dict[int, CellError] = {}
    for _ in range(_MAX_RUNS):
        executed = notebook.to_nbformat()
        errors: dict[int, CellError] = {}
        record, evaluation, failure, kernel_died = RunRecord(), None, None, False
        with open_kernel_session(launcher, config) as session:
            try:
                # ZeroMQ cannot use the loop that Windows has by default.
                with (
                    asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as loop,
                    closing(SandboxClient(executed, session)) as client,
                ):
                    rpc_client = loop.run(_execute_cells(client, session, executed, fatal, errors))
                    record = rpc_client.call(GetRunRecord())
                    evaluation = evaluate(rpc_client)
            except _DeadKernelError:
                kernel_died, failure = True, "the kernel exited before the agent could be evaluated"
            except (ConnectionLostError, RpcError) as error:
                failure = str(error)
        violations = session.resource_monitor.violations
        was_killed = session.exited_early and session.exit_code == _SIGKILL_EXIT_CODE
        if failure and was_killed and not violations:
            raise GraderError(
                "The kernel was killed from outside, most likely because the machine ran out of "
                "memory. Grade again with fewer --jobs."
            )
        # Cell 0 is the evaluation.
        reasons = {v.cell: f"{v.message} (limit: {v.limit})" for v in violations}
        limit_errors = {
            cell: CellError(
                cell=cell,
                name="LimitReached",
                message=f"The cell was stopped: {reason}.",
                cause="limit",
            )
            for cell, reason in reasons.items()
            if cell != 0
        }
        if failure and 0 in reasons:
            failure = reasons[0]
        if not kernel_died:
            break
        cell = session.resource_monitor.cell
        message = f"The kernel exited in this cell ({_describe_exit(session.exit_code)})."
        fatal[cell] = CellError(cell=cell, name="KernelDied", message=message, cause="died")
        fatal |= limit_errors

    merged = _merge_errors(errors, record.errors) | limit_errors | fatal
    _append_error_outputs(executed, fatal | limit_errors)
    cell_errors = [merged[cell] for cell in sorted(merged)]
    return NotebookRun(
        executed, record.training, cell_errors, config.budget_steps, evaluation, failure
    )


def _iterate_module_sources(config: RunConfig) -> Iterator[str]:
    for path, content in config.files.items():
        if path.suffix == ".py":
            yield content.decode(errors="replace")
        elif path.suffix == ".ipynb":
            # In the JSON, a line of code starts after a quote or an escaped newline.
            yield content.decode(errors="replace").replace('"', "\n").replace("\\n", "\n")


async def _execute_cells(
    client: SandboxClient,
    session: KernelSession,
    executed: NotebookNode,
    skipped: dict[int, CellError],
    errors: dict[int, CellError],
) -> RpcClient:
    def record_error(execute_reply: dict[str, Any], **_: Any) -> None:
        content, cell = execute_reply["content"], session.resource_monitor.cell
        if content["status"] != "ok":
            errors[cell] = _parse_error_reply(cell, content, session.config.scratch_directory)

    client.on_cell_executed = record_error
    await client.connect()
    for number, (index, cell) in enumerate(_list_code_cells(executed), start=1):
        session.resource_monitor.cell = number
        source = cell.source
        cell.source = "pass" if number in skipped else source
        try:
            await client.async_execute_cell(cell, index, execution_count=number)
        except Exception:
            # After a crash or a malformed message, the kernel is unusable.
            raise _DeadKernelError from None
        finally:
            cell.source = source
    session.resource_monitor.cell = 0
    session.resource_monitor.reset_cpu_deadline()
    client.kc.execute(_SERVE_RPC_CODE, silent=True)
    return RpcClient(session.connection, session.resource_monitor)


def _list_code_cells(notebook: NotebookNode) -> list[tuple[int, NotebookNode]]:
    return [
        (index, cell)
        for index, cell in enumerate(notebook.cells)
        if cell.cell_type == "code" and cell.source.strip()
    ]


def _parse_error_reply(cell: int, content: dict[str, Any], directory: str) -> CellError:
    def sanitize_text(text: object, limit: int) -> str:
        text = (
            _ANSI_ESCAPE.sub("", str(text)).replace(f"{directory}/work/", "").replace(directory, "")
        )
        return truncate_middle(text.encode(errors="replace").decode().strip(), limit)

    return CellError(
        cell=cell,
        name=sanitize_text(content.get("ename", "Error"), 100),
        message=sanitize_text(content.get("evalue", ""), 1000),
        traceback=sanitize_text("\n".join(map(str, content.get("traceback", []))), 6000),
    )


def _merge_errors(
    reported: dict[int, CellError], attributed: list[CellError]
) -> dict[int, CellError]:
    """Add the runtime's attribution to the errors that the kernel reported."""
    merged = dict(reported)
    for attribution in attributed:
        details = attribution.model_dump(include={"line", "raised_at", "cause", "module"})
        error = reported.get(attribution.cell, attribution)
        merged[attribution.cell] = error.model_copy(update=details)
    return {cell: error for cell, error in merged.items() if error.cause != "harmless"}


def _append_error_outputs(executed: NotebookNode, errors: dict[int, CellError]) -> None:
    for number, (_, cell) in enumerate(_list_code_cells(executed), start=1):
        if error := errors.get(number):
            fields = {"ename": error.name, "evalue": error.message, "traceback": [error.message]}
            cell.outputs.append(new_output("error", **fields))


def _describe_exit(exit_code: int | None) -> str:
    if exit_code is not None and exit_code < 0:
        return signal.strsignal(-exit_code) or "a signal"
    return f"exit code {exit_code}"
