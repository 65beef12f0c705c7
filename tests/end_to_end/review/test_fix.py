"""Staff fix a copy of a submission, and regrade it from the review page."""

import re
import time
import zipfile
from pathlib import Path

import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.notebooks import PASSING_CELLS, QTRAIN, SETUP, TRAIN, replace_text, write_notebook
from helpers.results_directory import replay_attempts, run_review_server, write_rubric
from playwright.sync_api import expect

from grader.reports.publisher import PublishingResultStore
from grader.review.views import create_review_app

GRADE = "grade class --rubric rubric.toml --out out --attempts 1"
MISSPELT = (SETUP, replace_text(QTRAIN, "range(games)", "range(gamess)"), TRAIN)
MARKUP = "# </textarea><script>document.title = 'ran'</script>"


@pytest.fixture
def store(run_command, monkeypatch):
    replay_attempts(monkeypatch)
    write_rubric()
    write_notebook(Path("class/sample/work.ipynb"), *MISSPELT, MARKUP)
    run_command(GRADE)
    return PublishingResultStore(Path("out"))


def request_fix(store, method="POST", **fields):
    """Send the page's request, and wait for the regrade. Return the last message."""
    client = create_review_app(store, lambda: None).test_client()
    work = store.load_result("sample").work
    body = {"work": work, "file": "sample/work.ipynb", "cells": [*PASSING_CELLS, MARKUP]} | fields
    return send_request(client, "/student/sample/fix", method, body)


def send_request(client, url, method, body):
    progress = client.open(url, method=method, json=body).json
    while progress.get("is_running"):
        time.sleep(0.1)
        progress = client.get(f"{url}-progress").json
    return progress["message"]


def test_a_crash_is_fixed_from_the_page_and_the_fix_survives_a_regrade(store, browser, run_command):
    original = Path("class/sample/work.ipynb").read_bytes()
    assert "Crashed before training" in Path("out/index.html").read_text()
    page = browser.new_page()
    with run_review_server(store.directory) as url:
        page.goto(url)
        page.get_by_role("link", name="fix and regrade").click()
        assert Axe().run(page).response["violations"] == []
        selection = "e => e.value.slice(e.selectionStart, e.selectionEnd)"
        assert "range(gamess)" in page.get_by_label("Source of cell 2").evaluate(selection)
        page.get_by_role("button", name="Apply the proposed edit").click()
        page.get_by_text("Cell 4:").click()
        assert page.get_by_label("Source of cell 4").input_value() == MARKUP
        # Long enough for the progress to be seen.
        page.get_by_label("Source of cell 4").fill("import threading\nthreading.Event().wait(3)")
        page.get_by_label("Deduction").fill("lots")
        page.get_by_role("button", name="Regrade", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("must be a number from 0 to 100")
        page.get_by_label("Deduction").fill("2.5")
        page.get_by_label("Comment to the student").fill("One <typo>.")
        page.get_by_role("button", name="Regrade", exact=True).click()
        expect(page.get_by_role("status")).to_contain_text("cell 4", timeout=120_000)
        expect(page.locator("#grade")).to_contain_text("67.5 / 100", timeout=120_000)
        assert page.title() == "Fix and regrade"
    assert Path("class/sample/work.ipynb").read_bytes() == original
    run_command(GRADE)
    assert store.load_result("sample").score == 67.5
    page.goto(Path("out/sample/report.html").absolute().as_uri())
    for text in (
        "-    for game in range(gamess):",
        "+    for game in range(games):",
        "One <typo>.",
    ):
        expect(page.locator("main")).to_contain_text(text)


def test_a_fix_can_be_removed(store):
    score = store.load_result("sample").score
    assert (request_fix(store), store.load_result("sample").score) == ("Regraded.", 70)
    request_fix(store, "DELETE")
    assert (store.load_result("sample").score, store.load_result("sample").patch) == (score, None)


def test_a_fix_is_not_applied_to_a_new_submission(store, run_command):
    request_fix(store, deduction="10")
    write_notebook(Path("class/sample/work.ipynb"), *PASSING_CELLS)
    assert "have changed since this result" in request_fix(store)
    run_command(GRADE)
    result = store.load_result("sample")
    assert (result.score, result.status, result.patch) == (70, "needs_review", None)


def test_another_file_can_be_chosen(store, run_command):
    write_notebook(Path("class/sample/notes.ipynb"), "print('notes')")
    run_command(GRADE)
    assert "is not one of" in request_fix(store, file="../../rubric.toml")
    request_fix(store, file="sample/notes.ipynb", cells=["\n".join(PASSING_CELLS)])
    result = store.load_result("sample")
    assert (result.submission, result.score) == ("sample/notes.ipynb", 70)


def test_an_adapter_can_be_written(run_command):
    Path("rubric.toml").write_text('format = 1\nassignment = "wumpus"\nsettings.episodes = 20')
    write_notebook(Path("class/sample/work.ipynb"), "# A wumpus agent.\nleave = 'climb'")
    run_command(GRADE)
    store = PublishingResultStore(Path("out"))
    adapter = "class Agent:\n    def act(self, percept): return leave\nagent = Agent()"
    request_fix(store, cells=["# A wumpus agent.\nleave = 'climb'"], adapter=adapter)
    result = store.load_result("sample")
    assert (result.metrics["mean_score"], "+class Agent:" in result.patch.diff) == (-1, True)


def test_hidden_names_stay_out_of_the_page_and_its_requests(run_command, monkeypatch):
    write_rubric()
    cells = ["# By Zelda Quimby\nopen('Quimby/weights.txt')"]
    prefix = "class/70123-7 - Zelda Quimby - Dec 5, 2024 1149 AM - "
    write_notebook(Path(f"{prefix}zquimby.ipynb"), "print('notes')")
    with zipfile.ZipFile(f"{prefix}Quimby.zip", "w") as archive:
        archive.write(write_notebook(Path("zelda_maze.ipynb"), "import TreasureMaze", *cells))
    run_command(GRADE)
    store = PublishingResultStore(Path("out"))
    client = create_review_app(store, lambda: None, hide_names=True).test_client()
    url = re.search(r"/student/[^/]+/", client.get("/").text)[0] + "fix"
    page = client.get(url).text
    assert "FileNotFoundError" in page
    other_page = client.get(f"{url}?file=file-2.ipynb").text
    assert "notes" in other_page

    def refuse_write(path, _patch):
        raise PermissionError(f"Cannot write {path}.")

    body = {"work": store.list_summaries()[0].work, "file": "file-2.ipynb", "cells": ["pass"]}
    assert send_request(client, url, "POST", body) == "Regraded."
    assert store.list_summaries()[0].submission.endswith("zquimby.ipynb")
    monkeypatch.setattr("grader.review.regrading.save_patch", refuse_write)
    failure = send_request(client, url, "POST", body)
    assert "Cannot write" in failure
    # The editors hold the student's own source, unchanged.
    shown = re.sub(r"<textarea.*?</textarea>", "", f"{page} {other_page} {failure}", flags=re.S)
    assert not re.findall("zelda|quimby|70123", shown, re.IGNORECASE)
