"""Grade and mark a directory that `grader pull` wrote."""

from pathlib import Path

import nbformat

from grader.reports.publisher import PublishingResultStore
from grader.storage.marks import MarkInput
from helpers.notebooks import PASSING_CELLS, build_notebook
from helpers.results_directory import ESSAY_KEY, write_rubric

NOTEBOOK = nbformat.writes(build_notebook(*PASSING_CELLS)).encode()
LATE_POLICY = '[late]\ndue = 2027-01-01T12:00:00\nzone = "UTC"\npercent_per_day = 10\n'


def pull_and_grade(run_command, url, rubric=LATE_POLICY, essay_points=30):
    """Return the results by student, with each essay marked."""
    write_rubric(rubric)
    run_command(["pull", url, "--out", "pulled"])
    run_command("grade pulled --rubric rubric.toml --out out --jobs 1")
    results = PublishingResultStore(Path("out")).list_summaries()
    return {result.student: mark_essay(result.student, essay_points) for result in results}


def mark_essay(student, points):
    store = PublishingResultStore(Path("out"))
    mark = MarkInput(key=ESSAY_KEY, points=points, work=store.load_result(student).work)
    return store.save_marks(student, [mark])
