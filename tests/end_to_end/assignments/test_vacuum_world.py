import pytest
from helpers.notebooks import get_codes, get_points, replace_text, reword_reference

REFERENCE = reword_reference("vacuum-world")
ALWAYS_DOWN = """
    untrained = build_model()
    weights = [0 * w for w in untrained.get_weights()]
    weights[-1][1] = 1
    untrained.set_weights(weights)
    models[1] = untrained
"""


def test_reference_takes_the_shortest_paths(grade_cells):
    result = grade_cells(REFERENCE, assignment="vacuum-world")
    assert (result.status, result.score, get_codes(result)) == ("graded", 100, set())
    assert "in 6 moves" in result.criteria[0].evidence
    assert "in 3 moves" in result.criteria[1].evidence


def test_an_untrained_network_that_reaches_the_dirt_earns_nothing(grade_cells):
    result = grade_cells(REFERENCE, ALWAYS_DOWN, assignment="vacuum-world")
    assert (get_points(result)["experiment-1"], get_points(result)["experiment-2"]) == (30, 0)


def test_either_near_corner_is_accepted(grade_cells):
    assert (
        grade_cells(
            replace_text(REFERENCE, "((0, N - 1),", "((N - 1, 0),"), assignment="vacuum-world"
        ).score
        == 100
    )


def test_size_start_and_dirt_are_configurable(grade_cells):
    toml = (
        "settings.size = 3\ncriteria.experiment-3.points = 20\n"
        "settings.experiments.experiment-3 = { start = [1, 1], dirt = [0, 2] }"
    )
    source = replace_text(REFERENCE, "N = 4", "N = 3", "N - 1))]", "N - 1)), ((1, 1), (0, 2))]")
    assert grade_cells(source, assignment="vacuum-world", toml=toml).score == 120


@pytest.mark.parametrize(
    ("code", "changes"),
    [
        ("never-explores", ("random.random() < epsilon", "False")),
        ("diverged", ("Adam(0.005)", "SGD(1e4)")),
        ("never-finds-reward", ("random.randrange(4)", "random.choice([0, 3])", "0.1, 1", "1, 1")),
        ("stopped-early", ("Adam(0.005)", "Adam(1e-7)", "0.1, 1", "1, 1")),
        ("never-trains", ("model.train_on_batch", "(lambda *batch: None)")),
    ],
)
def test_each_training_fault_has_a_finding(grade_cells, code, changes):
    source = replace_text(REFERENCE, "EPISODES = 200", "EPISODES = 20", *changes)
    assert code in get_codes(grade_cells(source, assignment="vacuum-world"))
