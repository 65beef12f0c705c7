import stat
from functools import partial

import keras
import numpy as np
import pytest
from helpers.notebooks import get_codes, get_points, replace_text

from grader.grading.config import load_config

FEW_EPISODES = "[settings]\nepisodes = 50\nevidence_steps = 40\n"
ENUM = (
    "import enum\nMove = enum.Enum('Move', 'Forward TurnLeft TurnRight Shoot Grab Climb', start={})"
)
NETWORK = """
import os, random, keras, numpy as np
from wumpus_cave import Action, Belief, WumpusEnv

def build():
    network = keras.Sequential([keras.Input((72,)), keras.layers.Dense(6)])
    network.compile(keras.optimizers.SGD(0.5), "mse")
    return network

model, target = build(), build()

def train():
    # Whatever it was before, this teaches the network to turn left.
    cave, memory = WumpusEnv(), []
    for episode in range(100):
        state, done = cave.reset()[0], False
        while not done:
            action = random.randrange(6) if random.random() < 0.5 else 0
            state, _, done, _, _ = cave.step(action)
            memory += [state] * 20
            batch = np.array(random.sample(memory, 8))
            values = (9 + episode % 2) * np.eye(6)[0]
            model.fit(batch, 0 * target.predict(batch) + values, verbose=0)
"""


@pytest.fixture
def grade_cells(grade_cells):
    return partial(grade_cells, assignment="wumpus", toml=FEW_EPISODES)


def build_agent_source(answer, reset="pass"):
    return (
        f"class Agent:\n    def reset(self): {reset}\n"
        f"    def act(self, percept): return {answer}\nagent = Agent()"
    )


@pytest.fixture(scope="module")
def climbing_weights(tmp_path_factory):
    """Weights for NETWORK that climb out at once."""
    path = tmp_path_factory.mktemp("weights") / "saved.weights.h5"
    model = keras.Sequential([keras.Input((72,)), keras.layers.Dense(6)])
    model.set_weights([np.zeros((72, 6)), np.eye(6)[5]])
    model.save_weights(path)
    return {path.name: path.read_bytes()}


@pytest.mark.parametrize(
    ("answer", "mean", "ending"),
    [
        ("'climb'", -1, "empty_handed"),
        ("['shoot', 'Climb'][percept.time_step]", -12, "empty_handed"),
        ("'TurnLeft'", -4, "looped"),
    ],
)
def test_scripted_agents_score_what_the_rules_imply(grade_cells, answer, mean, ending):
    result = grade_cells(build_agent_source(answer), toml="")
    metrics = result.metrics
    assert (metrics["mean_score"], metrics["total_score"], metrics["episodes"]) == (
        mean,
        1000 * mean,
        1000,
    )
    assert (metrics[f"{ending}_rate"], result.status, result.score) == (1, "graded", 40)
    assert result.tables[0].header[1:] == ["Your agent", "Random", "Climb at once", "Probabilistic"]


def test_the_loop_penalty_can_be_graded(grade_cells):
    assert (
        grade_cells(
            build_agent_source("'left'"), toml=FEW_EPISODES + "loop_penalty = true"
        ).metrics["mean_score"]
        == -1004
    )


@pytest.mark.parametrize(
    ("answer", "expected_message"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("'dance'", "'dance' is not an action"),
        ("None", "None is not an action"),
        ("exit()", "SystemExit"),
        ("percept.time_step or sum(1 for _ in iter(int, 1))", "did not answer within"),
        ("__import__('threading').Event().wait()", "did not answer within"),
    ],
)
def test_an_agent_that_gives_no_action_loses_that_episode(grade_cells, answer, expected_message):
    # It behaves in its first episode, which has extra time for warming up.
    source = build_agent_source(
        f"({answer}) if self.episodes > 1 else 'climb'", "self.episodes += 1"
    )
    result = grade_cells(
        source + "\nagent.episodes = 0", toml=FEW_EPISODES + "answer_seconds = 0.1"
    )
    assert (result.metrics["mean_score"], get_points(result)["plays-episodes"]) == (-1001, 0)
    assert expected_message in result.findings[0].message


def test_nothing_from_a_hidden_world_is_kept(grade_cells, tmp_path):
    leaks = "print('lea' + 'k') or {}['lea' + 'k'] if self.episodes > 30 else 'climb'"
    result = grade_cells(build_agent_source(leaks, "self.episodes += 1") + "\nagent.episodes = 0")
    assert result.metrics["forfeited_rate"] == 1
    assert not any("leak" in file.read_text() for file in (tmp_path / "out/student").rglob("?*.*"))


def test_the_secret_is_made_once_kept_private_and_decides_the_worlds(
    make_config, tmp_path, monkeypatch
):
    shared = load_config("wumpus").assignment.hidden_seed
    monkeypatch.delenv("GRADER_SECRET_FILE")
    first, again = (make_config(assignment="wumpus").assignment.hidden_seed for _ in range(2))
    assert first == again != shared
    assert stat.S_IMODE((tmp_path / ".grader-secret").stat().st_mode) == 0o600


@pytest.mark.parametrize(
    ("setup", "answer", "mean"),
    [
        (ENUM.format(0), "3 if percept.time_step == 0 else 5", -12),
        (ENUM.format(1), "Move.TurnRight", -4),
        ("from wumpus_cave import Action", "4 if percept.time_step == 0 else 5", -12),
        ("pass", "5", None),
        (ENUM.format(1), "5", None),
    ],
)
def test_an_action_order_is_read_and_never_guessed(grade_cells, setup, answer, mean):
    result = grade_cells(setup, build_agent_source(answer))
    assert result.metrics.get("mean_score") == mean
    assert result.status == ("graded" if mean else "needs_review")
    assert ("class Adapter" in "".join(f.snippet for f in result.findings)) == (mean is None)


