import pytest
from bs4 import BeautifulSoup

from grader.config.rubric import Criterion
from grader.models.assessment import Finding
from grader.models.result import AttemptResult, CriterionScore, GradingResult
from grader.reports.pages import render_student_report
from grader.unit_tests import cases
from grader.unit_tests.feedback import assess_cases

BASES = {
    "performance": "verified",
    "deep-q-learning": "observed",
    "runs-without-error": "observed",
    "returns": "verified",
}
FAILED_CASE = cases.TestCase("test_sum", ["returns"], 1, 1, is_hidden=True, uses_reference=False)
TEST_CRITERIA = {"returns": Criterion(points=10, tests="test.py", hidden=True)}
FINDINGS = [
    *(Finding(code=code, message=code) for code in ("cell-error", "loops", "no-replay")),
    *assess_cases(TEST_CRITERIA, [FAILED_CASE]).findings,
]


def read_next_step(restored, outcome="fell-short", final_score=None):
    """Every criterion has 0 of 10 automatic points. `restored` gives staff's points by id."""
    criteria = [
        CriterionScore(
            id=key, title=key, points=restored.get(key, 0), automatic=0, max_points=10, basis=basis
        )
        for key, basis in BASES.items()
    ]
    attempt = AttemptResult(
        seed=1,
        outcome=outcome,
        counted=True,
        score=0,
        summary="",
        training_steps=0,
        keras_path="none",
    )
    result = GradingResult(
        student="sample",
        submission=None,
        status="graded",
        score=final_score or sum(restored.values()),
        score_was_set=final_score is not None,
        max_score=40,
        criteria=criteria,
        findings=FINDINGS,
        attempts=[attempt],
        assignment="",
        title="",
    )
    report = BeautifulSoup(render_student_report(result, None), "html.parser")
    assert all(report.text.count(finding.message) == 1 for finding in FINDINGS)
    return report.select_one(".next p").text


@pytest.mark.parametrize(
    ("restored_count", "expected"),
    list(enumerate(["cell-error", "loops", "no-replay", "hidden test failed", "Nothing"])),
)
def test_next_step_is_the_first_finding_that_still_costs_points(restored_count, expected):
    order = ["runs-without-error", "performance", "deep-q-learning", "returns"]
    assert expected in read_next_step(dict.fromkeys(order[:restored_count], 10))


def test_finding_stays_if_its_points_are_partly_restored():
    assert read_next_step({"runs-without-error": 9}) == "cell-error"


def test_error_that_stopped_training_stays_while_the_score_is_lost():
    assert read_next_step({"runs-without-error": 10}, outcome="error") == "cell-error"


@pytest.mark.parametrize(("final_score", "expected"), [(9, "cell-error"), (10, "Nothing")])
def test_final_score_removes_each_finding_that_it_may_cover(final_score, expected):
    assert expected in read_next_step({}, final_score=final_score)
