import pytest

from grader.models.errors import GraderError
from grader.models.result import GradingResult

FIELDS = {"student": "sample", "submission": None, "criteria": [], "assignment": "", "title": ""}
RESULT = GradingResult(status="graded", score=70, max_score=110, **FIELDS)


@pytest.mark.parametrize(("max_points", "expected"), [(50, 31.82), (110, 70), (None, 70), (0, 70)])
def test_final_score_is_scaled_to_the_lms_maximum(max_points, expected):
    assert RESULT.scale_final_score(max_points) == expected


@pytest.mark.parametrize(
    ("update", "message"), [({"status": "needs_review"}, "not final"), ({"max_score": 0}, "points")]
)
def test_unscalable_result_is_rejected(update, message):
    with pytest.raises(GraderError, match=message):
        RESULT.model_copy(update=update).scale_final_score(50)
