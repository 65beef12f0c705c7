"""The pytest plugin that provides the `submission` and `reference` fixtures, and records cases."""

import random
import re
import signal
import sys
import zlib
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytest

from grader.unit_tests.cases import TestCase
from grader.unit_tests.comparisons import Comparison, ComparisonTracker
from grader.unit_tests.proxies import CallLog, NotebookConnection, TestContext, format_value

# Beyond its share of the timeout, the test's own code may need to import a large library.
_IMPORT_SECONDS = 20
# A removed library name, a missing library, or a refusal by the sandbox.
_ENVIRONMENT_ERRORS = (ImportError, PermissionError, MemoryError)
_REMOVED_NAME = re.compile(r"^module '|was removed in")


class GradingPlugin:
    """Runs the visible cases first, because a notebook could repeat a hidden case's input.

    Args:
        criteria: For each criterion, its `tests`, `hidden` and `timeout_seconds`.
        send: Sends a message to the grader's process, and returns its reply.
    """

    def __init__(self, criteria: dict[str, Any], send: Callable[[dict[str, Any]], Any]) -> None:
        self.errors: list[str] = []
        self._criteria = criteria
        self._context = TestContext(send)
        self._cases: dict[pytest.Item, TestCase] = {}
        self._comparisons = ComparisonTracker()

    @property
    def cases(self) -> list[TestCase]:
        return list(self._cases.values())

    @pytest.fixture(scope="session")
    def submission(self) -> Any:
        """The student's notebook, whose variables are its attributes."""
        return NotebookConnection("submission", self._context).variables

    @pytest.fixture(scope="session")
    def reference(self) -> Any:
        """The reference solution, whose variables are its attributes."""
        return NotebookConnection("reference", self._context).variables

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.errors.append(f"{report.nodeid}: {report.longreprtext[-500:]}")

    def pytest_internalerror(self, excrepr: object) -> None:
        self.errors.append(str(excrepr)[-1500:])

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        cases = {item: case for item in items if (case := self._create_case(item))}
        self._cases = dict(sorted(cases.items(), key=lambda entry: entry[1].is_hidden))
        items[:] = self._cases
        # The sandbox cannot import the tests, so their functions and classes travel as arguments.
        for module in list(sys.modules.values()):
            if Path(vars(module).get("__file__") or "/").is_relative_to(Path.cwd()):
                cloudpickle.register_pickle_by_value(module)
                self._context.test_modules.add(module.__name__)

    def _create_case(self, item: pytest.Item) -> TestCase | None:
        criteria = {
            name: criterion
            for name, criterion in self._criteria.items()
            if re.match(rf"{re.escape(criterion['tests'])}($|::|\[)", item.nodeid)
        }
        if not criteria or item.get_closest_marker("skip"):
            return None

        def read_marker(name: str, default: float) -> float:
            marker = item.get_closest_marker(name)
            value = marker.args[0] if marker and marker.args else default
            if not isinstance(value, int | float) or not 0 < value < float("inf"):
                self.errors.append(f"{item.nodeid}: {name} must be positive, got {value!r}")
            return value

        return TestCase(
            name=item.nodeid.partition("::")[2][:200],
            criteria=list(criteria),
            weight=read_marker("weight", 1),
            timeout_seconds=read_marker(
                "timeout", max(criterion["timeout_seconds"] for criterion in criteria.values())
            ),
            is_hidden=any(criterion["hidden"] for criterion in criteria.values()),
            uses_reference="reference" in getattr(item, "fixturenames", ()),
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        case = self._cases[item]
        case.passed = True
        self._comparisons.pending = self._comparisons.passed = None
        self._context.log = CallLog(is_visible=not case.is_hidden)
        # Every student gets the same generated inputs.
        random.seed(item.nodeid)
        np.random.seed(zlib.crc32(item.nodeid.encode()))
        self._context.send({"timeout_seconds": case.timeout_seconds})
        self._set_timer(case.timeout_seconds + _IMPORT_SECONDS)
        try:
            return (yield)
        finally:
            self._set_timer(0)

    def _set_timer(self, seconds: float) -> None:
        def abort_test(*_: object) -> None:
            self._context.abort_test("The test's own code timed out.", is_doubtful=True)

        # Windows has no interval timer.
        if hasattr(signal, "setitimer"):
            signal.signal(signal.SIGPROF, abort_test)
            signal.setitimer(signal.ITIMER_PROF, seconds)

    def pytest_assertrepr_compare(self, op: str, left: Any, right: Any) -> list[str]:
        self._comparisons.pending = Comparison(op, left, right)
        return [f"{format_value(left)} {op} {format_value(right)}"]

    def pytest_assertion_pass(self) -> None:
        self._comparisons.record_pass()

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        case, log = self._cases[item], self._context.log
        if not case.passed or (call.when != "call" and not call.excinfo):
            return
        error = call.excinfo.value if call.excinfo else None
        case.passed = error is None and not log.abort_reason
        case.has_read_variable = log.has_read_variable
        if not case.passed:
            case.doubt = log.doubt or _describe_doubt(error, log)
        if not case.is_hidden:
            case.calls = log.calls
            self._describe_outcome(case, call.excinfo)

    def _describe_outcome(self, case: TestCase, info: pytest.ExceptionInfo[Any] | None) -> None:
        log = self._context.log
        if info is None:
            comparison = self._comparisons.passed
        else:
            comparison = self._comparisons.pending if info.errisinstance(AssertionError) else None
        actual = log.last_result
        if comparison:
            operator, actual, expected = comparison.orient(actual)
            case.expected = f"{operator} {format_value(expected)}".removeprefix("== ")
        if log.is_used and not log.abort_reason:
            case.actual = format_value(actual)
        if not case.passed:
            case.failure = log.abort_reason or (_describe_error(info) if info else "")


def _describe_error(info: pytest.ExceptionInfo[Any]) -> str:
    """Return the error's first line or, for an assertion without a message, its source."""
    text = info.exconly()
    if info.errisinstance(AssertionError):
        text = str(info.value).strip().partition("\n")[0]
        if text.startswith("assert ") or not text:
            text = str(info.traceback[-1].statement)
    return " ".join(text.split())[:400]


def _describe_doubt(error: BaseException | None, log: CallLog) -> str:
    if log.abort_reason:
        return ""
    if getattr(error, "is_from_reference", False):
        return f"The reference solution raised {error!r:.200}."
    is_from_submission = error is log.last_result
    if not log.is_used or (isinstance(error, NameError) and not is_from_submission):
        return f"The test itself failed, with {error!r:.200}."
    if isinstance(error, _ENVIRONMENT_ERRORS) or _REMOVED_NAME.search(str(error)):
        return f"{error!r:.200} may come from the sandbox, or from another release of a library."
    return ""
