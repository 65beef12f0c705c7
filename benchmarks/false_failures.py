"""Measure how often correct notebooks fail: grade each on many seeds, one attempt per seed.

Usage: python benchmarks/false_failures.py PATH RUBRIC SEEDS [BUDGET]

PATH is a notebook, or a class that contains only correct submissions.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from grader.evaluation.statistics import estimate_false_failure_rate
from grader.grading import attempt_runner, pipeline
from grader.grading.config import load_config
from grader.sandbox.launcher import open_launcher


def grade_attempt(launcher, config, submission, attempt_index):
    attempt, _ = attempt_runner.run_attempt(launcher, config, submission, attempt_index)
    return attempt, pipeline.build_result(config, submission.student, submission, [attempt])


if __name__ == "__main__":
    path, rubric, seeds_argument, *budget_arguments = sys.argv[1:]
    seed_count = int(seeds_argument)
    config = load_config(
        rubric, budget_steps=int(budget_arguments[0]) if budget_arguments else None
    )
    failure_counts = []
    with open_launcher() as launcher, ThreadPoolExecutor(2) as pool:
        for submitted_files in pipeline.discover_class(config, Path(path)).submissions:
            submission = pipeline.load_submission(config, submitted_files)
            job = partial(grade_attempt, launcher, config, submission)
            attempts, results = zip(*pool.map(job, range(seed_count)), strict=True)
            failure_counts.append(sum(not attempt.assessment.succeeded for attempt in attempts))
            full_score_count = sum(
                result.score + result.pending_points == result.max_score for result in results
            )
            signed_steps = [
                attempt.training.steps if attempt.assessment.succeeded else -attempt.training.steps
                for attempt in attempts
            ]
            print(
                f"{submitted_files.student}: {failure_counts[-1]} failed, "
                f"{full_score_count} with full points; steps {signed_steps}",
                flush=True,
            )
    run_count = len(failure_counts) * seed_count
    print(f"{sum(failure_counts)} of {run_count} runs failed (negative steps above).")
    for attempt_count in range(1, 7):
        estimate = estimate_false_failure_rate(failure_counts, seed_count, attempt_count)
        print(f"All of {attempt_count} attempts fail: {estimate}")
