"""Print the tables in docs/speed.md. Requires an idle machine.

Usage: python benchmarks/speed.py NEW_DIRECTORY [--submissions DIRECTORY] [--only SECTION ...]
"""

import argparse
from pathlib import Path

import features
import gym_steps
import large_class
import maze_steps
import other_assignments
import real_class
from timing import print_row

if __name__ == "__main__":
    sections = {
        "gym-steps": gym_steps.measure_steps,
        "check": gym_steps.measure_check,
        "maze-steps": lambda _: maze_steps.run_benchmark(),
        "real-class": lambda path: real_class.run_benchmark(path, arguments.submissions.resolve()),
        "other-assignments": lambda _: other_assignments.run_benchmark(),
        "large-class": large_class.run_benchmark,
        "features": features.run_benchmark,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--submissions", type=Path, help="TreasureMaze work, a directory each")
    parser.add_argument("--only", nargs="+", choices=sections, default=list(sections))
    arguments = parser.parse_args()
    print_row("Benchmark", "Target", "Measured")
    print("|---|---|---|")
    for name in arguments.only:
        if name != "real-class" or arguments.submissions:
            (directory := arguments.output_directory.resolve() / name).mkdir(parents=True)
            sections[name](directory)
