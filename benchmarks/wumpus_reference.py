"""Score the reference Wumpus agent on new worlds, and time the evaluation.

Usage: python benchmarks/wumpus_reference.py [--retrain]

With --retrain, the notebook first trains under plain nbclient, and replaces its weights file.
"""

import secrets
import shutil
import sys
import tempfile
import time
from pathlib import Path

from nbclient import NotebookClient
from timing import print_row

from grader.assignments.wumpus import assignment
from grader.assignments.wumpus.weights import enable_training_flags
from grader.grading import attempt_runner, pipeline
from grader.grading.config import load_config
from grader.sandbox.launcher import open_launcher

REFERENCE_NOTEBOOK = Path(__file__).parent.parent / "reference_solutions/wumpus.ipynb"


def load_reference(episode_count):
    with tempfile.TemporaryDirectory() as directory:
        rubric = Path(directory, "rubric.toml")
        rubric.write_text(f'format = 1\nassignment = "wumpus"\nsettings.episodes = {episode_count}')
        config = load_config(str(rubric))
    config.assignment.hidden_seed = secrets.randbits(64)
    return config, pipeline.load_submission(
        config, pipeline.discover_class(config, REFERENCE_NOTEBOOK).submissions[0]
    )


def retrain_reference():
    config, submission = load_reference(1)
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "wumpus_cave.py").write_text(config.assignment.provided["wumpus_cave"])
        notebook = enable_training_flags(submission.notebook).to_nbformat()
        start_time = time.perf_counter()
        NotebookClient(notebook, resources={"metadata": {"path": directory}}).execute()
        print(f"Training: {(time.perf_counter() - start_time) / 60:.1f} minutes")
        shutil.copy(Path(directory, "wumpus.weights.h5"), REFERENCE_NOTEBOOK.parent)


def wrap_with_timer(evaluate):
    def evaluate_with_timer(*args, **kwargs):
        start_time = time.perf_counter()
        evaluation = evaluate(*args, **kwargs)
        seconds = time.perf_counter() - start_time
        print(f"Evaluating {evaluation.scorecard.episode_count:,} episodes: {seconds:.1f} s")
        return evaluation

    return evaluate_with_timer


if __name__ == "__main__":
    if "--retrain" in sys.argv:
        retrain_reference()
    assignment.evaluate_agent = wrap_with_timer(assignment.evaluate_agent)
    with open_launcher() as launcher:
        for episode_count in (1000, 20_000):
            attempt, _ = attempt_runner.run_attempt(launcher, *load_reference(episode_count), 0)
    (table,) = attempt.assessment.tables
    for row in (table.header, *table.rows):
        print_row(*row)
