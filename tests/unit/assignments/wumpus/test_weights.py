import pytest

from grader.assignments.wumpus.weights import enable_training_flags
from grader.models.notebook import Cell, Notebook


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("RETRAIN", False, True),
        ("doTraining", False, True),
        ("DQNTrain2", False, True),
        ("LOAD_WEIGHTS", True, False),
        ("skipTraining", True, False),
        ("USE_PRE_TRAINED", True, False),
        ("DOWNLOAD_DATA", True, True),
        ("CONSTRAINED", False, False),
        ("unsavedChanges", True, True),
    ],
)
def test_training_flags_are_matched_by_whole_words(name, value, expected):
    notebook = Notebook((Cell(f"{name} = {value}"),))
    assert enable_training_flags(notebook).cells[0].source == f"{name} = {expected}"
