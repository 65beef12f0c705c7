import json
import os
import re
import subprocess
import sys
from textwrap import dedent

import pytest
from helpers.notebooks import ROOT, get_points, replace_text

from grader.models.errors import GraderError

GUESSING = """
import gymnasium

class Guess(gymnasium.Env):
    def __init__(self, sides):
        self.observation_space = self.action_space = gymnasium.spaces.Discrete(sides)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.shown, self.left = int(self.np_random.integers(self.action_space.n)), 3
        return self.shown, {}

    def step(self, action):
        self.left -= 1
        return self.shown, -1 - (action != self.shown), not self.left, False, {}
"""
OWN_CLASS = """
[settings]
environment = "guessing.py:Guess"
options = { sides = 3 }
bands = [{ at_least = -3, share = 1 }, { at_least = -5.5, share = 0.5 }]
"""


def run_grader(directory, rubric):
    command = [
        sys.executable,
        "-m",
        "grader",
        "grade",
        "submissions",
        "--rubric",
        rubric,
        "--out",
        "results",
    ]
    environment = os.environ | {"PYTHONPATH": str(directory)}
    subprocess.run(command, cwd=directory, env=environment, check=True, capture_output=True)
    return json.loads((directory / "results/sample/result.json").read_text())


@pytest.mark.slow
def test_the_cartpole_example_in_the_docs(tmp_path):
    page = (ROOT / "docs/your-own-assignment.md").read_text()
    rubric, student, _ = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    (tmp_path / "cartpole.toml").write_text(rubric)
    (tmp_path / "submissions").mkdir()
    (tmp_path / "submissions/sample.py").write_text(student)
    result = run_grader(tmp_path, "cartpole.toml")
    assert (result["status"], result["score"]) == ("graded", 100)


@pytest.mark.parametrize(
    ("agent", "performance"),
    [
        ("agent = lambda shown: shown", 70),
        ("import numpy, guessing\nagent = numpy.eye(guessing.Guess(3).action_space.n)", 70),
        ("agent = lambda shown: 0", 35),
        # Giving up at once would avoid every step's cost.
        ("agent = lambda shown: 7", 0),
    ],
)
def test_an_environment_in_the_instructors_own_file(grade_cells, tmp_path, agent, performance):
    (tmp_path / "guessing.py").write_text(GUESSING)
    assert (
        get_points(grade_cells(agent, assignment="gym-task", toml=OWN_CLASS))["performance"]
        == performance
    )


LEARNING_RUBRIC = f"""{OWN_CLASS}
allow_hand_coded = true
[criteria]
experience-replay.points = 1
target-network.points = 1
exploration.points = 1
"""
TABLE_LEARNER = """
import random, numpy as np, guessing
env, returns = guessing.Guess(3), []
for episode in range(20):
    env.reset()
    returns.append(env.step(env.action_space.sample())[1])
values = np.zeros((3, 3))
for episode in range(60):
    state, done = env.reset()[0], False
    while not done:
        action = random.randrange(3) if random.random() < 0.3 else values[state].argmax()
        _, reward, done, _, _ = env.step(action)
        values[state, action] += 0.5 * (reward - values[state, action])
"""
NETWORK_LEARNER = """
import random, keras, numpy as np, guessing
env, buffer, rows = guessing.Guess(3), [], np.eye(3)
agent = keras.Sequential([keras.Input((3,)), keras.layers.Dense(3)])
agent.compile(keras.optimizers.Adam(0.1), "mse")
frozen = keras.models.clone_model(agent)
for episode in range(30):
    frozen.set_weights(agent.get_weights())
    state, done = env.reset()[0], False
    while not done:
        action = random.randrange(3)
        _, reward, done, _, _ = env.step(action)
        buffer.append((state, action, reward))
        states, actions, rewards = np.array(random.choices(buffer, k=8)).T
        targets = frozen.predict(rows[states])
        targets[range(len(states)), actions] = rewards
        agent.train_on_batch(rows[states], targets)
"""


