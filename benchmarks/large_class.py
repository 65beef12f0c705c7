"""Measure scaling to 1,000 students, on a synthetic Brightspace download."""

import io
import random
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import docx
import nbformat
from playwright.sync_api import sync_playwright
from timing import measure_command, print_row

from grader.similarity.pairs import find_similar_pairs
from grader.storage.result_store import ResultStore

REFERENCE_NOTEBOOK = Path(__file__).parent.parent / "reference_solutions/treasure-maze.ipynb"
TRAINING_LOG = "Epoch: 001/999 | Loss: 0.0012 | Episodes: 140 | Win rate: 0.500\n" * 1000
NAVIGATION_TIMER_SCRIPT = """void (window.latency = new Promise((resolve) => {
  let startTime, frameCount = 0;
  addEventListener("keydown", (event) => (startTime = event.timeStamp), { once: true });
  const stopTimer = () => resolve(performance.now() - startTime);
  document.addEventListener("load", () => {
    if (++frameCount === 2) requestAnimationFrame(stopTimer);
  }, true);
}))"""


def generate_notebook(rng):
    """Return notebook JSON of realistic size that defines a network but does not train it."""
    notebook = nbformat.read(REFERENCE_NOTEBOOK, 4)
    notebook.cells = notebook.cells[:-2]
    templates = ["a = b.{}(c, {})", "if a.{} > {}: b += 1", "c = [x.{} for x in range({})]"]
    attributes = ["sum", "max", "shape", "mean", "copy", "size", "pop"]
    lines = [
        rng.choice(templates).format(rng.choice(attributes), rng.randrange(99)) for _ in range(80)
    ]
    code = "\n    ".join(["def unused(a, b, c):", *lines]) + "\nmodel = build_model(maze)"
    output = nbformat.v4.new_output("stream", text=TRAINING_LOG)
    notebook.cells.append(nbformat.v4.new_code_cell(code, outputs=[output]))
    return nbformat.writes(notebook)


def write_download(directory, student_count):
    rng, document, essay = random.Random(0), docx.Document(), io.BytesIO()
    for _ in range(20):
        document.add_paragraph("A sample sentence about exploring a maze. " * 12)
    document.save(essay)
    archive_path = directory / f"{student_count}.zip"
    with zipfile.ZipFile(archive_path, "w", zipfile.ZIP_DEFLATED) as archive:
        for index in range(student_count):
            prefix = f"{index}-7 - Sample {index} - Dec 5, 2024 1149 AM"
            archive.writestr(f"{prefix} - work.ipynb", generate_notebook(rng))
            archive.writestr(f"{prefix} - defense.docx", essay.getvalue())
    return archive_path


def measure_navigation_latencies(results_directory):
    """Return the milliseconds from each key press until the next report and essay have loaded."""
    command = [sys.executable, "-u", "-m", "grader", "review", results_directory, "--no-browser"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(server.stdout.readline().split()[-1])
        page.get_by_text("Start marking").click()
        latencies = []
        for _ in range(30):
            # A lower bound on an instructor's reading time.
            page.wait_for_timeout(1500)
            page.evaluate(NAVIGATION_TIMER_SCRIPT)
            page.keyboard.press("n")
            latencies.append(page.evaluate("window.latency"))
        server.terminate()
    return latencies


def run_benchmark(output_directory):
    downloads = {size: write_download(output_directory, size) for size in (1, 21, 100, 1000)}

    def measure_grading(size, *options):
        return measure_command("grade", downloads[size], "--rubric", "treasure-maze", *options)

    single, batch = (
        measure_grading(size, "--out", output_directory / f"out-{size}", "--jobs", 1)
        for size in (1, 21)
    )
    overhead_seconds = (batch.seconds - single.seconds) / 20
    print_row("Overhead per submission", "under 1 s", f"{overhead_seconds:.2f} s")
    small, large = (
        measure_grading(size, "--out", output_directory / f"out-{size}") for size in (100, 1000)
    )
    print_row(
        "Grader process memory and time, from 100 to 1,000 students",
        "within 2x, and 10x",
        f"{small.peak_memory_mb:.0f} to {large.peak_memory_mb:.0f} MB, {small.seconds:.0f} to "
        f"{large.seconds:.0f} s",
    )
    dry_run = measure_grading(1000, "--dry-run")
    print_row(
        "Reading a download of 1,000",
        "30 s, 500 MB",
        f"{dry_run.seconds:.1f} s, {dry_run.peak_memory_mb:.0f} MB",
    )
    results_directory = output_directory / "out-1000"
    start_time = time.perf_counter()
    find_similar_pairs(ResultStore(results_directory).load_sources(), {}, set())
    print_row("Similarity among 1,000", "under 60 s", f"{time.perf_counter() - start_time:.1f} s")
    latencies = measure_navigation_latencies(results_directory)
    print_row(
        "`review` navigation among 1,000",
        "under 200 ms",
        f"median {statistics.median(latencies):.0f} ms, slowest of 30 {max(latencies):.0f} ms",
    )
