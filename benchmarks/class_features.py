"""Time the features whose cost may grow with the class: regrading, `pull` and `push`."""

import os
import time
import zipfile
from unittest import mock
from urllib.parse import quote, urljoin

import nbformat
import requests
from helpers.canvas_server import TOKEN, run_canvas_server
from helpers.notebooks import PASSING_CELLS, build_notebook
from helpers.results_directory import run_review_server, write_rubric
from timing import measure_command, print_row

from grader.grading.batch import grade_submission
from grader.grading.class_loader import load_class
from grader.grading.class_results import open_class_store
from grader.grading.config import load_config
from grader.grading.executors.factory import open_executor
from grader.grading.origin import Origin, save_origin

LATENCY_SECONDS = 0.02
# A lower bound on the time that an instructor takes to edit a cell.
EDITING_SECONDS = 6
# About 100 KB, the size of a short training log.
SAVED_OUTPUT = "Epoch: 001/999 | Loss: 0.0012 | Episodes: 140 | Win rate: 0.500\n" * 1500
NOTEBOOK = nbformat.writes(build_notebook(*PASSING_CELLS, saved_output=SAVED_OUTPUT)).encode()
_TEMPLATE = []


def write_class_results(path, directory):
    """Return a results directory for the identical submissions in `path`, and one of them.

    The notebook is graded once and its result is copied, since only later steps are timed.
    """
    rubric_path, results_directory = directory / "rubric.toml", directory / "results"
    write_rubric("[criteria.design-defense]\npoints = 0", rubric_path)
    config = load_config(str(rubric_path))
    submissions = load_class(config, path, None, None).submissions
    # Disposable files need not be durable.
    with open_class_store(config, results_directory) as store, mock.patch("os.fsync"):
        origin = Origin.from_arguments(str(rubric_path), path, None, None, None)
        save_origin(store, [files.student for files in submissions], origin)
        if not _TEMPLATE:
            with open_executor(config, jobs=1, confined=True) as executor:
                result = grade_submission(submissions[0], config, executor, store)
            _TEMPLATE.extend([result, store.load_executed_notebook(result.student)])
        result, executed = _TEMPLATE
        for files in submissions:
            update = {"student": files.student, "sender": files.sender}
            update["submission"] = str(files.entries[0].download_path)
            store.save(result.model_copy(update=update), executed)
    return results_directory, submissions[-1]


def measure_regrade(session, student_url, files, comment):
    """Return the seconds from the click on Regrade until the page with the new grade has loaded."""
    cells = [*PASSING_CELLS[:-1], f"{PASSING_CELLS[-1]}\n# {comment}"]
    body = {"work": files.compute_digest(), "file": str(files.entries[0].path), "cells": cells}
    start_time = time.perf_counter()
    progress = session.post(f"{student_url}/fix", json=body).json()
    while progress.get("is_running"):
        time.sleep(0.1)
        progress = session.get(f"{student_url}/fix-progress").json()
    if progress["message"] != "Regraded." or comment not in session.get(f"{student_url}/fix").text:
        raise SystemExit(f"The regrade of {files.student} failed: {progress['message']}")
    return time.perf_counter() - start_time


def measure_regrades(directory):
    for student_count in (10, 1000):
        (class_directory := directory / str(student_count)).mkdir()
        download_path = class_directory / "download.zip"
        with zipfile.ZipFile(download_path, "w", zipfile.ZIP_DEFLATED) as archive:
            for index in range(student_count):
                upload_time = f"Dec {1 + index // 60}, 2024 11{index % 60:02} AM"
                archive.writestr(f"{index}-7 - Sample {index} - {upload_time} - a.ipynb", NOTEBOOK)
        results_directory, files = write_class_results(download_path, class_directory)
        with run_review_server(results_directory) as url, requests.Session() as session:
            session.get(url).raise_for_status()
            session.headers["Origin"] = urljoin(url, "/").rstrip("/")
            student_url = urljoin(url, f"/student/{quote(files.student)}")
            page_seconds = session.get(f"{student_url}/fix").elapsed.total_seconds()
            time.sleep(EDITING_SECONDS)
            first, second = (
                measure_regrade(session, student_url, files, f"Edit {index}.") for index in (1, 2)
            )
        print_row(
            f"Regrade from the page, among {student_count:,}",
            "",
            f"page {page_seconds:.2f} s; first regrade {first:.1f} s, second {second:.1f} s",
        )


def print_lms_row(canvas, label, *arguments):
    canvas.request_paths.clear()
    seconds, student_count = measure_command(*arguments).seconds, len(canvas.submissions)
    request_rate = len(canvas.request_paths) / student_count
    print_row(
        f"{label}, {student_count} students",
        "",
        f"{seconds:.1f} s, {request_rate:.2f} requests per student",
    )


@mock.patch.dict(os.environ, GRADER_CANVAS_TOKEN=TOKEN)
def measure_lms_sync(directory):
    for student_count in (10, 300):
        pulled_directory = directory / str(student_count) / "pulled"
        with run_canvas_server() as canvas:
            canvas.page_size, canvas.latency_seconds = 100, LATENCY_SECONDS
            for user_id in range(101, 101 + student_count):
                canvas.add_student(user_id)
                canvas.submit_files(user_id, {"work.ipynb": NOTEBOOK})
            print_lms_row(canvas, "`pull`", "pull", canvas.url, "--out", pulled_directory)
            results_directory, _ = write_class_results(pulled_directory, pulled_directory.parent)
            for label in ("`push`", "`push` with nothing to send"):
                print_lms_row(canvas, label, "push", results_directory, canvas.url, "--yes")
            if None in canvas.get_grades().values():
                raise SystemExit(f"`grader push` did not send every grade of {results_directory}")
