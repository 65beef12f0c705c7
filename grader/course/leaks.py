"""Search a release for the solution, hidden tests and course secrets."""

import ast
from collections.abc import Iterator
from pathlib import Path

from grader.config.rubric import RUBRIC_FILE
from grader.config.secret import SECRET_NAME, get_secret_path
from grader.course.layout import is_repository
from grader.models.notebook import strip_comments
from grader.submissions.archives import expand_archives
from grader.submissions.file_entries import FileEntry, decode_text
from grader.submissions.notebook_formats import read_notebook
from grader.unit_tests.suite import UnitTestSuite

# A shorter passage could occur in any code.
_PASSAGE_LINE_COUNT = 3
_MIN_PASSAGE_LENGTH = 30


def find_leaks(
    files: dict[str, bytes],
    directory: Path,
    suite: UnitTestSuite,
    regions: list[str],
    private_contents: set[bytes],
) -> Iterator[str]:
    """Yield a message for each file or archive member that students must not receive.

    Args:
        files: The release.
        directory: The assignment's directory.
        suite: The rubric's unit tests.
        regions: The reference's solution regions.
        private_contents: The reference's other private files, such as weights.
    """
    secrets, passages = _read_secrets(directory), _extract_solution_passages(regions)
    hidden_passages = _extract_hidden_test_passages(suite)
    hidden_contents = set(suite.hidden_files.values())
    if hidden_contents:
        # The unreleased rubric has the ids of the hidden tests.
        hidden_contents.add((directory / RUBRIC_FILE).read_bytes())
    hidden_contents -= {b"", *suite.visible_files.values(), *suite.shared_files.values()}
    entries, _ = expand_archives(FileEntry.from_bytes(name, data) for name, data in files.items())
    for entry in entries:
        content = entry.read()
        text = content.decode(errors="replace")
        if entry.suffix == ".ipynb":
            text += "".join(f"\n{c.source}\n{c.saved_output}" for c in read_notebook(entry).cells)
        # Once without comments, and once with commented-out code restored.
        normalized = "".join(_normalize_lines(strip_comments(text) + text.replace("#", "")))
        if any(secret and secret in content for secret in secrets):
            yield f"{entry.path} contains the course secret."
        elif content in private_contents or any(passage in normalized for passage in passages):
            yield f"{entry.path} contains part of the solution, outside the markers."
        elif content in hidden_contents or any(p in normalized for p in hidden_passages):
            yield f"{entry.path} contains part of a hidden test."


def _read_secrets(directory: Path) -> list[bytes]:
    paths, parent = {get_secret_path(directory)}, directory.resolve().parent
    # Each assignment of a repository has its own secret.
    for root in (directory, parent) if is_repository(parent) else (directory,):
        paths |= {root / SECRET_NAME, *root.glob(f"*/{SECRET_NAME}")}
    return [path.read_text("utf-8-sig").strip().encode() for path in paths if path.is_file()]


def _normalize_lines(code: str) -> list[str]:
    """Return the non-blank lines of `code`, without whitespace."""
    return ["".join(line.split()) for line in code.splitlines() if line.strip()]


def _normalize_code(code: str) -> str:
    return "".join(_normalize_lines(strip_comments(code)))


def _extract_solution_passages(regions: list[str]) -> set[str]:
    return {
        passage
        for lines in (_normalize_lines(strip_comments(region)) for region in regions)
        for start in range(max(1, len(lines) - _PASSAGE_LINE_COUNT + 1))
        if len(passage := "".join(lines[start:][:_PASSAGE_LINE_COUNT])) >= _MIN_PASSAGE_LENGTH
    }


def _extract_hidden_test_passages(suite: UnitTestSuite) -> set[str]:
    """Return each hidden test's body and decorators, unless a visible test file has them too."""
    passages: set[str] = set()
    for path, content in suite.hidden_files.items():
        if path.suffix == ".py":
            passages.update(map(_normalize_code, _split_test_functions(decode_text(content))))
    visible_code = "".join(
        _normalize_code(decode_text(content))
        for path, content in suite.visible_files.items()
        if path.suffix == ".py"
    )
    return {p for p in passages if len(p) >= _MIN_PASSAGE_LENGTH and p not in visible_code}


def _split_test_functions(source: str) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        yield source
        return
    lines = source.split("\n")
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef) and node.name.startswith("test"):
            yield "\n".join(lines[node.body[0].lineno - 1 : node.end_lineno])
            yield from (ast.get_source_segment(source, d) or "" for d in node.decorator_list)
