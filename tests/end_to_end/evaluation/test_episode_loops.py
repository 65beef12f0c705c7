"""Agents of any shape are evaluated through the notebook's own episode loop."""

import textwrap

import pytest
from helpers.notebooks import replace_text

# Four steps, each of which pays 1 for repeating the observation.
ECHO_ENV = """
import gymnasium
import numpy as np

class Echo(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, delay=0):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.history = [int(self.np_random.integers(3))]
        return self.history[-1], {"mask": np.ones(3, np.int8)}

    def step(self, action):
        reward = float(action == self.history[max(0, len(self.history) - 1 - self.delay)])
        self.history.append(int(self.np_random.integers(3)))
        return self.history[-1], reward, len(self.history) > 4, False, {"mask": np.ones(3, np.int8)}
"""
RUBRIC = """
[settings]
environment = "echo.py:Echo"
episodes = 20
options = {{ delay = {delay} }}
bands = [{{ at_least = 4, share = 1 }}]
"""
SETUP = """
import random
import gymnasium as gym
import numpy as np
from echo import Echo
env = Echo()
"""
TABLE = "Q = np.zeros((3, 3))"
CHOICE = "env.action_space.sample() if random.random() < 0.6 else Q[state].argmax()"
LOOP = f"""
for episode in range(60):
    state, info = env.reset()
    done = False
    while not done:
        action = {CHOICE}
        next_state, reward, done, _, info = env.step(action)
        Q[state, action] += 0.5 * (reward - Q[state, action])
        state = next_state
"""
TORCH_POLICY_GRADIENT = """
import torch
logits = torch.nn.Embedding(3, 3)
optimizer = torch.optim.Adam(logits.parameters(), 0.1)
for episode in range(100):
    state, done, loss = env.reset()[0], False, 0
    while not done:
        distribution = torch.distributions.Categorical(logits=logits(torch.tensor(state)))
        action = distribution.sample()
        state, reward, done, _, _ = env.step(action.item())
        loss = loss - (reward - 0.5) * distribution.log_prob(action)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
KERAS_NETWORK = """
import keras
network = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
network.compile(keras.optimizers.SGD(0.3), "mse")
for episode in range(60):
    state, done = np.eye(3)[[env.reset()[0]]], False
    while not done:
        values = network.predict(state, verbose=0)
        action = np.random.randint(3) if np.random.rand() <= 0.5 else values.argmax()
        observation, reward, done, _, _ = env.step(action)
        values[0, action] = reward
        network.fit(state, values, verbose=0)
        state = np.eye(3)[[observation]]
"""
STABLE_BASELINES = """
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import SubprocVecEnv
def train():
    shift = lambda env: gym.wrappers.TransformObservation(env, lambda s: (s + 1) % 3, None)
    envs = make_vec_env(Echo, 4, wrapper_class=shift, vec_env_cls=SubprocVecEnv)
    A2C("MlpPolicy", envs, learning_rate=0.01, gamma=0, policy_kwargs={"net_arch": []}).learn(2000)
