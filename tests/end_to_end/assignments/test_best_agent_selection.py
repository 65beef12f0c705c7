import pytest
from helpers.notebooks import (
    PASSING_CELLS,
    QTRAIN,
    SETUP,
    SMALL_MAZE,
    get_codes,
    replace_text,
    reword_reference,
)

from grader.runtime.recorder import BudgetExhaustedInterrupt, TrainingRecorder

GRADIENT_STEP = """
import tensorflow as tf
def train_step(network, inputs, targets):
    for _ in range(2):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((network(inputs) - targets) ** 2)
        weights = network.trainable_variables
        network.optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
"""
CONSTANT_FIT = "model = build_model()\nmodel.fit(np.ones((4, 9)), np.eye(4)[[0] * 4], verbose=0)"


def get_selection_message(result):
    (finding,) = [f for f in result.findings if f.code == "best-agent-selected"]
    assert finding.minor
    return finding.message


@pytest.mark.parametrize("discarded", ["model = build_model()", CONSTANT_FIT])
def test_treasure_maze_evaluates_network_whose_variable_was_rebound(grade_cells, discarded):
    result = grade_cells(*PASSING_CELLS, discarded, toml=SMALL_MAZE)
    assert (result.status, result.score) == ("graded", 70)
    assert get_selection_message(result).endswith("trained agent 1.")


def test_treasure_maze_statistics_exclude_discarded_network(grade_cells):
    never_exploring = replace_text(QTRAIN, "< 0.3", "< 0", "epochs=4", "epochs=1")
    result = grade_cells(
        SETUP, never_exploring, "qtrain(build_model(), 3)", *PASSING_CELLS[1:], toml=SMALL_MAZE
    )
    assert (result.status, result.score) == ("graded", 70)
    assert get_codes(result) == {"best-agent-selected"}


def test_treasure_maze_finds_local_network_of_custom_training_step(grade_cells):
    qtrain = replace_text(
        QTRAIN,
        "model.fit(*replay.get_data(16), epochs=4, verbose=0)",
        "train_step(model, *replay.get_data(16))",
    )
    result = grade_cells(
        SETUP, GRADIENT_STEP, qtrain, "qtrain(build_model(), 20)", CONSTANT_FIT, toml=SMALL_MAZE
    )
    assert get_selection_message(result).endswith("trained agent 1.")


def test_vacuum_world_selects_network_for_each_experiment(grade_cells):
    reference = reword_reference("vacuum-world")
    result = grade_cells(reference, "del models\nmodel = build_model()", assignment="vacuum-world")
    assert (result.status, result.score) == ("graded", 100)
    assert "trained agent" in get_selection_message(result)


def test_grid_world_evaluates_agent_whose_variable_was_rebound(grade_cells):
    reference = reword_reference("grid-world", slice(-1)).replace("reward_x", "reward")
    discarded = "import copy\nagent = copy.deepcopy(agent)\nagent.q_table[...] = 0"
    result = grade_cells(reference, discarded, assignment="grid-world")
    assert (result.status, result.score) == ("graded", 70)
    assert get_selection_message(result).endswith("trained agent 1.")


def test_episodes_of_another_network_are_not_charged():
    recorder, main_weight, other_weight = TrainingRecorder(step_budget=10), object(), object()

    def train_network(weight, episode_count):
        for _ in range(episode_count):
            recorder.record_step(recorder.begin_episode(), 0, won=False)
            recorder.record_update(weight, batch_size=1)

    train_network(main_weight, 2)
    train_network(other_weight, 8)
    train_network(main_weight, 8)
    with pytest.raises(BudgetExhaustedInterrupt):
        train_network(main_weight, 1)
