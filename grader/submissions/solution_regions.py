"""The marked parts of a reference solution, which students write themselves."""

import re

PLACEHOLDER = "# Your code goes here."
# A released assignment's copy of the starter code, since the student edits the notebook itself.
STARTER_COPY = ".starter.py"
SOLUTION_MARKER = re.compile(r"(?:#|<!--)\W*(?:BEGIN|END)[\W_]*SOL", re.IGNORECASE)
_REGION = re.compile(
    r"^([ \t]*)(#+|<!--) *BEGIN SOLUTION.*\n((?:(?!.*BEGIN SOLUTION).*\n)*?)"
    r"[ \t]*(?:#+|<!--) *END SOLUTION.*",
    re.MULTILINE | re.IGNORECASE,
)


def find_solution_regions(text: str) -> list[str]:
    return [region[3] for region in _REGION.finditer(text)]


def strip_solution_regions(text: str) -> str:
    def build_placeholder(region: re.Match[str]) -> str:
        indent, comment_prefix, _ = region.groups()
        if comment_prefix == "<!--":
            return "*Your answer goes here.*"
        return f"{indent}{PLACEHOLDER}" + (f"\n{indent}pass" if indent else "")

    return _REGION.sub(build_placeholder, text)
