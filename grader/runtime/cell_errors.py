"""Record each cell's error with its cause, so that students lose points only for their own."""

import errno
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from grader.runtime import seeding
from grader.runtime.interaction_stubs import InteractionStubs
from grader.runtime.recorder import BudgetExhaustedInterrupt, TrainingRecorder
from grader.runtime.shell_stubs import ShellStubs
from grader.runtime.student_code import get_failing_line, is_assigned_anywhere

# An error raised in these files is the grader's. The other wrappers call native functions, whose
# errors appear in the wrapper's frame but are caused by the notebook's arguments.
_GRADER_HOOK_PATHS = tuple(
    str(Path(__file__).parent / name)
    for name in (
        "acceleration",
        "compiled_keras",
        "frameworks",
        "forward_pass_tracker.py",
        "patching.py",
    )
)
# These files replace PyTorch's own Python code, and raise its errors. The one that is left out
# calls native functions on the notebook's behalf.
_TORCH_REPLACEMENT_PATTERN = re.compile(r"torch_acceleration[/\\](?!conversions\.py)")
# Python raises these in the caller's frame, which is a wrapper's.
_SIGNATURE_ERROR_PATTERN = re.compile(r"\(\) (missing|takes|got an unexpected) ")
_MISSING_DATA_PATTERN = re.compile(r"NoneType|non-empty|same length|shape")
_MAX_ERRORS = 500
# -3 is EAI_AGAIN, which a DNS lookup gives without a network.
_DENIED_ERRNOS = (errno.EPERM, errno.EACCES, -3)


class CellErrorTracker:
    """Observes the cells that the IPython `shell` runs.

    Attributes:
        errors: One record of plain data for each error, in order.
    """

    def __init__(
        self,
        shell: Any,
        recorder: TrainingRecorder,
        shell_stubs: ShellStubs,
        interaction_stubs: InteractionStubs,
    ) -> None:
        self.errors: list[dict[str, Any]] = []
        self._recorder = recorder
        self._shell_stubs = shell_stubs
        self._interaction_stubs = interaction_stubs
        self._cell_number = self._nesting_depth = self._earlier_input_count = 0
        shell.events.register("pre_run_cell", self._begin_cell)
        shell.events.register("post_run_cell", self._end_cell)
        shell.set_custom_exc(
            (BudgetExhaustedInterrupt,), lambda *_, **__: print("[training stopped at the budget]")
        )

    def _begin_cell(self, _info: Any) -> None:
        # Magics such as %%capture run a nested cell, and hide its error from the outer one.
        if self._nesting_depth == 0:
            self._cell_number += 1
            self._earlier_input_count = self._interaction_stubs.input_call_count
        self._nesting_depth += 1

    def _end_cell(self, result: Any) -> None:
        self._nesting_depth = max(0, self._nesting_depth - 1)
        error = (result.error_before_exec or result.error_in_exec) if result else None
        if error is not None and len(self.errors) < _MAX_ERRORS:
            self.errors.append(
                {
                    "cell": self._cell_number,
                    "name": type(error).__name__,
                    "message": "".join(traceback.format_exception_only(error))[-1000:],
                    "line": _get_top_level_line(error),
                    "raised_at": get_failing_line(error),
                    "cause": self._classify_error(error),
                    "module": error.name if isinstance(error, ImportError) else None,
                }
            )

    def _classify_error(self, error: BaseException) -> str:
        if isinstance(error, BudgetExhaustedInterrupt):
            return "harmless"
        if isinstance(error, SystemExit) and not error.code:
            return "harmless"
        if isinstance(error, SystemExit) and "argparse" in "".join(
            traceback.format_tb(error.__traceback__)
        ):
            # Nobody is there to give command-line arguments.
            return "input"
        if isinstance(error, ImportError):
            return "import"
        if isinstance(error, SyntaxError):
            return "student"
        if isinstance(error, MemoryError):
            return "limit"
        if self._interaction_stubs.input_call_count > self._earlier_input_count:
            return "input"
        skipped_command = self._shell_stubs.skipped_command_count > 0
        if _is_access_denied(error) or (skipped_command and isinstance(error, FileNotFoundError)):
            return "sandbox"
        # TensorFlow re-raises an error from a trace, with the first traceback in the message.
        paths = [frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__)]
        paths += re.findall(r'File "(.+)", line', str(error))
        origin = paths[-1] if paths else ""
        in_grader = isinstance(error, Exception) and origin.startswith(_GRADER_HOOK_PATHS)
        if in_grader and not _SIGNATURE_ERROR_PATTERN.search(str(error)):
            return "grader"
        if self._recorder.budget_stop_count and _can_follow_from_stop(error):
            return "stop"
        if seeding.has_replaced_seed and isinstance(error, AssertionError):
            return "seed"
        is_removed_name = isinstance(error, AttributeError) and _is_library_object(error.obj)
        in_library = "-packages/" in origin and "/grader/" not in origin
        in_library = in_library or bool(_TORCH_REPLACEMENT_PATTERN.search(origin))
        # TensorFlow removes its own frames from an error that is raised while it traces.
        in_trace = "in user code" in str(error) and not isinstance(error, NameError)
        return "library" if is_removed_name or in_library or in_trace else "student"


def _is_library_object(value: object) -> bool:
    """Whether another release of a library might give `value` other attributes."""
    if isinstance(value, ModuleType):
        return True
    # A student's subclass inherits whatever the library's class has lost.
    classes = (value if isinstance(value, type) else type(value)).__mro__
    files = (getattr(sys.modules.get(cls.__module__), "__file__", None) for cls in classes)
    return any("-packages/" in str(file) and "/grader/" not in str(file) for file in files)


def _can_follow_from_stop(error: BaseException) -> bool:
    """Whether a shorter history, or a value or file that training never made, can explain it."""
    if isinstance(error, NameError):
        return error.name is None or is_assigned_anywhere(error.name)
    if isinstance(error, AttributeError):
        return error.obj is None or is_assigned_anywhere(error.name)
    if isinstance(error, TypeError):
        return bool(_MISSING_DATA_PATTERN.search(str(error)))
    return True


def _is_access_denied(error: BaseException | None) -> bool:
    # Bounded, because a chain of causes can be cyclic.
    for _ in range(10):
        if isinstance(error, OSError) and error.errno in _DENIED_ERRNOS:
            return True
        error = (error.__cause__ or error.__context__) if error else None
    return False


def _get_top_level_line(error: BaseException) -> int | None:
    """Return the line of the current cell at which `error` was raised."""
    if isinstance(error, SyntaxError) and not str(error.filename).endswith(".py"):
        return error.lineno
    for frame, line in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == "__main__" and frame.f_code.co_name == "<module>":
            return line
    return error.lineno if isinstance(error, SyntaxError) else None
