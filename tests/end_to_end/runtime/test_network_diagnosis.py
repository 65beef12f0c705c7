from textwrap import indent

import pytest
from helpers.notebooks import replace_text

CODES = {
    "diverged",
    "target-never-synced",
    "gradients-not-zeroed",
    "bounded-q-values",
    "loss-broadcasts",
    "bootstraps-past-terminal",
}
RUBRIC = """
[settings]
environment = "CartPole-v1"
episodes = 2
max_steps = 20
allow_hand_coded = true
bands = [{ at_least = 500, share = 1 }]
"""
LOOP = """
import random, gymnasium, numpy as np
agent = lambda observation: 0
env, buffer, step_count = gymnasium.make("CartPole-v1"), [], 0
sync()
while step_count < 260:
    state, done = env.reset()[0], False
    while not done:
        action = random.randrange(2)
        next_state, reward, done, _, _ = env.step(action)
        buffer.append((state, action, np.float32(reward), next_state, np.float32(done)))
        state, step_count = next_state, step_count + 1
        if step_count > 32:
            learn(*map(np.array, zip(*random.sample(buffer, 32))))
        if step_count % 20 == 0: sync()
"""
TORCH = """
import torch
from torch import nn
online, frozen = (nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 2)) for _ in range(2))
optimizer = torch.optim.Adam(online.parameters(), 0.01)
def sync(): frozen.load_state_dict(online.state_dict())
def learn(*batch):
    states, actions, rewards, next_states, dones = map(torch.as_tensor, batch)
    values = online(states).gather(1, actions[:, None]).squeeze(1)
    targets = rewards + 0.9 * (1 - dones) * frozen(next_states).detach().max(1).values
    loss = nn.functional.mse_loss(values, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
KERAS = """
import keras, tensorflow as tf
from keras.layers import Dense
online = keras.Sequential([keras.Input((4,)), Dense(32, "relu"), Dense(2, "linear")])
frozen, optimizer = keras.models.clone_model(online), keras.optimizers.Adam(0.01)
online.compile(optimizer, "mse")
def sync(): frozen.set_weights(online.get_weights())
"""
FIT = f"""{KERAS}
def learn(states, actions, rewards, next_states, dones):
    targets = online.predict_on_batch(states)
    next_values = frozen.predict_on_batch(next_states).max(1)
    targets[range(32), actions] = rewards + 0.9 * (1 - dones) * next_values
    online.train_on_batch(states, targets)
"""
TAPE = f"""{KERAS}
def learn(states, actions, rewards, next_states, dones):
    targets = rewards + 0.9 * (1 - dones) * tf.reduce_max(frozen(next_states), 1)
    with tf.GradientTape() as tape:
        values = tf.reduce_sum(online(states) * tf.one_hot(actions, 2), 1)
        loss = tf.reduce_mean(tf.square(targets - values))
    weights = online.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    online(states[:1])
