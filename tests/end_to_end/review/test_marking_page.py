"""The review pages in a browser, for one marker and for a team. All share one graded class."""

import json
import re
import shutil
from contextlib import ExitStack, nullcontext
from pathlib import Path
from urllib.parse import urljoin, urlsplit

import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.downloads import CRASHING_NOTEBOOK, PASSING_NOTEBOOK, build_zip
from helpers.results_directory import (
    export_results,
    post_mark,
    read_history,
    read_rows,
    run_review_app,
    run_review_server,
    write_rubric,
)
from playwright.sync_api import expect
from typer.testing import CliRunner

from grader.cli import app
from grader.reports.publisher import PublishingResultStore

pytestmark = pytest.mark.xdist_group("marking-page")

ONE, THREE, TWO = "sampleone (101)", "samplethree (103)", "sampletwo (102)"
LONG_ESSAY = "By One Sample.\n\n" + "A sample paragraph.\n\n" * 200
SAMPLE_PDF = (
    b"%PDF-1.4\n1 0 obj<</Type/Catalog/Pages 2 0 R>>endobj\n"
    b"2 0 obj<</Type/Pages/Kids[3 0 R]/Count 1>>endobj\n"
    b"3 0 obj<</Type/Page/Parent 2 0 R/MediaBox[0 0 600 4000]>>endobj\n"
    b"trailer<</Root 1 0 R>>"
)
CLASS_FILES = {
    "sampleone_101_11_sampleone-work.ipynb": PASSING_NOTEBOOK,
    "sampleone_101_12_sampleone-essay.md": LONG_ESSAY,
    "sampletwo_LATE_102_21_work.ipynb": CRASHING_NOTEBOOK,
    "samplethree_LATE_103_31_work.ipynb": CRASHING_NOTEBOOK,
    "samplethree_LATE_103_32_essay.pdf": SAMPLE_PDF,
}
SECOND_MANUAL_CRITERION = '\n[criteria.style]\ntitle = "Style"\npoints = 10\nmanual = true\n'


@pytest.fixture(scope="module")
def graded_class(launcher, tmp_path_factory):
    directory = tmp_path_factory.mktemp("class")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory)
        patch.setattr(
            "grader.grading.executors.local.open_launcher", lambda _: nullcontext(launcher)
        )
        write_rubric(SECOND_MANUAL_CRITERION)
        build_zip(CLASS_FILES, directory / "download.zip")
        invocation = CliRunner().invoke(app, "grade download.zip --rubric rubric.toml --out out")
    assert invocation.exit_code == 0, invocation.output
    return directory / "out"


