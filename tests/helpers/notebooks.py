"""Small notebooks for the tests."""

import re
import time
from pathlib import Path
from textwrap import dedent

import nbformat
from nbformat import v4

ROOT = Path(__file__).parents[2]
SMALL_MAZE = '[settings]\nmaze = ["110", "011", "001"]\n'

SETUP = """
import random
import numpy as np
import keras
from TreasureMaze import TreasureMaze
from GameExperience import GameExperience

maze = np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])

def build_model():
    layers = [keras.Input((9,)), keras.layers.Dense(32), keras.layers.PReLU()]
    network = keras.Sequential([*layers, keras.layers.Dense(4)])
    network.compile(keras.optimizers.Adam(0.01), "mse")
    return network
"""

# Learns SMALL_MAZE within a second.
QTRAIN = """
def qtrain(model, games=80):
    world = TreasureMaze(maze)
    replay = GameExperience(model, max_memory=500)
    wins = []
    for game in range(games):
        # Practise from every start.
        world.reset(random.choice(world.free_cells))
        view, status = world.observe(), "not_over"
        while status == "not_over":
            # Explore now and then.
            explore = random.random() < 0.3
            move = random.randrange(4) if explore else int(np.argmax(replay.predict(view)))
            before = view
            view, reward, status = world.act(move)
            replay.remember([before, move, reward, view, status == "win"])
            # Learn from old moves too.
            model.fit(*replay.get_data(16), epochs=4, verbose=0)
        wins.append(status == "win")
    return wins
"""
TRAIN = "model = build_model()\nwins = qtrain(model)"
PASSING_CELLS = (SETUP, QTRAIN, TRAIN)


def build_notebook(*cells, saved_output=""):
    notebook = v4.new_notebook(cells=[v4.new_code_cell(dedent(cell).strip()) for cell in cells])
    if saved_output:
        notebook.cells[-1].outputs = [v4.new_output("stream", text=saved_output)]
    return notebook


def write_notebook(path, *cells, saved_output=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(build_notebook(*cells, saved_output=saved_output), path)
    return path


def replace_text(cell, *pairs):
    for old, new in zip(pairs[::2], pairs[1::2], strict=True):
        assert old in cell
        cell = cell.replace(old, new)
    return cell


def get_codes(result):
    return {finding.code for finding in result.findings}


def get_points(result):
    return {criterion.id: criterion.points for criterion in result.criteria}


def reword_reference(assignment, cells=slice(None)):
    """A reference solution's code under other names, so that it does not count as a copy."""
    notebook = nbformat.read(ROOT / f"reference_solutions/{assignment}.ipynb", 4)
    code = "\n".join(cell.source for cell in notebook.cells[cells] if cell.cell_type == "code")
    return re.sub(r"\b(total|reward|values|episode|view|_)\b(?!\()", r"\1_x", code)


def wait_until(condition):
    for _ in range(2400):
        if value := condition():
            return value
        time.sleep(0.05)
    raise AssertionError(f"Timed out waiting for {condition}")
