"""Compare a step of TreasureMaze, in two generations of its starter, with plain nbclient."""

from step_comparison import compare_step

from grader.grading.config import load_config
from grader.sandbox.launcher import open_launcher

# The starter's first GameExperience calls predict once per state: 64 calls per batch.
UNBATCHED_REPLAY_PATCH = """

def _build_batch_per_state(self, data_size=10):
    transitions = self.sample(min(data_size, len(self.memory)))
    values, next_values = (
        np.array([self.predict(transition[index]) for transition in transitions])
        for index in (0, 3)
    )
    inputs = np.concatenate([transition[0] for transition in transitions])
    return inputs, self._targets(transitions, values, next_values)

GameExperience._from_model = _build_batch_per_state
"""

SETUP_CELL = """
import random
import keras, numpy as np, tensorflow as tf
from keras.layers import Dense, PReLU, ReLU
from GameExperience import GameExperience
from step_timer import StepTimer
from TreasureMaze import TreasureMaze

model = keras.Sequential([keras.Input((64,)), {layers}, Dense(4)])
model.compile(optimizer="adam", loss="mse")
env = TreasureMaze({maze})
"""
UPDATE_CELLS = {
    "A": """
replay = GameExperience(model, max_memory=512)

def update_model():
    inputs, targets = replay.get_data(data_size=32)
    model.fit(inputs, targets, epochs=8, batch_size=16, verbose=0)
    model.evaluate(inputs, targets, verbose=0)
""",
    "C": """
replay = GameExperience(model, keras.models.clone_model(model), max_memory=512)
loss_function, optimizer = keras.losses.MeanSquaredError(), keras.optimizers.Adam()

@tf.function
def train_step(x, y):
    with tf.GradientTape() as tape:
        loss = loss_function(y, model(x, training=True))
    weights = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
    return loss

def update_model():
    train_step(*replay.get_data(batch_size=32))
""",
}
TIMING_CELL = """
def collect_transition(policy):
    if env.game_status() != "not_over":
        env.reset(random.choice(env.free_cells))
    state = env.observe()
    action = policy(state)
    next_state, reward, status = env.act(action)
    replay.remember([state, action, reward, next_state, status != "not_over"])

def run_step():
    collect_transition(lambda state: int(np.argmax(replay.predict(state))))
    update_model()

for _ in range(512):
    collect_transition(lambda state: random.randrange(4))
timer = StepTimer()
while timer.is_running:
    run_step()
    timer.record_step()
"""
NETWORKS = {
    "64-64-64-4, PReLU": "Dense(64), PReLU(), Dense(64), PReLU()",
    "64-48-40-4, ELU": "Dense(48, activation='elu'), Dense(40, activation='elu')",
    "64-100-50-4, ReLU": "Dense(100), ReLU(), Dense(50), ReLU()",
    "64-128-64-4, ReLU": "Dense(128), ReLU(), Dense(64), ReLU()",
}
TARGETS = {"A": "10,000x", "C": "10x"}


def run_benchmark():
    config = load_config("treasure-maze", budget_steps=10**9)
    modules = dict(config.assignment.provided)
    modules["GameExperience"] += UNBATCHED_REPLAY_PATCH
    with open_launcher() as launcher:
        for generation, target in TARGETS.items():
            for network, layers in NETWORKS.items():
                setup = SETUP_CELL.format(layers=layers, maze=config.assignment.settings.maze)
                compare_step(
                    launcher,
                    config,
                    [setup, UPDATE_CELLS[generation], TIMING_CELL],
                    name=f"TreasureMaze generation {generation}, {network}",
                    target=target,
                    plain_modules=modules.items(),
                )
