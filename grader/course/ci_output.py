"""Report checks to CI: JUnit XML, and on GitHub Actions a job summary and annotations."""

import html
import os
import re
from collections.abc import Iterator
from dataclasses import astuple
from pathlib import Path
from xml.etree import ElementTree

from grader.course.verify import CheckResult
from grader.models.text import replace_unprintable

_MAX_ANNOTATIONS = 10
_MAX_FIELD_LENGTH = 2000


def write_ci_reports(checks: list[CheckResult], repository: Path, junit_path: Path) -> list[str]:
    """Write the JUnit file, and the job summary if GITHUB_STEP_SUMMARY is set.

    Args:
        checks: The results of `verify_repository`.
        repository: The directory that the checks' paths are relative to.
        junit_path: The JUnit XML file to write.

    Returns:
        The workflow commands to print. Empty outside GitHub Actions.
    """
    checks = [CheckResult(*map(_sanitize_text, astuple(check))) for check in checks]
    _write_junit_xml(checks, junit_path)
    if summary_path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(summary_path).open("a", encoding="utf-8") as file:
            file.write(_render_job_summary(checks))
    if not os.environ.get("GITHUB_ACTIONS"):
        return []
    return list(_render_annotations(checks, Path(os.path.relpath(repository)).as_posix()))


def _sanitize_text(text: str) -> str:
    return replace_unprintable(text[:_MAX_FIELD_LENGTH])


def _write_junit_xml(checks: list[CheckResult], path: Path) -> None:
    failure_count = sum(bool(check.failure) for check in checks)
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(
        root, "testsuite", name="grader verify", tests=str(len(checks)), failures=str(failure_count)
    )
    for check in checks:
        case = ElementTree.SubElement(
            suite, "testcase", name=check.name, classname="verify", file=check.file
        )
        if check.failure:
            ElementTree.SubElement(case, "failure", message=check.failure)
    ElementTree.ElementTree(root).write(path, "utf-8", xml_declaration=True)


def _render_job_summary(checks: list[CheckResult]) -> str:
    # One HTML block, inside which GitHub parses no Markdown.
    rows = "".join(
        f"<tr><td>{'FAILS' if check.failure else 'ok'}</td>"
        f"<td>{html.escape(check.name)}</td><td>{html.escape(check.failure)}</td></tr>\n"
        for check in checks
    )
    return f"## grader verify\n\n<table>\n{rows}</table>\n"


def _render_annotations(checks: list[CheckResult], directory: str) -> Iterator[str]:
    def escape(text: str, pattern: str = "[%:,]") -> str:
        return re.sub(pattern, lambda match: f"%{ord(match[0]):02X}", _sanitize_text(text))

    for check in [check for check in checks if check.failure][:_MAX_ANNOTATIONS]:
        file = escape(f"{directory}/{check.file}".removeprefix("./"))
        yield f"::error file={file},title={escape(check.name)}::{escape(check.failure, '%')}"
