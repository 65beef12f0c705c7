import tomllib

import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.notebooks import QTRAIN, SETUP, SMALL_MAZE, write_notebook

from grader.config.reference_curve import load_reference_curve

ENVIRONMENT = """
import gymnasium as gym

class Matching(gym.Env):
    observation_space = action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return 0, {}

    def step(self, action):
        reward = (action == (self.step_count + 1) % 4) + self.np_random.normal(0, 0.1)
        self.step_count += 1
        return self.step_count % 4, float(reward), self.step_count == 4, False, {}
"""
LEARNER = """
import random
import numpy as np
from matching import Matching

env, table = Matching(), np.zeros((4, 4))
for episode in range(100):
    state, _ = env.reset()
    done = False
    while not done:
        action = random.randrange(4) if random.random() < 0.5 else int(table[state].argmax())
        next_state, reward, done, _, _ = env.step(action)
        table[state, action] += 0.5 * (reward - table[state, action])
        state = next_state
"""
TITLE = "<script>Matching</script>"
RUBRIC = f"""
format = 1
assignment = "gym-task"
title = "{TITLE}"
[training]
budget_steps = 200
max_budget_factor = 1
[settings]
environment = "matching.py:Matching"
allow_hand_coded = true
episodes = 20
bands = [{{ at_least = 50, share = 1 }}, {{ at_least = 0, share = 0.5 }}]
"""
COMMAND = "calibrate --seeds 3 --jobs 1"


@pytest.fixture
def create_repository(tmp_path):
    def write_repository(code, rubric=RUBRIC):
        (tmp_path / "matching.py").write_text(ENVIRONMENT)
        (tmp_path / "rubric.toml").write_text(rubric)
        write_notebook(tmp_path / "reference/solution.ipynb", code)

    return write_repository


def assert_accessible(page, path):
    page.goto(path.as_uri())
    assert Axe().run(page).response["violations"] == []
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.locator("script").count() == 0


def test_proposal_plot_and_reference_curve(create_repository, run_command, tmp_path, browser):
    # It learns only after 200 steps, so the rubric's budget is too small.
    create_repository(LEARNER.replace("+= 0.5 *", "+= 0.5 * (episode > 50) *"))
    output = run_command(COMMAND)
    proposal = tomllib.loads(output[output.index("# Current") : output.index("Wrote")])
    assert proposal["training"] == {"budget_steps": 1200, "attempts": 3}
    top, lower = (band["at_least"] for band in proposal["settings"]["bands"])
    # A random agent scores 1, and an optimal one 4.
    assert 1.5 < lower < top < 4
    assert "On the same seeds, 400 steps gave" in output
    assert "Current settings: 3 of 3 runs failed" in output
    assert "Proposed settings: 0 of 3 runs failed" in output
    assert "may reach one of the current bands" in output
    # Each run has its own evaluation episodes, so equal policies get different scores.
    low, _, high = output.split("The reference scored ")[1].split()[:3]
    assert float(low) < float(high.rstrip("."))
    assert (tmp_path / "rubric.toml").read_text() == RUBRIC
    assert load_reference_curve(tmp_path)[-1].step == 400

    page = browser.new_page(viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert_accessible(page, tmp_path / "calibration.html")
    assert TITLE in page.inner_text("h1")
    assert page.locator("svg.chart").count() == 4

    run_command("grade reference --rubric rubric.toml --out out --attempts 1 --jobs 1")
    assert_accessible(page, tmp_path / "out/solution/report.html")
    assert "Reference solution" in page.locator("svg.chart").first.text_content()


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("from matching import Matching\nagent = lambda state: 0", "Nothing to calibrate"),
        ("raise ValueError('bad')", "left no trained agent"),
        (LEARNER.replace("(reward -", "(-reward -"), "no band can separate them"),
    ],
    ids=["no-training", "crash", "no-learning"],
)
def test_no_proposal(create_repository, run_command, tmp_path, code, expected):
    create_repository(code)
    assert expected in run_command(COMMAND, code=1)
    assert load_reference_curve(tmp_path) == []


def test_reference_that_never_succeeds(create_repository, run_command):
    # With negated rewards, the agent learns to avoid the treasure.
    training = QTRAIN.replace("move, reward, view,", "move, -reward, view,")
    create_repository(
        f"{SETUP}{training}model = build_model()\nqtrain(model, games=10)",
        f'format = 1\nassignment = "treasure-maze"\n{SMALL_MAZE}',
    )
    assert "never succeeded in 3 runs" in run_command(COMMAND, code=1)


def test_invalid_repository(run_command, tmp_path):
    assert "is not a directory" in run_command("calibrate missing", code=2)
    assert "has no rubric.toml" in run_command("calibrate", code=2)
    (tmp_path / "week-1").mkdir()
    (tmp_path / "week-1/rubric.toml").write_text('format = 1\nassignment = "grid-world"')
    assert "one assignment: week-1" in run_command("calibrate", code=2)
    assert "exactly one notebook" in run_command("calibrate week-1", code=2)
