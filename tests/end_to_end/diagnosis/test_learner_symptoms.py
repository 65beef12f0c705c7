"""Faults that are seen from the environment's side and in tables, and sound learners."""

from statistics import fmean

import pytest
from helpers.notebooks import replace_text

RUBRIC = """
[settings]
environment = "CliffWalking-v1"
episodes = 10
max_steps = 30
allow_hand_coded = true
bands = [{ at_least = -1, share = 1 }]
"""
SETUP = """
import collections, random
import gymnasium as gym
import numpy as np
env = gym.make("CliffWalking-v1")
Q = np.zeros((48, 4))
alpha, gamma, epsilon = 0.5, 0.9, 0.6

def choose(s):
    return random.randrange(4) if random.random() < epsilon else int(np.argmax(Q[s]))
"""
UPDATE = "Q[s][a] += alpha * (r + gamma * max(Q[s2]) * (not done) - Q[s][a])"
LOOP = f"""
for episode in range(10_000):
    s, _ = env.reset()
    a, history = choose(s), []
    for t in range(60):
        s2, r, done, _, _ = env.step(a)
        a2 = choose(s2)
        {UPDATE}
        s = s2
        a = a2
        if done:
            break
    epsilon *= 0.96
"""
CODES = {
    "never-explores",
    "always-explores",
    "epsilon-not-decayed",
    "state-not-advanced",
    "stopped-early",
    "performance-collapsed",
    "diverged",
    "bootstraps-past-terminal",
    "wrong-update",
}
TABLE = "np.zeros((48, 4))"


@pytest.fixture
def grade_variant(grade_cells):
    """Grade the learner with each (old, new) pair of `edits` replaced."""

    def grade(*edits):
        cells = replace_text(f"{SETUP}#CELL{LOOP}", *edits).split("#CELL")
        return grade_cells(*cells, toml=RUBRIC, assignment="gym-task", budget_steps=8000)

    return grade


def get_symptoms(result):
    return {finding.code: finding for finding in result.findings if finding.code in CODES}


@pytest.mark.parametrize(
    ("code", "edits", "evidence", "line"),
    [
        ("never-explores", ("< epsilon", "< 0"), "highest-valued", 5),
        ("always-explores", ("< epsilon", "> epsilon"), "were random", 5),
        ("epsilon-not-decayed", ("epsilon *= 0.96", "epsilon * 0.96"), "were random", 5),
        ("state-not-advanced", ("s = s2", "pass"), "`s` kept its value", 5),
        ("stopped-early", ("10_000", "90"), "90 episodes", 2),
        (
            "performance-collapsed",
            ("epsilon *= 0.96", "epsilon *= 0.96; Q *= episode < 250; alpha *= episode < 250"),
            "fell to",
            2,
        ),
        ("bootstraps-past-terminal", (TABLE, "-np.ones((48, 4))", " * (not done)", ""), "alone", 7),
        ("wrong-update", ("max(Q[s2])", "max(Q[s])"), "from the current state", 7),
        ("wrong-update", (" - Q[s][a])", ")"), "does not subtract the old value", 7),
        ("wrong-update", ("Q[s][a] +=", "Q[s2][a] +="), "next state's row", 7),
        (
            "wrong-update",
            ("r + gamma", "r - gamma", "*= 0.96", "*= 0.96; alpha *= 0.999"),
            "subtracts the next state's value",
            7,
        ),
    ],
)
def test_a_fault_is_the_only_symptom_and_has_its_line(grade_variant, code, edits, evidence, line):
    symptoms = get_symptoms(grade_variant(*edits))
    # A wrong update may also diverge.
    assert set(symptoms) - ({"diverged"} if code == "wrong-update" else set()) == {code}
    assert evidence in symptoms[code].message
    assert (symptoms[code].cell, symptoms[code].line) == (2, line)


def test_divergence_is_reported_with_its_cause(grade_variant):
    table = "collections.defaultdict(lambda: [0.0] * 4)"
    symptoms = get_symptoms(grade_variant(TABLE, table, "Q[s][a] +=", "Q[s][a] -="))
    assert set(symptoms) == {"diverged", "wrong-update"}
    assert "wrong sign" in symptoms["wrong-update"].message


