"""Time 100 real TreasureMaze submissions, cycled from a directory with one subdirectory each."""

import itertools
import shutil
import statistics
import time

from timing import measure_command, print_row

from grader.storage.result_store import ResultStore


def run_benchmark(output_directory, submissions_directory):
    class_directory, results_directory = output_directory / "class", output_directory / "out"
    student_directories = sorted(path for path in submissions_directory.iterdir() if path.is_dir())
    for index, source in zip(range(100), itertools.cycle(student_directories)):
        shutil.copytree(source, class_directory / f"{index:03}")
    grade_arguments = ("grade", class_directory, "--out", results_directory, "--rubric")
    start_time = time.time()
    grading = measure_command(*grade_arguments, "treasure-maze")
    first_attempts = results_directory.glob("*/.attempts/0.json")
    first_pass_seconds = max(path.stat().st_mtime for path in first_attempts) - start_time
    print_row("100 real submissions: first attempts", "", f"{first_pass_seconds / 60:.1f} min")
    print_row("100 real submissions: total", "13 min", f"{grading.seconds / 60:.1f} min")

    rubric = output_directory / "rubric.toml"
    rubric.write_text('format = 1\nassignment = "treasure-maze"\ncriteria.treasure.points = 12')
    rescoring = measure_command(*grade_arguments, rubric)
    print_row("Rescoring those 100", "under 5 s", f"{rescoring.seconds:.1f} s")

    summaries = ResultStore(results_directory).list_summaries()[: len(student_directories)]
    passing_directories = [
        class_directory / summary.student
        for summary in summaries
        if summary.metrics.get("completion_rate") == 1 and summary.status == "graded"
    ]
    median_seconds = statistics.median(
        measure_command("check", directory, "--rubric", rubric, cwd=output_directory).seconds
        for directory in passing_directories[::2]
    )
    print_row(
        f"`check` on every second of the {len(passing_directories)} that reach 100%, median",
        "9 s",
        f"{median_seconds:.1f} s",
    )
