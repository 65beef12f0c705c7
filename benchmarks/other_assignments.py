"""Time one attempt at each of the other assignments, after the fork server has started."""

import time
from pathlib import Path

from timing import print_row

from grader.grading import attempt_runner, pipeline
from grader.grading.config import load_config
from grader.sandbox.launcher import open_launcher

SAMPLES_DIRECTORY = Path(__file__).parent.parent / "student_submissions"
SAMPLES_BY_ASSIGNMENT = {
    "grid-world": ("sample-zip",),
    "vacuum-world": ("sample-older-gym", "sample-pytorch"),
    "wumpus": ("sample-plain-dqn", "sample-pytorch"),
    "zombie-maze": ("sample-coarse-tiles",),
}


def measure_attempt_seconds(launcher, config, submitted_files):
    submission = pipeline.load_submission(config, submitted_files)
    # The warm-up attempt fills caches that a class shares, such as the baselines' episodes.
    attempt_runner.run_attempt(launcher, config, submission, 0)
    start_time = time.perf_counter()
    attempt_runner.run_attempt(launcher, config, submission, 0)
    return time.perf_counter() - start_time


def run_benchmark():
    with open_launcher() as launcher:
        for name, students in SAMPLES_BY_ASSIGNMENT.items():
            config = load_config(name)
            timings = [
                f"{files.student} {measure_attempt_seconds(launcher, config, files):.1f} s"
                for files in pipeline.discover_class(config, SAMPLES_DIRECTORY / name).submissions
                if files.student in students
            ]
            print_row(f"One attempt at {name}", "", ", ".join(timings))