@pytest.mark.parametrize(
    ("code", "expected_points"),
    [
        (TABLE_LEARNER, [0, 0, 1]),
        (replace_text(TABLE_LEARNER, "< 0.3", "< 0"), [0, 0, 0]),
        (
            replace_text(TABLE_LEARNER, "random.randrange(3)", "int(3 * random.random())"),
            [0, 0, None],
        ),
        (NETWORK_LEARNER, [1, 1, 1]),
        (replace_text(NETWORK_LEARNER, "frozen.predict", "agent.predict", "k=8", "k=1"), [0, 0, 1]),
        (NETWORK_LEARNER + "agent = lambda shown: shown", [None, None, 1]),
    ],
    ids=["table", "random-baseline", "untracked-draw", "dqn", "online-network", "unused-network"],
)
def test_learning_criteria(grade_cells, tmp_path, code, expected_points):
    (tmp_path / "guessing.py").write_text(GUESSING)
    result = grade_cells(code, assignment="gym-task", toml=LEARNING_RUBRIC)
    points = get_points(result)
    names = ("experience-replay", "target-network", "exploration")
    assert [points[name] for name in names] == expected_points
    assert (result.final_score is None) == (None in expected_points)


@pytest.mark.parametrize(
    ("adapter", "status", "performance"),
    [
        ("agent = lambda shown: (values[shown].argmax() + 1) % 3", "graded", 0),
        ("agent = lambda shown: values[shown].argmax()", "graded", 70),
        ("policy = values", "needs_review", 0),
    ],
)
def test_an_adapter_replaces_discovery(grade_cells, tmp_path, adapter, status, performance):
    (tmp_path / "guessing.py").write_text(GUESSING)
    files = {"gym_adapter.py": adapter}
    result = grade_cells(TABLE_LEARNER, files=files, assignment="gym-task", toml=OWN_CLASS)
    assert (result.status, get_points(result)["performance"]) == (status, performance)
    assert "exploration" not in get_points(result)


def test_continuous_actions(grade_cells):
    toml = 'settings = { environment = "Pendulum-v1", bands = [{ at_least = 0, share = 1 }] }'
    result = grade_cells(
        "agent = lambda observation: -9 * observation[2]", assignment="gym-task", toml=toml
    )
    assert get_points(result)["plays-episodes"] == 20


def test_an_unknown_environment_fails_rubric_validation(make_config):
    with pytest.raises(GraderError, match=r"settings\.environment: CartPoll-v1 could not be made"):
        make_config(
            'settings = { environment = "CartPoll-v1", bands = [{ at_least = 0, share = 1 }] }',
            "gym-task",
        )


def test_another_package_adds_an_assignment(tmp_path):
    files = {
        "sample_plugin/__init__.py": "",
        "sample_plugin/probe.py": """
            from grader.runtime import probe
            class Probe(probe.Probe):
                def get_answer(self):
                    return self.namespace["answer"]
        """,
        "sample_plugin/assignment.py": """
            from grader.assignments.base import Assignment
            from grader.models.assessment import Assessment, Measurement
            from grader.models.record import Record
            from grader.models.requests import Request
            from grader.submissions.submission import Relevance

            class GetAnswer(Request[int]):
                pass

            class Riddle(Assignment):
                settings_type = Record
                measured_criteria = ("answer",)
                probe = "sample_plugin.probe"
                def classify_relevance(self, code):
                    return Relevance.SOLUTION
                def evaluate(self, runner, submission):
                    return runner(submission.notebook, lambda client: client.call(GetAnswer()))
                def assess(self, run, submission):
                    is_correct = run.evaluation == 42
                    answer = Measurement(fraction=is_correct, evidence="", basis="verified")
                    return Assessment(
                        measurements={"answer": answer}, succeeded=True, trained=False, summary=""
                    )
        """,
        "sample_plugin/rubric.toml": """
            format = 1
            assignment = "riddle"
            title = "Riddle"
            training = { budget_steps = 1, attempts = 1 }
            criteria.answer.points = 7
        """,
        "sample_plugin-1.dist-info/METADATA": "Name: sample-plugin\nVersion: 1",
        "sample_plugin-1.dist-info/entry_points.txt": """
            [rl_grader.assignments]
            riddle = sample_plugin.assignment:Riddle
        """,
        "submissions/sample.py": "answer = 6 * 7",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(dedent(text))
    assert run_grader(tmp_path, "riddle")["score"] == 7