"""
GRAPH = replace_text(TAPE, "def learn", "@tf.function\ndef learn", "    online(states[:1])\n", "")
TORCH_SOFTMAX = ("nn.Linear(32, 2)", "nn.Linear(32, 2), nn.Softmax(1)")
NO_SYNC_LOOP = replace_text(LOOP, "if step_count % 20 == 0: sync()", "")


@pytest.fixture
def diagnose_cells(grade_cells):
    def get_findings(*cells, toml="", **training):
        result = grade_cells(*cells, assignment="gym-task", toml=toml + RUBRIC, **training)
        assert result.points["runs-without-error"] == 10
        return {finding.code: finding for finding in result.findings if finding.code in CODES}

    return get_findings


@pytest.mark.parametrize("learner", [TORCH, FIT, GRAPH], ids=["torch", "fit", "graph"])
def test_a_sound_learner_has_no_findings(diagnose_cells, learner):
    assert not diagnose_cells(learner, LOOP)


def test_torch_faults_have_evidence_and_lines(diagnose_cells):
    learner = replace_text(
        TORCH, *TORCH_SOFTMAX, "optimizer.zero_grad()", "pass", ".squeeze(1)", ""
    )
    subclass = """
        class Network(nn.Sequential):
            def forward(self, states):
                return super().forward(states)
        frozen = Network(*frozen)
    """
    findings = diagnose_cells(learner, subclass, NO_SYNC_LOOP)
    assert {code: (finding.cell, finding.line) for code, finding in findings.items()} == {
        "bounded-q-values": (1, 8),
        "target-never-synced": (1, 9),
        "gradients-not-zeroed": (1, 12),
        "loss-broadcasts": (1, 12),
    }
    assert "(32, 32)" in findings["loss-broadcasts"].message


@pytest.mark.parametrize("learner", [TORCH, FIT], ids=["torch", "fit"])
def test_a_target_that_ignores_termination(diagnose_cells, learner):
    findings = diagnose_cells(replace_text(learner, " * (1 - dones)", ""), LOOP)
    assert set(findings) == {"bootstraps-past-terminal"}


@pytest.mark.parametrize("fast_keras", [True, False])
def test_keras_fit_faults(diagnose_cells, fast_keras):
    learner = replace_text(FIT, '"linear"', '"sigmoid"')
    findings = diagnose_cells(learner, NO_SYNC_LOOP, fast_keras=fast_keras)
    assert set(findings) == {"bounded-q-values", "target-never-synced"}


@pytest.mark.parametrize("learner", [TAPE, GRAPH], ids=["tape", "graph"])
def test_keras_custom_step_faults(diagnose_cells, learner):
    learner = replace_text(learner, '"linear"', '"relu"', "targets - ", "targets[:, None] - ")
    loop = replace_text(NO_SYNC_LOOP, "260", "140", "action = ", "online(state[None]); action = ")
    findings = diagnose_cells(learner, loop)
    assert set(findings) == {"bounded-q-values", "target-never-synced", "loss-broadcasts"}


@pytest.mark.parametrize(
    "edit", [("Adam(0.01)", "SGD(5.0)"), ("0.9 *", "9 *", "Adam(0.01)", "Adam(0.3)")]
)
def test_divergence(diagnose_cells, edit):
    loop = replace_text(LOOP, "% 20", "% 2")
    assert set(diagnose_cells(replace_text(FIT, *edit), loop)) == {"diverged"}


def test_the_initial_copy_in_a_sweep_is_not_a_sync(diagnose_cells):
    header = "for rate in [0.01]:\n    online.compile(keras.optimizers.Adam(rate), 'mse')"
    assert set(diagnose_cells(FIT, header + indent(NO_SYNC_LOOP, "    "))) == {
        "target-never-synced"
    }


def test_a_sync_interval_beyond_the_budget_is_not_a_fault(diagnose_cells):
    assert not diagnose_cells(
        FIT, replace_text(LOOP, "% 20", "% 5000", "260", "9000"), budget_steps=1500
    )


@pytest.mark.parametrize(
    "learner",
    [
        replace_text(
            TORCH,
            *TORCH_SOFTMAX,
            "nn.functional.mse_loss(values, targets)",
            "-(values.log() * rewards).mean()",
        ),
        replace_text(
            GRAPH, '"linear"', '"softmax"', "tf.square(targets - values)", "-tf.math.log(values)"
        ),
        replace_text(FIT, '"linear"', '"softmax"', '"mse"', '"categorical_crossentropy"'),
    ],
    ids=["torch", "graph", "fit"],
)
def test_a_policy_network_may_end_in_a_softmax(diagnose_cells, learner):
    assert not diagnose_cells(learner, LOOP)


def test_observation_does_not_change_training(diagnose_cells, read_stdout):
    report = "print(online.get_weights()[0].tobytes().hex(), random.random(), np.random.rand())"
    disable = """
        import sys
        sampler = sys.modules["grader.runtime.network_diagnosis.sampler"]
        sampler._MAX_SAMPLES = 0
    """
    diagnose_cells(FIT, LOOP, report)
    observed_output = read_stdout()
    assert not diagnose_cells(disable, FIT, LOOP, report)
    assert read_stdout() == observed_output
