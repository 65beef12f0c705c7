"""The result of one test case."""

from dataclasses import dataclass, field


@dataclass
class TestCase:
    name: str
    # The criteria that select it.
    criteria: list[str]
    weight: float
    timeout_seconds: float
    is_hidden: bool
    uses_reference: bool
    passed: bool = False
    has_read_variable: bool = False
    # Why the student may not have caused its failure.
    doubt: str = ""
    # These stay empty for a hidden case.
    calls: list[str] = field(default_factory=list)
    expected: str = ""
    actual: str = ""
    failure: str = ""