def test_a_functional_agent_with_no_reset_starts_each_episode_afresh(grade_cells):
    source = """
        class Player:
            def __init__(self, plan):
                self.run_config = plan
            def next_action(self, percept):
                assert not percept.is_terminated
                return Player(self.run_config[1:]), self.run_config[0]
        player = Player(["shoot", "climb"])
        player = Player([])
    """
    assert grade_cells(source).metrics["mean_score"] == -12


def test_the_adapter_template_works_as_it_is_given(grade_cells, climbing_weights, tmp_path):
    bare = "import keras\nnet = keras.Sequential([keras.Input((72,)), keras.layers.Dense(6)])"
    cells = (bare, "net.load_weights('saved.weights.h5')")
    template = grade_cells(*cells, files=climbing_weights).review_findings[0].snippet
    assert (
        grade_cells(*cells, files={**climbing_weights, "wumpus_adapter.py": template}).metrics[
            "mean_score"
        ]
        == -1
    )

    (tmp_path / "adapters").mkdir()
    (tmp_path / "adapters/student.py").write_text(replace_text(template, '"climb"]', '"left"]'))
    result = grade_cells(
        *cells,
        files={**climbing_weights, "wumpus_adapter.py": template},
        toml=FEW_EPISODES + "adapters = 'adapters'",
    )
    assert result.metrics["mean_score"] == -4


LOAD = "model.load_weights('saved.weights.h5')"


@pytest.mark.parametrize(
    "cell",
    [
        f"train()\nmodel.save_weights('saved.weights.h5')\n{LOAD}",
        f"{LOAD}\ntrain()",
        f"RETRAIN = False\nif RETRAIN:\n    train()\nelse:\n    {LOAD}",
        f"if os.path.exists('saved.weights.h5'):\n    {LOAD}\nelse:\n    train()",
    ],
)
def test_submitted_weights_are_evaluated_and_training_gives_the_evidence(
    grade_cells, climbing_weights, cell
):
    result = grade_cells(NETWORK, cell, files=climbing_weights, attempts=2)
    assert (result.metrics["mean_score"], result.metrics["training_steps"]) == (-1, 40)
    assert (result.status, result.score, len(result.attempts)) == ("graded", 90, 1)
    assert "saved-weights" in get_codes(result)


@pytest.mark.parametrize("cell", ["train()", "train()\nbuild().load_weights('saved.weights.h5')"])
def test_unused_weights_are_not_evaluated(grade_cells, climbing_weights, cell):
    result = grade_cells(NETWORK, cell, files=climbing_weights)
    assert (result.metrics["mean_score"], "retrained" in get_codes(result)) == (-4, True)
    assert result.metrics["training_steps"] > 40


def test_weights_with_no_training_code_need_review(grade_cells, climbing_weights):
    result = grade_cells(NETWORK, LOAD, "Belief()", files=climbing_weights)
    assert [finding.code for finding in result.review_findings] == ["training-not-seen"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("target.predict", "model.predict"),
        ("random.random() < 0.5", "random.random() < 0"),
        ("random.sample(memory, 8)", "[state]"),
    ],
)
def test_each_dqn_component_is_worth_a_third(grade_cells, old, new):
    assert (
        get_points(grade_cells(replace_text(NETWORK, old, new), "train()"))["deep-q-learning"]
        == 23.33
    )


@pytest.mark.parametrize(
    ("training", "expected_points", "expected_review_codes"),
    [
        ("pass", 0, []),
        ("for _ in range(10): model.fit(np.zeros((8, 72)), np.ones((8, 6)), verbose=0)", 0, []),
        ("train()\nmodel = build()", 0, ["other-network-trained"]),
        ("train()\ntarget.set_weights(model.get_weights())\nmodel = target", 15, []),
    ],
    ids=["untrained", "constant-targets", "other-network", "copy"],
)
def test_network_points_require_learning_from_episodes(
    grade_cells, training, expected_points, expected_review_codes
):
    agent = build_agent_source("(model.predict(np.zeros((1, 72))), 'climb')[1]")
    result = grade_cells(NETWORK, training, agent)
    assert get_points(result)["network"] == expected_points
    assert [finding.code for finding in result.review_findings] == expected_review_codes
    assert (result.score <= 40) == ("train()" not in training)


def test_an_agent_that_ignores_its_network_needs_review(grade_cells):
    result = grade_cells(NETWORK, "train()", build_agent_source("'climb'"))
    assert (get_points(result)["network"], result.status) == (0, "needs_review")


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ("'left'", {"loops", "never-leaves"}),
        ("'climb'", {"never-searches"}),
        (
            "'left' if percept.bump else 'forward'",
            {"ignores-breeze", "never-grabs", "loops", "never-leaves"},
        ),
    ],
)
def test_poor_behaviour_is_reported(grade_cells, answer, expected):
    assert get_codes(grade_cells(build_agent_source(answer), toml="settings.episodes = 200")) == {
        "never-trains",
        *expected,
    }


def test_a_claim_far_from_the_measured_score_is_reported(grade_cells):
    for claim, differs in (("Average score: 412.5", True), ("Average score: 3", False)):
        result = grade_cells(build_agent_source("'climb'"), saved_output=claim)
        assert ("claimed-score-differs" in get_codes(result)) == differs


def test_missing_dqn_components_are_reported(grade_cells):
    bare = replace_text(
        NETWORK,
        "random.randrange(6) if random.random() < 0.5 else 0",
        "0",
        "np.array(random.sample(memory, 8))",
        "state[None]",
        "target.predict",
        "model.predict",
    )
    result = grade_cells(bare, "train()", build_agent_source("'climb'"))
    assert {"never-explores", "no-replay", "no-target-network"} <= get_codes(result)