@pytest.fixture
def store(graded_class, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return PublishingResultStore(shutil.copytree(graded_class, tmp_path / "out"))


@pytest.fixture
def open_page(store, browser):
    """Start a review server with `options`, and return a page at the overview or at `student`."""
    script_errors = []
    with ExitStack() as stack:

        def open_review(student=None, *options, marker=""):
            page = stack.enter_context(browser.new_context()).new_page()
            page.on("pageerror", lambda error: script_errors.append(error))
            server = (
                run_review_server("out", *options) if options else run_review_app(store, marker)
            )
            page.goto(stack.enter_context(server))
            if student:
                go_to_student(page, student)
            return page

        yield open_review
    assert script_errors == []


def go_to_student(page, student):
    page.goto(urljoin(page.url, f"/student/{student}/"))


def assert_accessible(page):
    violations = Axe().run(page, options={"iframes": False}).response["violations"]
    assert [(v["id"], v["nodes"][0]["html"]) for v in violations] == []


def press_keys(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def wait_until_saved(page):
    expect(page.locator("#saved")).to_have_text("Saved.")


def get_report(page):
    return page.frame_locator("[title=Report]")


def override_points(page, key, points):
    form = page.locator(f"form[data-key={key}]")
    form.locator("[name=reason]").fill("Sample reason")
    form.locator("[name=points]").fill(points)
    press_keys(page, "Enter")
    wait_until_saved(page)


def fill_item(page, comment, points):
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Comment").fill(comment)
    dialog.get_by_label("Points").fill(points)
    dialog.get_by_role("button", name="Save the item").click()


def add_item(page, comment, points):
    press_keys(page, "i")
    fill_item(page, comment, points)
    expect(page.get_by_role("checkbox", name=comment)).to_be_checked()
    wait_until_saved(page)


def test_shortcuts_and_scrolling_work_wherever_the_focus_is(open_page, store):
    page = open_page(ONE)
    essay = page.frame_locator("[name=essay]")
    page.get_by_role("link", name="essay.md").click()
    expect(essay.locator("p").last).to_have_text("A sample paragraph.")
    press_keys(page, "PageDown")
    assert essay.locator("html").evaluate("() => scrollY") > 100
    essay.locator("p").nth(30).click()
    press_keys(page, "s 7 Enter")
    wait_until_saved(page)
    get_report(page).locator("h1").click()
    press_keys(page, "n")
    expect(page.locator("h1")).to_have_text(THREE)
    assert store.load_result(ONE).points["design-defense"] == 7

    page.wait_for_function("() => frames.essay.document.contentType === 'application/pdf'")
    # The viewer loads in a process of its own, and signals nothing.
    page.wait_for_timeout(1500)
    page.locator("[name=essay]").click()
    expect(page.locator("h1")).to_be_focused()
    press_keys(page, "1")
    wait_until_saved(page)
    press_keys(page, "ArrowDown")
    page.wait_for_function("() => frames.essay.location.hash.startsWith('#page=2&')")
    press_keys(page, "e")
    expect(page.locator("[name=essay]")).to_be_focused()
    expect(page.get_by_text("The PDF viewer has the keyboard")).to_be_visible()
    assert_accessible(page)


def test_the_report_follows_an_override_and_a_final_score(open_page, store):
    page = open_page(TWO)
    report, next_step = get_report(page), get_report(page).locator(".next")
    expect(next_step).to_contain_text("NameError")
    criterion = max(store.load_result(TWO).unmet_criteria, key=lambda c: c.max_points)
    override_points(page, criterion.id, str(criterion.max_points))
    expect(report.locator(".score")).to_contain_text(f"{criterion.max_points:g} /")
    expect(next_step).to_contain_text("NameError")

    override_points(page, "final_score", "90")
    expect(next_step).not_to_contain_text("NameError")
    expect(report.get_by_role("row", name="Design defense")).to_contain_text("in the final score")
    expect(report.locator("main")).not_to_contain_text("none /")
    press_keys(page, "s 5 Enter")
    total = f"{criterion.max_points + 5:g}"
    expect(page.locator("#final-score-notice")).to_contain_text(f"They add up to {total}.")
    expect(report.get_by_role("row", name="Design defense")).to_contain_text("5 / 30")
    assert_accessible(page)
    page.get_by_role("button", name="Remove the final score").click()
    expect(page.locator("#grade")).to_contain_text(f"{total} / 110")


def test_a_missing_essay_and_invalid_input_are_explained(open_page, run_command):
    page = open_page(TWO)
    expect(page.get_by_text("No essay file was submitted.")).to_be_visible()
    expect(get_report(page).locator("main")).to_contain_text("No essay file was found")
    page.locator("form.current").get_by_label("Comment").fill("x" * 10_001)
    press_keys(page, "Escape")
    expect(page.locator("#saved")).to_have_text(
        "Not saved. The comment must be at most 10,000 characters long, got 10,001."
    )
    assert_accessible(page)
    assert post_mark(ONE, points="many").json == {"message": "The points must be a number."}

    post_mark(ONE, "final_score", points=90, reason="Sample reason")
    exported = page.context.new_page()
    exported.set_content(export_results(run_command)[1]["101"])
    expect(exported.get_by_role("row", name="Design defense")).to_contain_text("essay.md")
    assert exported.locator("a:not([href^='#'])").count() == 0


def test_text_typed_while_the_server_is_stopped_is_saved_on_reconnection(store, browser):
    context = browser.new_context()
    page, closed_page = context.new_page(), context.new_page()
    with run_review_server("out") as url:
        for tab, student in ((page, ONE), (closed_page, TWO)):
            tab.goto(url)
            go_to_student(tab, student)
    port = str(urlsplit(url).port)
    for tab in (closed_page, page):
        press_keys(tab, "s 9 Enter c")
        tab.keyboard.type("Typed offline.")
    closed_page.close()
    expect(page.get_by_role("alert")).to_contain_text(f"review {store.directory} --port {port}")
    assert_accessible(page)
    with run_review_server("out", "--port", port) as url:
        new_page = context.new_page()
        new_page.goto(url)
        wait_until_saved(page)
        expect(page.get_by_role("alert")).to_be_hidden()
        go_to_student(new_page, TWO)
        wait_until_saved(new_page)
    context.close()
    for student in (ONE, TWO):
        assert [(m["points"], m["comment"]) for m in read_history(student)] == [
            (9, "Typed offline.")
        ]


def test_changing_a_rubric_item_updates_every_student(open_page, store, run_command):
    first = open_page(ONE, "--marker", "Marker A")
    add_item(first, "No <b>ethics</b>.", "-4")
    add_item(first, "No sources.", "-1")
    press_keys(first, "j s 1 0 Enter")
    expect(first.locator("#grade")).to_have_text("105 / 110")
    second = open_page(TWO, marker="Marker B")
    press_keys(second, "s 2 0 Enter Shift+B")
    expect(second.locator(".current .total")).to_have_text("With rubric items: 19 / 30")

    for page in (first, second):
        page.get_by_role("button", name="Edit rubric item B").click()
    fill_item(first, "Cite sources.", "-3")
    expect(first.locator("#grade")).to_have_text("103 / 110")
    fill_item(second, "Cite your sources.", "-31")
    expect(second.get_by_role("alert")).to_have_text("Points must be between -30 and 30.")
    fill_item(second, "Cite your sources.", "-6")
    expect(second.get_by_role("alert")).to_contain_text("Marker A changed this item")
    assert_accessible(second)
    fill_item(second, "Cite your sources.", "-6")
    expect(second.get_by_role("checkbox", name="⇧B -6 Cite your sources.")).to_be_checked()
    assert_accessible(second)

    grades, reports = export_results(run_command)
    assert grades == {"101": 100}
    assert "No &lt;b&gt;ethics" in reports["101"]
    assert "Marker A" not in reports["101"]
    run_command("marks out --write marks.csv")
    assert "changed: 0" in run_command("marks out --read marks.csv")
    for student, points, marker in ((ONE, 20, "Marker A"), (TWO, 14, "Marker B")):
        criteria = json.loads(Path("out", student, "result.json").read_text())["criteria"]
        defense = next(c for c in criteria if c["id"] == "design-defense")
        assert (defense["points"], defense["marker"]) == (points, marker)
        assert read_rows("out/grades.csv")[student]["design-defense"] == str(points)
        assert "Cite your sources." in Path("out", student, "report.html").read_text()

    Path("sheet.csv").write_text(f"student,design-defense\n{TWO},10\n")
    run_command("marks out --read sheet.csv --marker 'Marker C'")
    assert store.load_result(TWO).points["design-defense"] == 4
    assert read_history(TWO)[-1]["marker"] == "Marker C"
    Path("out/.rubric-items.json").write_text("{")
    assert export_results(run_command)[0] == {}


def test_a_split_limits_navigation_and_shows_progress(open_page):
    page = open_page(marker="Marker B")

    def split_class(markers, mode):
        page.get_by_text("Split the class among markers").click()
        page.get_by_label("Markers, one on each line").fill(markers)
        page.get_by_label("Split by").select_option(mode)
        with page.expect_navigation():
            page.get_by_role("button", name="Save the split").click()

    split_class("Marker B\nMarker A", "student")
    expect(page.locator("#progress td")).to_have_text(["0 of 2", "0 of 1"])
    assert_accessible(page)
    page.get_by_text("Start marking").click()
    page.wait_for_load_state()
    press_keys(page, "s 9 Enter j s 9 Enter n")
    expect(page.locator("h1")).to_have_text(TWO)
    page.goto(urljoin(page.url, "/"))
    expect(page.locator("#progress td")).to_have_text(["1 of 2", "0 of 1"])

    split_class("Marker A\nMarker B", "criterion")
    page.get_by_text("Start marking").click()
    page.wait_for_load_state()
    press_keys(page, "s 8 Enter u")
    expect(page.locator("h1")).to_have_text(TWO)
    assert_accessible(page)
    page.goto(urljoin(page.url, "/"))
    expect(page.locator("#progress td")).to_have_text(
        ["Design defense", "1 of 3", "Style", "2 of 3"]
    )


def test_an_earlier_comment_keeps_its_digit(open_page, store):
    post_mark(TWO, comment="First comment.")
    # Each call loads a page first, and that assigns the digits.
    for student in (ONE, THREE):
        post_mark(student, comment="More frequent comment.")
    page = open_page(TWO)
    press_keys(page, "Shift+Digit1")
    wait_until_saved(page)
    assert read_history(TWO)[-1]["comment"] == "First comment.\nFirst comment."


def test_hidden_names_are_in_no_page_url_or_file_name(open_page, store):
    page = open_page(None, "--hide-names", "--marker", "Marker A")
    name_pattern = re.compile("sample(one|two|three)|One Sample", re.IGNORECASE)
    assert_accessible(page)
    paths = [a.get_attribute("href") for a in page.locator("#students a").all()]
    texts = [page.content(), page.request.get(urljoin(page.url, "/findings/cell-error")).text()]
    for path in paths:
        page.goto(urljoin(page.url, path))
        texts += [page.url, page.content(), get_report(page).locator("html").inner_html()]
        for link in page.locator(".essays a").all():
            response = page.request.get(urljoin(page.url, link.get_attribute("href")))
            assert response.ok
            # A download has the student's own bytes, under a neutral file name.
            texts += [str(response.headers), "" if "?download" in response.url else response.text()]
        assert page.request.get(f"{page.url}fix-progress").ok
        press_keys(page, "s 3 Enter")
        wait_until_saved(page)
    assert_accessible(page)
    assert [match[0] for text in texts if (match := name_pattern.search(text))] == []
    assert any("By [name]." in text for text in texts)
    assert page.request.get(urljoin(page.url, f"/student/{ONE}/")).status == 404
    assert [r.points["design-defense"] for r in store.list_summaries()] == [3, 3, 3]


def test_students_with_one_finding_are_reviewed_together(open_page, store):
    post_mark(TWO, points=12, comment="An earlier comment.")
    page = open_page(ONE)
    add_item(page, "Run it before submitting.", "-2")
    page.goto(urljoin(page.url, "/"))
    page.get_by_role("link", name="cell-error").click()
    expect(page.locator("tbody th")).to_have_text([THREE, TWO])
    page.get_by_label("Add a rubric item").select_option(index=1)
    page.get_by_label("Close their reviews").fill("Both had an extension.")
    assert_accessible(page)
    with page.expect_navigation():
        page.get_by_role("button", name="Apply").click()
    expect(page.locator("#saved")).to_have_text("Saved for 2 of 2.")
    results = [store.load_result(student) for student in (THREE, TWO)]
    assert [(r.status, r.points["design-defense"]) for r in results] == [
        ("graded", 28),
        ("graded", 10),
    ]
    assert results[1].manual_criteria[0].comment == "An earlier comment."
    page.get_by_text("Mark them one by one").click()
    page.wait_for_load_state()
    press_keys(page, "n")
    expect(page.locator("#position")).to_have_text("2 of 2 with cell-error")