train()
"""


def with_choice(choice):
    return replace_text(LOOP, CHOICE, choice)


SHAPES = {
    "table": [TABLE, LOOP],
    "local to a function": [f"def main():\n{textwrap.indent(TABLE + LOOP, '    ')}\nmain()"],
    "variable reused later": [TABLE, LOOP, "Q = None"],
    "imported generator function": [
        "from random import random as draw",
        TABLE,
        with_choice("random.randrange(3) if draw() < 0.6 else Q[state].argmax()"),
    ],
    "generator object and info": [
        "rng = np.random.default_rng(0)",
        TABLE,
        with_choice(
            "Q[state].argmax() if rng.random() > 0.6 else env.action_space.sample(info['mask'])"
        ),
    ],
    "global generator, local loop": [
        "rng = np.random.default_rng(0)",
        "def choose(values): return rng.integers(3) if rng.random() < 0.6 else values.argmax()",
        "def train():" + textwrap.indent(f"\n{TABLE}{with_choice('choose(Q[state])')}", "    "),
        "train()",
    ],
    "greedy below the threshold": [
        TABLE,
        with_choice("Q[state].argmax() if np.random.rand() < 0.5 else random.randrange(3)"),
    ],
    "weighted choice": [
        TABLE,
        with_choice("np.random.choice(3, p=0.2 + 0.4 * np.eye(3)[Q[state].argmax()])"),
    ],
    "random behaviour policy": [TABLE, with_choice("env.action_space.sample()")],
    "random behaviour policy, dictionary": [
        "Q = {s: np.zeros(3) for s in range(3)}",
        replace_text(with_choice("random.randrange(3)"), "[state, action]", "[state][action]"),
    ],
    "wrappers": [
        "env = gym.wrappers.TransformObservation(env, lambda state: 2 - state, None)",
        "env = gym.wrappers.TransformAction(env, lambda action: (action + 1) % 3, None)",
        TABLE,
        LOOP,
    ],
    "action chosen after the step": [
        TABLE,
        f"choose = lambda state: {CHOICE}",
        """
        for episode in range(60):
            state, _ = env.reset()
            action = choose(state)
            for step in range(4):
                next_state, reward, *_ = env.step(action)
                next_action = choose(next_state)
                Q[state, action] += 0.5 * (reward - Q[state, action])
                state, action = next_state, next_action
        """,
    ],
    "one loop over steps": [
        TABLE,
        f"""
        state, _ = env.reset()
        for step in range(250):
            action = random.randrange(3) if step < 50 else {CHOICE}
            next_state, reward, done, *_ = env.step(action)
            Q[state, action] += 0.5 * (reward - Q[state, action])
            state = next_state
            if done:
                state, _ = env.reset()
        """,
    ],
    "PyTorch policy gradient": [TORCH_POLICY_GRADIENT],
    "Keras network": [KERAS_NETWORK],
    "Stable-Baselines3": [STABLE_BASELINES],
}


@pytest.fixture
def grade_echo(grade_cells, tmp_path):
    (tmp_path / "echo.py").write_text(ECHO_ENV)

    def grade(*cells, delay=0, toml=""):
        return grade_cells(
            SETUP, *cells, assignment="gym-task", toml=toml + RUBRIC.format(delay=delay)
        )

    return grade


def get_finding(result, code):
    return next(finding for finding in result.findings if finding.code == code)


@pytest.mark.parametrize("shape", SHAPES)
def test_an_agent_is_evaluated_unedited(grade_echo, shape):
    result = grade_echo(*SHAPES[shape])
    assert (result.status, result.score) == ("graded", 100), result.findings


@pytest.mark.parametrize(
    ("begin", "remember"),
    [("frames = [state, state]", "frames.append(state)"), ("clear(state)", "push(state)")],
    ids=["in the loop", "through functions"],
)
def test_an_agent_keeps_its_memory_across_steps(grade_echo, begin, remember):
    cell = f"""
    env, frames = Echo(delay=1), []
    def push(state): frames.append(state)
    def clear(state): frames[:] = [state, state]
    for episode in range(60):
        state, done = env.reset()[0], False
        {begin}
        while not done:
            action = random.randrange(3) if random.random() < 0.4 else Q[frames[-2]].argmax()
            state, reward, done, *_ = env.step(action)
            Q[frames[-2], action] += 0.5 * (reward - Q[frames[-2], action])
            {remember}
    """
    result = grade_echo(TABLE, cell, delay=1)
    assert (result.status, result.score) == ("graded", 100), result.findings


def test_the_best_run_of_a_sweep_is_selected_and_shown(grade_echo):
    body = replace_text(TABLE + LOOP, "0.5 *", "rate *")
    result = grade_echo(f"for rate in [0, 0.5, 0]:\n{textwrap.indent(body, '    ')}")
    finding = get_finding(result, "evaluated-code")
    assert (result.score, finding.cell, finding.line) == (100, 2, 4)
    assert "run 2" in finding.message
    assert CHOICE in finding.snippet
    assert "+=" not in finding.snippet


def test_a_weak_agent_does_not_learn_during_evaluation(grade_echo):
    # The rate is 1 from the last episode on, so continued updates would soon make it perfect.
    loop = replace_text(LOOP, "0.5 *", "(episode == 59) *")
    result = grade_echo("Q = np.tile([0.5, 0.4, 0.3], (3, 1))", loop)
    assert 0 < result.metrics["mean_score"] < 3.3


def test_a_weak_agent_whose_policy_keeps_changing_gets_a_final_grade(grade_echo):
    # Each visit to state 1 or 2 lowers the chosen action's value, so that the next visit differs.
    loop = replace_text(
        with_choice("Q[state].argmax()"),
        *("range(60)", "range(400)"),
        *("+= 0.5 * (reward - Q[state, action])", "-= state > 0"),
    )
    result = grade_echo("Q = np.array([[0, 1, 0], [0, -999, 0], [0, 0, 0]])", loop)
    assert (result.status, result.points["performance"]) == ("graded", 0), result.findings


def test_a_step_before_the_step_loop_does_not_hide_the_training(grade_echo):
    first_step = "    if episode == 0:\n        state = env.step(0)[0]\n    done = False"
    result = grade_echo(TABLE, replace_text(LOOP, "    done = False", first_step))
    assert (result.score, result.metrics["training_steps"]) == (100, 240)


def test_a_baseline_does_not_use_up_the_budget(grade_echo):
    baseline = "for _ in range(70):\n    env.reset()\n    for _ in range(4): env.step(0)"
    result = grade_echo(baseline, TABLE, LOOP, toml="training.budget_steps = 300")
    assert (result.score, "budget-reached" in result.codes) == (100, False)


@pytest.mark.parametrize(
    "cells",
    [
        [TABLE, LOOP, "Q[:] = -Q"],
        [
            "Q = {str(s): np.zeros(3) for s in range(3)}",
            replace_text(
                with_choice("random.randrange(3)"), "[state, action]", "[str(state)][action]"
            ),
        ],
    ],
    ids=["table overwritten", "exploration cannot be turned off"],
)
def test_a_low_score_without_validation_needs_review(grade_echo, cells):
    result = grade_echo(*cells)
    assert (result.status, "policy-not-validated" in result.codes) == ("needs_review", True)


def test_a_blank_notebook_gets_a_final_grade(grade_echo):
    result = grade_echo("pass")
    assert (result.status, result.points["performance"]) == ("graded", 0)


def test_a_retired_id_and_the_animation(grade_cells, browser, tmp_path):
    toml = '[settings]\nenvironment = "Taxi-v3"\nepisodes = 2\n'
    toml += "bands = [{ at_least = 0, share = 1 }]"
    cell = "import gym\nenv = gym.make('Taxi-v3')\nenv.reset()\nfor _ in range(9): env.step(0)"
    result = grade_cells(cell, assignment="gym-task", toml=toml)
    assert result.metrics["mean_score"] == -200
    page = browser.new_page()
    page.goto((tmp_path / "out/student/report.html").as_uri())
    assert page.get_by_role("img", name="An animation of the episode").is_visible()
