"""`init` for any environment and for a rubric file, and repositories with several assignments."""

import subprocess
import tomllib
from xml.etree import ElementTree

import pytest

from grader.course.initial_bands import Baseline, propose_initial_bands
from grader.grading.config import load_config
from grader.sandbox.directories import write_files

# The rewarded action is the parity of the state.
PARITY_MODULE = b"""
import gymnasium as gym
import numpy as np

class Parity(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(4), gym.spaces.Discrete(2, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count, self.state = 0, int(self.np_random.integers(4))
        return self.state, {}

    def step(self, action):
        reward = float(action == 1 + self.state % 2)
        self.step_count, self.state = self.step_count + 1, (self.state + 1) % 4
        return self.state, reward, self.step_count == 20, False, {}
"""
GYM_RUBRIC = b"""# A comment.
format = 1
assignment = "gym-task"
data_files = ["maps/small.txt"]
[settings]
environment = "%b:Parity"
bands = [{ at_least = 18, share = 1.0 }]
"""


def list_files(directory):
    return {p.relative_to(directory): p.read_bytes() for p in directory.rglob("*") if p.is_file()}


def test_gym_task_gets_a_reference_that_learns_and_measured_bands(run_command, tmp_path):
    (tmp_path / "parity.py").write_bytes(PARITY_MODULE)
    output = run_command("init gym-task course --environment parity.py:Parity")
    assert ("The reference scored 20." in output, "grader calibrate" in output) == (True, True)
    settings = tomllib.loads((tmp_path / "course/rubric.toml").read_text())["settings"]
    assert [round(band["at_least"]) for band in settings["bands"]] == [18, 17, 14]
    run_command("release course")
    assert (tmp_path / "course/release/parity.py").read_bytes() == PARITY_MODULE


@pytest.mark.slow
@pytest.mark.parametrize("environment", ["Taxi-v3", "Blackjack-v1", "CartPole-v1", "Pendulum-v1"])
def test_gym_task_verifies(run_command, environment):
    assert "did not learn" not in run_command(f"init gym-task course --environment {environment}")
    assert "FAILS" not in run_command("verify course")


@pytest.mark.parametrize("score", [-200, -201.5, -199.99, 0.003, 8])
def test_reference_reaches_every_proposed_band(score):
    bands = propose_initial_bands(Baseline(mean=-200, standard_error=0), score)
    assert max(band.at_least for band in bands) == bands[0].at_least <= score


def test_top_band_leaves_a_margin_for_noise():
    bands = propose_initial_bands(Baseline(mean=0, standard_error=1), reference_score=4)
    assert 1 < bands[0].at_least <= 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gym-task"], "needs an environment"),
        (["gym-task", "--environment", 'No"Such\n-v0'], "could not be made"),
        (["wumpus", "--environment", "Taxi-v4"], "only to gym-task"),
        (["taxi-exampel"], "Did you mean 'taxi-example'?"),
        (["wumpus", "--name", "../outside"], "cannot be named"),
        (["wumpus", "--name", "vendor"], "cannot be named"),
    ],
)
def test_invalid_arguments_write_nothing(run_command, tmp_path, arguments, message):
    assert message in run_command(["init", *arguments, "course"], code=2)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("path", ["envs/parity.py", "../parity.py"])
def test_rubric_file_is_copied_with_the_files_that_it_names(run_command, tmp_path, path):
    files = {
        "week.toml": GYM_RUBRIC % path.encode(),
        "maps/small.txt": b"S.G",
        "reference/work.ipynb": b'{"nbformat": 4, "cells": []}',
        "samples/real-student.py": b"",
        path: PARITY_MODULE,
    }
    write_files(tmp_path / "old", files)
    run_command("init old/week.toml course")
    (tmp_path / "old" / path).unlink()
    config = load_config(str(tmp_path / "course/rubric.toml"), public=True)
    assert list(config.data_files.values()) == [b"S.G"]
    assert config.assignment.provided == {"parity": PARITY_MODULE.decode()}
    assert [path.name for path in tmp_path.glob("course/*/work.ipynb")] == ["work.ipynb"]
    assert not (tmp_path / "course/samples").exists()


def test_assignment_is_added_without_changing_the_repository(run_command, tmp_path):
    run_command("init wumpus course")
    before = list_files(tmp_path / "course")
    assert "Warning" not in run_command("init grid-world course/hw2")
    assert "is not empty" in run_command("init wumpus course --name hw2", code=2)
    after = list_files(tmp_path / "course")
    assert {path: data for path, data in after.items() if path.parts[0] != "hw2"} == before
    assert not list(tmp_path.glob("course/hw2/vendor"))
    private = ["hw2/.grader-secret", "hw2/submissions/a.ipynb", "hw2/results/grades.csv"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path / "course", check=True)
    command = ["git", "check-ignore", *private, "hw2/rubric.toml"]
    assert subprocess.check_output(command, cwd=tmp_path / "course", text=True).split() == private


def test_every_assignment_is_verified_and_released(run_command, tmp_path):
    (tmp_path / "large.toml").write_text(
        'format = 1\nassignment = "grid-world"\n[settings]\nsize = 5\n[training]\nattempts = 1'
    )
    assert "samples were left out" in run_command("init large.toml course --name hw2")
    run_command("init wumpus course --name hw1")
    run_command("release course --out public")
    assert [path.parent.name for path in sorted(tmp_path.glob("public/*/*.ipynb"))] == [
        "hw1",
        "hw2",
    ]
    (tmp_path / "course/hw1/rubric.toml").write_text("invalid")
    # The reference must be graded with this value, not with the one in its file.
    rubric = tmp_path / "course/hw2/rubric.toml"
    rubric.write_text(rubric.read_text().replace("size = 5", "size = 6"))
    output = run_command("verify course", code=1)
    assert "ok     hw2: The reference earns every automatic point" in output
    failures = ElementTree.parse(tmp_path / "course/junit.xml").findall(".//testcase[failure]")
    assert [case.get("file") for case in failures] == ["hw1/rubric.toml"]
