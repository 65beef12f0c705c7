"""Turn test cases into measurements and feedback. Of a hidden case, only the outcome is used."""

from collections.abc import Iterator

from grader.config.rubric import Criterion
from grader.models.assessment import Finding, Measurement, Table, UnitTestAssessment
from grader.models.text import format_count
from grader.unit_tests.cases import TestCase

_MAX_FINDINGS = 3
_MAX_ROWS = 100


def assess_cases(criteria: dict[str, Criterion], cases: list[TestCase]) -> UnitTestAssessment:
    measurements, findings, tables = {}, list[Finding](), []
    for name, criterion in criteria.items():
        selected = [case for case in cases if name in case.criteria]
        title = criterion.title or name
        measurements[name] = _measure_cases(criterion, selected)
        findings += [
            finding.model_copy(update={"criterion": name})
            for finding in _diagnose_cases(title, criterion, selected)
        ]
        if not criterion.hidden:
            tables.append(_build_table(title, selected))
    return UnitTestAssessment(
        measurements=measurements,
        findings=findings,
        tables=tables,
        may_depend_on_seed=any(case.has_read_variable and not case.passed for case in cases),
    )


def _measure_cases(criterion: Criterion, cases: list[TestCase]) -> Measurement:
    weights = [case.weight for case in cases if case.passed]
    total = format_count(len(cases), "hidden test" if criterion.hidden else "test")
    evidence = f"Passed {len(weights):,} of {total}."
    if len(weights) < len(cases) and criterion.hint:
        evidence += f" Hint: {criterion.hint}"
    fraction = sum(weights) / sum(case.weight for case in cases)
    return Measurement(fraction=fraction, evidence=evidence, basis="verified")


def _diagnose_cases(title: str, criterion: Criterion, cases: list[TestCase]) -> Iterator[Finding]:
    failed = [case for case in cases if not case.passed]
    if doubtful := next((case for case in failed if case.doubt), None):
        yield Finding(
            code="test-not-judged",
            message=f"{title}: `{doubtful.name}` may have failed through no fault of the "
            f"student's. {doubtful.doubt}",
            needs_review=True,
            staff_only=True,
        )
    if not criterion.hidden:
        for case in failed[:_MAX_FINDINGS]:
            yield Finding(
                code="test-failed", message=_describe_failure(case), advice=criterion.hint
            )
    elif failed:
        message = f"{title}: {len(failed):,} of {format_count(len(cases), 'hidden test')} failed."
        yield Finding(code="hidden-tests-failed", message=message, advice=criterion.hint)


def _describe_failure(case: TestCase) -> str:
    call = f" after `{case.calls[-1]}`" if case.calls else ""
    outcome = f"Expected `{case.expected}`, got `{case.actual}`." if case.expected else case.failure
    return f"`{case.name}` failed{call}. {outcome if case.actual else case.failure}"


def _build_table(title: str, cases: list[TestCase]) -> Table:
    rows = [
        [
            case.name,
            "; ".join(case.calls),
            case.expected,
            case.actual,
            "Passed" if case.passed else f"Failed: {case.failure}",
        ]
        for case in sorted(cases, key=lambda case: case.passed)[:_MAX_ROWS]
    ]
    caption = f"The first {_MAX_ROWS} of {len(cases):,} cases." if len(cases) > _MAX_ROWS else ""
    header = ["Test", "Input", "Expected", "Actual", "Result"]
    return Table(
        title=f"Tests: {title}", caption=caption, header=header, rows=rows, is_numeric=False
    )
