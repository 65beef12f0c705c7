"""Drive a results directory as a user does: through the CLI, mark sheets and HTTP."""

import csv
import json
import signal
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from pathlib import Path

from werkzeug.serving import make_server

from grader.grading import attempt_runner
from grader.reports.publisher import PublishingResultStore
from grader.review.views import create_review_app
from helpers.notebooks import SMALL_MAZE

ESSAY_KEY = "design-defense"
_ATTEMPTS = {}


def replay_attempts(monkeypatch):
    """Run each distinct notebook once in a real kernel, and replay that attempt afterwards."""
    run_attempt = attempt_runner.run_attempt

    def run_cached(launcher, config, submission, number, *arguments):
        key = submission.all_code, number, config.rubric.assignment, str(config.rubric.settings)
        if key not in _ATTEMPTS:
            _ATTEMPTS[key] = run_attempt(launcher, config, submission, number, *arguments)
        return _ATTEMPTS[key]

    monkeypatch.setattr(attempt_runner, "run_attempt", run_cached)


def write_rubric(toml="", path="rubric.toml"):
    Path(path).write_text(f'format = 1\nassignment = "treasure-maze"\n{SMALL_MAZE}{toml}')


def read_rows(path):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return {row["student"]: row for row in csv.DictReader(file)}


def edit_sheet(path, student, cells):
    rows = read_rows(path)
    rows[student] |= cells
    with Path(path).open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[student]))
        writer.writeheader()
        writer.writerows(rows.values())


def read_history(student):
    path = Path("out", student, "marks.json")
    return json.loads(path.read_text())["history"] if path.exists() else []


@contextmanager
def run_review_server(output_directory, *options):
    """Yield the URL of a `grader review` subprocess, and kill it on exit."""
    arguments = [sys.executable, "-u", "-m", "grader", "review", output_directory, "--no-browser"]
    with subprocess.Popen([*arguments, *options], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.send_signal(signal.SIGKILL)


@contextmanager
def run_review_app(store, marker=""):
    """Yield the URL of the app in a thread, which starts seconds sooner than a subprocess."""
    app = create_review_app(store, lambda: None, marker)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.port}/"
    finally:
        server.shutdown()


def post_mark(student, key=ESSAY_KEY, **fields):
    """Save a mark as a newly loaded review page does."""
    client = create_review_app(PublishingResultStore(Path("out")), lambda: None).test_client()
    page = client.get(f"/student/{student}/").text
    body = {"key": key, "work": page.split('data-work="')[1].split('"')[0]}
    if "data-revision" in page:
        body["revision"] = int(page.split(f'data-key="{key}" data-revision="')[1].split('"')[0])
    return client.post(f"/student/{student}/", json=body | fields)


def export_results(run_command):
    """Return the exported grades and reports, each by Canvas id."""
    run_command("export out --to canvas")
    with Path("out/canvas-grades.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["ID"]]
    grades = {row["ID"]: float(grade) for row in rows if (grade := list(row.values())[-1])}
    with zipfile.ZipFile("out/canvas-feedback.zip") as archive:
        reports = {name.split("_")[1]: archive.read(name).decode() for name in archive.namelist()}
    return grades, reports
