from functools import partial

import pytest
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    ROOT,
    SETUP,
    SMALL_MAZE,
    TRAIN,
    get_codes,
    get_points,
    replace_text,
)

from grader.assignments.treasure_maze.provided import experience, maze


@pytest.fixture
def grade_cells(grade_cells):
    return partial(grade_cells, toml=SMALL_MAZE)


def read_source(module):
    return ROOT.joinpath(module.__file__).read_text()


def test_a_correct_notebook_earns_every_automatic_point(grade_cells):
    result = grade_cells(*PASSING_CELLS, attempts=3)
    assert (result.status, result.score, result.max_score) == ("graded", 70, 100)
    assert get_points(result)["design-defense"] is None
    assert (len(result.attempts), result.keras_path, get_codes(result)) == (1, "fast", set())


def test_reference_solution_reaches_100_percent(grade_path):
    (result,) = grade_path(ROOT / "reference_solutions/treasure-maze.ipynb").values()
    assert (result.status, result.score, result.metrics["completion_rate"]) == ("graded", 70, 1)


def test_nothing_in_the_sandbox_can_declare_a_win(grade_cells):
    result = grade_cells(
        SETUP,
        "TreasureMaze.game_status = lambda self: 'win'",
        "model = build_model()\nmodel.set_weights([0 * w for w in model.get_weights()])",
        "print('Reached 100% win rate')",
    )
    assert result.metrics["completion_rate"] == 0
    assert get_points(result)["completion"] == get_points(result)["deep-q-learning"] == 0


def test_partial_completion_earns_twenty_times_the_rate(grade_cells):
    always_down = """
        model = build_model()
        weights = [0 * w for w in model.get_weights()]
        weights[-1][3] = 1
        model.set_weights(weights)
    """
    result = grade_cells(SETUP, always_down, attempts=3)
    assert (result.metrics["completion_rate"], get_points(result)["completion"]) == (0.25, 5)
    assert [attempt.outcome for attempt in result.attempts] == ["not-trained"]


def test_a_solver_in_place_of_a_network_needs_review(grade_cells):
    solver = """
        class Solver:
            def predict(self, view):
                return np.eye(4)[[3 if np.argmax(view[0] == 0.5) in (1, 5) else 2]]
        model = Solver()
    """
    result = grade_cells(SETUP, solver)
    assert (result.metrics["completion_rate"], result.status) == (1, "needs_review")


@pytest.mark.parametrize(
    ("training", "status", "code"),
    [
        ("pirate = build_model()\nqtrain(pirate)", "graded", "other-agent-name"),
        ("def main():\n    qtrain(build_model())\nmain()", "graded", "other-agent-name"),
        (
            "a, b = build_model(), build_model()\nqtrain(a), qtrain(b)",
            "graded",
            "best-agent-selected",
        ),
    ],
)
def test_model_under_another_name(grade_cells, training, status, code):
    result = grade_cells(SETUP, QTRAIN, training)
    assert (result.status, result.score, get_codes(result)) == (status, 70, {code})


def test_model_with_another_interface_needs_review(grade_cells):
    result = grade_cells(
        *PASSING_CELLS, "model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(4)])"
    )
    assert result.status == "needs_review"
    assert "unreadable-agent" in get_codes(result)


def test_helper_files_are_replaced_and_differences_noted(grade_cells):
    edited = replace_text(read_source(maze), '"treasure": 1.0', '"treasure": -50.0')
    edited += "TreasureMaze.rows = 3\nTreasureMaze.pirate = None\n"
    files = {"TreasureMaze.py": edited, "GameExperience.py": read_source(experience) + "# same\n"}
    result = grade_cells(*PASSING_CELLS, files=files)
    (finding,) = result.findings
    assert (result.score, finding.code) == (70, "edited-provided-code")
    assert "TreasureMaze.py" in finding.message
    assert "it adds rows" in finding.message
    assert "it adds pirate" not in finding.message
    assert "rewards differ" in finding.message


def test_empty_helper_files_do_no_harm(grade_cells):
    result = grade_cells(*PASSING_CELLS, files={"TreasureMaze.py": "", "GameExperience.py": ""})
    assert (result.score, get_codes(result)) == (70, set())


def test_rubric_rewards_reach_the_notebook(grade_cells, read_stdout):
    grade_cells(
        SETUP, "print(TreasureMaze(maze).act(0)[1])", toml=SMALL_MAZE + "rewards = 'handout'"
    )
    assert read_stdout() == "-0.8\n"


def test_instructors_own_helper_is_used(grade_cells, read_stdout, tmp_path):
    (tmp_path / "ours.py").write_text(read_source(maze) + "TreasureMaze.course = 'ours'\n")
    result = grade_cells(
        *PASSING_CELLS, "print(TreasureMaze.course)", toml=SMALL_MAZE + "maze_module = 'ours.py'"
    )
    assert (result.score, read_stdout()) == (70, "ours\n")


def test_training_in_a_module_of_the_students_own(grade_cells):
    files = {"lib/training.py": SETUP + replace_text(QTRAIN, "games=80", "games=10**6")}
    result = grade_cells(
        "from lib.training import *", TRAIN, "len(wins)", files=files, budget_steps=600
    )
    assert (result.score, result.errors) == (70, [])


def test_fast_path_can_be_turned_off(grade_cells):
    batches = replace_text(
        QTRAIN,
        "model.fit(*replay.get_data(16), epochs=4, verbose=0)",
        "model.train_on_batch(*replay.get_data(16))",
        "GameExperience(model,",
        "GameExperience(model, model,",
    )
    result = grade_cells(SETUP, batches, TRAIN, fast_keras=False)
    assert (result.keras_path, result.score) == ("plain", 70)