SOUND_VARIANTS = {
    "sarsa": ("max(Q[s2])", "Q[s2][a2]"),
    "expected-sarsa": ("max(Q[s2])", "((1 - epsilon) * max(Q[s2]) + epsilon * Q[s2].mean())"),
    "double-q": (
        "alpha, gamma,",
        "R = Q.copy()\nalpha, gamma,",
        "argmax(Q[s])",
        "argmax(Q[s] + R[s])",
        UPDATE,
        "A, B = random.sample([Q, R], 2); "
        "A[s, a] += alpha * (r + gamma * B[s2, A[s2].argmax()] - A[s, a])",
    ),
    "monte-carlo": (
        UPDATE,
        "history.append((s, a, r))",
        "    epsilon *= 0.96",
        "    G, epsilon = 0, epsilon * 0.96\n    for s, a, r in history[::-1]:\n"
        "        G = r + gamma * G; Q[s, a] += 0.1 * (G - Q[s, a])",
    ),
    "traces": (
        "choose(s), []",
        "choose(s), 0 * Q",
        UPDATE,
        "history *= 0.5; history[s, a] = 1; Q += 0.3 * (r + gamma * Q[s2, a2] - Q[s, a]) * history",
    ),
    "dyna": (
        UPDATE,
        "history.append((s, a, r, s2))\n"
        "        for x, u, y, x2 in history[-1:] + random.choices(history, k=2):\n"
        "            Q[x, u] += alpha * (y + gamma * max(Q[x2]) - Q[x, u])",
    ),
    "shaped-reward": ("(r + gamma", "(r / 10 + 0.01 * (s2 % 12 - s % 12) + gamma"),
}


@pytest.mark.parametrize("name", SOUND_VARIANTS)
def test_a_sound_algorithm_has_no_symptom(grade_variant, name):
    result = grade_variant(*SOUND_VARIANTS[name])
    assert not result.errors
    assert not get_symptoms(result)


def test_the_curve_has_the_spread_and_the_exploration_rate(grade_variant):
    result = grade_variant()
    assert not get_symptoms(result)
    curve = result.attempts[0].curve
    rates = [point.exploration_rate for point in curve if point.exploration_rate is not None]
    assert fmean(rates[:6]) == pytest.approx(0.5, abs=0.15)
    assert rates[-1] == 0
    assert curve[0].reward_deviation > curve[-2].reward_deviation == 0


def test_a_failing_monitor_changes_neither_training_nor_the_grade(grade_variant, read_stdout):
    table = (TABLE, "collections.defaultdict(lambda: np.random.rand(4))")
    report = (
        "*= 0.96",
        "*= 0.96\nprint(len(Q), sum(Q.values()), random.random(), np.random.rand())",
    )
    observed, expected_output = grade_variant(*table, *report), read_stdout()
    break_monitor = (
        "env = ",
        "from grader.runtime.diagnosis.run_sampler import RunSampler\n"
        "RunSampler.begin_window = None\nenv = ",
    )
    unobserved = grade_variant(*table, *report, *break_monitor)
    assert read_stdout() == expected_output
    assert (unobserved.score, unobserved.errors) == (observed.score, [])
    assert observed.attempts[0].curve[0].exploration_rate is not None
    assert unobserved.attempts[0].curve[0].exploration_rate is None


NETWORK = """
import random, torch
import gymnasium as gym
env = gym.make("CartPole-v1")
net = torch.nn.Linear(4, 2)
optimizer = torch.optim.SGD(net.parameters(), 0.001)
for episode in range(10_000):
    s, done = torch.tensor(env.reset()[0]), False
    while not done:
        a = random.randrange(2) if random.random() < 0.2 else int(net(s).argmax())
        observation, r, done, _, _ = env.step(a)
        optimizer.zero_grad()
        (net(torch.stack([s, s]))[0, a] - r).square().backward()
        optimizer.step()
        s = torch.tensor(observation)
"""


@pytest.mark.parametrize(
    ("codes", "edits"),
    [
        (set(), ()),
        ({"never-explores"}, ("< 0.2", "< 0")),
        ({"epsilon-not-decayed"}, ("< 0.2", "< 0.65")),
        ({"state-not-advanced"}, ("s = torch.tensor(observation)", "pass")),
    ],
)
def test_a_network_is_diagnosed_from_its_forward_passes(grade_cells, codes, edits):
    rubric = replace_text(RUBRIC, "CliffWalking", "CartPole", "-1,", "500,")
    cell = replace_text(NETWORK, *edits)
    result = grade_cells(cell, toml=rubric, assignment="gym-task", budget_steps=1500)
    assert set(get_symptoms(result)) == codes
