"""Each finding has a small notebook that raises it, and no other."""

import pytest
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    SETUP,
    SMALL_MAZE,
    TRAIN,
    get_codes,
    replace_text,
)

LONGER = replace_text(QTRAIN, "games=80", "games=200")
FIT = "model.fit(*replay.get_data(16), epochs=4, verbose=0)"
START = "random.choice(world.free_cells)"
WITH_TARGET = replace_text(
    LONGER,
    "replay = GameExperience(model,",
    "target = build_model()\n    replay = GameExperience(model, target,",
)
# These follow from any shortfall, whatever its cause.
CONSEQUENCES = {"stopped-early", "budget-reached"}


def grade_and_index_findings(grade_cells, *cells, **options):
    result = grade_cells(*cells, toml=SMALL_MAZE, **options)
    return result, {finding.code: finding for finding in result.findings}


@pytest.mark.parametrize(
    ("code", "source", "line"),
    [
        ("never-trains", replace_text(LONGER, FIT, "pass"), "world.act(move)"),
        ("trains-rarely", replace_text(LONGER, f"    {FIT}", FIT, "< 0.3", "< 0.5"), FIT),
        ("never-explores", replace_text(LONGER, "< 0.3", "< 0"), "world.act(move)"),
        ("always-explores", replace_text(LONGER, "< 0.3", "< 1"), "world.act(move)"),
        ("fixed-start", replace_text(LONGER, START, "(0, 0)"), "world.reset("),
        ("starts-on-wall", replace_text(LONGER, START, "divmod(game % 8, 3)"), "world.reset("),
        (
            "done-flag-always-true",
            replace_text(LONGER, 'view, status == "win"', "view, status"),
            "remem",
        ),
        ("target-never-synced", WITH_TARGET, "get_data"),
    ],
    ids=lambda value: value if "\n" not in value else "",
)
def test_a_training_fault_is_reported_at_its_line(grade_cells, code, source, line):
    _, findings = grade_and_index_findings(grade_cells, SETUP, source, TRAIN)
    assert findings.keys() - CONSEQUENCES == {code}
    assert findings[code].advice
    assert findings[code].cell == 2
    assert line in source.strip().split("\n")[findings[code].line - 1]


@pytest.mark.parametrize(
    "source",
    [
        LONGER,
        replace_text(LONGER, "< 0.3", "< max(0.05, 0.97**game)"),
        replace_text(LONGER, "random.randrange(4)", "random.choice(world.valid_actions())"),
        replace_text(
            WITH_TARGET, "wins.append", "target.set_weights(model.get_weights()); wins.append"
        ),
    ],
    ids=["plain", "decaying", "legal exploration", "target network"],
)
def test_correct_training_has_no_finding(grade_cells, source):
    result, findings = grade_and_index_findings(grade_cells, SETUP, source, TRAIN)
    assert (result.score, findings) == (70, {})


def test_late_exploration_is_reported(grade_cells):
    late = replace_text(LONGER, "< 0.3", "< 0.3 * (game > 250)", "games=200", "games=300")
    _, findings = grade_and_index_findings(
        grade_cells, replace_text(SETUP, "Adam(0.01)", "Adam(1e-6)"), late, TRAIN
    )
    assert "began only after" in findings["never-explores"].message


def test_exploring_often_is_not_exploring_always(grade_cells):
    _, findings = grade_and_index_findings(
        grade_cells, SETUP, replace_text(LONGER, "< 0.3", "< 0.75"), TRAIN
    )
    assert "always-explores" not in findings


def test_plays_past_the_end(grade_cells):
    _, findings = grade_and_index_findings(
        grade_cells,
        SETUP,
        replace_text(QTRAIN, 'status == "not_over"', 'status != "lose"'),
        TRAIN,
        budget_steps=2000,
    )
    assert "plays-past-the-end" in findings


def test_a_learning_rate_of_zero_never_trains(grade_cells):
    result, _ = grade_and_index_findings(
        grade_cells, replace_text(SETUP, "Adam(0.01)", "Adam(0.0)"), QTRAIN, TRAIN
    )
    assert result.findings[0].code == "never-trains"


def test_diverged(grade_cells):
    result, _ = grade_and_index_findings(
        grade_cells, replace_text(SETUP, "Adam(0.01)", "SGD(50.0)"), QTRAIN, TRAIN
    )
    assert result.findings[0].code == "diverged"


def test_stopped_early(grade_cells):
    slow = replace_text(SETUP, "Adam(0.01)", "Adam(1e-6)")
    result, _ = grade_and_index_findings(
        grade_cells, slow, QTRAIN, replace_text(TRAIN, "(model)", "(model, 6)")
    )
    assert [finding.code for finding in result.findings] == ["stopped-early"]


def test_illegal_moves_never_tried(grade_cells):
    masked = replace_text(
        LONGER,
        "random.randrange(4)",
        "random.choice(world.valid_actions())",
        "int(np.argmax(replay.predict(view)))",
        "max(world.valid_actions(), key=replay.predict(view).__getitem__)",
    )
    bias_toward_walls = "model.layers[-1].bias.assign([0, 50, 0, 0])\nwins"
    result, _ = grade_and_index_findings(
        grade_cells, SETUP, masked, replace_text(TRAIN, "wins", bias_toward_walls)
    )
    assert result.findings[0].code == "illegal-moves-never-tried"


def test_epochs_ignored_costs_nothing(grade_cells):
    source = replace_text(QTRAIN, "games=80):", "**opt):\n    games = opt.get('n_epoch', 80)")
    result, findings = grade_and_index_findings(
        grade_cells, SETUP, source, replace_text(TRAIN, "(model)", "(model, epochs=5)")
    )
    assert (result.score, list(findings)) == (70, ["epochs-ignored"])
    assert (findings["epochs-ignored"].minor, findings["epochs-ignored"].line) == (True, 2)


def test_an_edited_play_game(grade_cells):
    _, findings = grade_and_index_findings(
        grade_cells, *PASSING_CELLS, "def play_game(model, world, start):\n    return True"
    )
    assert (list(findings), findings["edited-provided-code"].cell) == (["edited-provided-code"], 4)


@pytest.mark.parametrize(
    ("cells", "saved"),
    [
        ((SETUP, "model = build_model()"), "Reached 100% win rate at epoch: 3"),
        ((SETUP, TRAIN), "Epoch 1"),
    ],
    ids=["no training", "a cell is gone"],
)
def test_stale_output(grade_cells, cells, saved):
    assert "stale-output" in get_codes(
        grade_and_index_findings(grade_cells, *cells, saved_output=saved)[0]
    )
    assert "stale-output" not in get_codes(grade_and_index_findings(grade_cells, *cells)[0])


def test_unfilled_stub_comes_first(grade_cells):
    result, _ = grade_and_index_findings(
        grade_cells, SETUP, "def qtrain(model):\n    pass  # TODO", TRAIN
    )
    assert result.findings[0].code == "unfilled-stub"
