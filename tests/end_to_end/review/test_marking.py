"""Marks, from the page and from a spreadsheet."""

import csv
import json
import urllib.error
import urllib.request

import pytest
from axe_playwright_python.sync_playwright import Axe
from helpers.downloads import CRASHING_NOTEBOOK, PASSING_NOTEBOOK, build_docx, build_zip
from helpers.notebooks import SMALL_MAZE
from helpers.results_directory import run_review_server
from playwright.sync_api import expect

from grader.models.errors import GraderError
from grader.reports.publisher import PublishingResultStore
from grader.storage.marks import FINAL_SCORE_KEY, LATE_PENALTY_KEY, REVIEW_KEY, MarkInput

SCRIPT = "<script>parent.document.title = 'ran'</script><img src=x onerror=\"alert(1)\">"
CLASS_FILES = {
    "a_1_11_work.ipynb": PASSING_NOTEBOOK,
    "a_1_12_defense.docx": build_docx(f"My sample defense. {SCRIPT}"),
    "b_LATE_2_21_work.ipynb": CRASHING_NOTEBOOK,
    "b_LATE_2_text.html": f"<p>Typed in.</p>{SCRIPT}".encode(),
    "c_3_31_defense.pdf": b"%PDF-1.4",
}


@pytest.fixture
def regrade(run_command, make_config, tmp_path):
    def run(toml="", **changes):
        make_config(SMALL_MAZE + toml)
        build_zip(CLASS_FILES | changes, tmp_path / "download.zip")
        run_command("grade download.zip --rubric rubric.toml --out out")
        return PublishingResultStore(tmp_path / "out")

    return run


def save_mark(store, student, key, **fields):
    return store.save_marks(
        student, [MarkInput(key=key, work=store.load_result(student).work, **fields)]
    )


def test_a_class_is_marked_by_keyboard_and_survives_a_restart_and_a_regrade(regrade, browser):
    store = regrade()
    page = browser.new_page()
    essay_frame = page.frame_locator("[name=essay]")

    def press_keys(keys, expected_student=None):
        for key in keys.split():
            page.keyboard.press(key)
        if expected_student:
            expect(page.locator("h1")).to_have_text(expected_student)
            page.wait_for_load_state()

    with run_review_server(store.directory) as url:
        page.goto(url)
        expect(page.get_by_text("Start marking")).to_be_focused()
        press_keys("Enter", "a (1)")
        expect(essay_frame.locator("main")).to_contain_text(f"defense. {SCRIPT}")
        press_keys("2 c")
        page.keyboard.type("Say more on <ethics>.")
        press_keys("Escape q", "b (2)")
        expect(essay_frame.locator("main")).to_have_text("Typed in.")
        assert essay_frame.locator("script, [onerror]").count() == 0
        page.go_back()
        expect(essay_frame.locator("main")).to_contain_text("My sample defense.")
        page.wait_for_load_state()
        press_keys("n", "b (2)")
        page.get_by_role("link", name="The notebook's text").click()
        expect(essay_frame.locator("main")).to_have_text("The notebook has no text cells.")
        violations = Axe().run(page, options={"iframes": False}).response["violations"]
        assert [f["id"] for f in violations if f["impact"] in ("serious", "critical")] == []
        press_keys("3 Shift+Digit1 r n", "c (3)")
        press_keys("s 9 9 Enter")
        expect(page.locator("#saved")).to_contain_text(
            "Not saved. Design defense: points must be between 0 and 30"
        )
        press_keys("s 7 , 5 Enter")
        final = page.get_by_role("form", name="Final score")
        final.get_by_label("Reason").fill("Shown in person")
        final.get_by_label("Final score").fill("60")
        press_keys("Enter")
        expect(page.locator("#grade")).to_have_text("60 / 100")

    regrade("[training]\nseed = 2")
    with run_review_server(store.directory) as url:
        page.goto(url)
        expect(page.locator("main")).to_contain_text("3 of 3 grades are final")
        assert page.locator("tbody td").all_inner_texts() == [
            "95.5 / 100",
            "16.5 / 100",
            "60 / 100",
        ]
        page.get_by_role("link", name="b (2)").first.click()
        defense = page.get_by_role("form", name="Design defense")
        expect(defense.get_by_label("Comment")).to_have_value("Say more on <ethics>.")
    report = (store.directory / "c (3)/report.html").read_text()
    assert ("60 / 100" in report, "Shown in person" in report) == (True, False)
    assert "Say more on &lt;ethics&gt;." in (store.directory / "a (1)/report.html").read_text()


def test_server_requires_token_host_and_origin(regrade):
    with run_review_server(regrade().directory) as url:
        origin, _, token = url.partition("/?token=")
        cookie = {"Cookie": f"grader-{origin.rpartition(':')[2]}={token}"}
        body = json.dumps({"key": "design-defense", "points": 1, "work": ""}).encode()

        def send_request(path="", data=None, **headers):
            request = urllib.request.Request(f"{origin}/student/a%20(1)/{path}", data, headers)
            try:
                return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
            except urllib.error.HTTPError as error:
                return error

        assert [
            send_request(**cookie).status,
            send_request(data=body, Origin=origin, **cookie).status,
        ] == [200, 200]
        refused = [
            send_request(),
            send_request("report?token=wrong"),
            send_request(Host="sample.invalid", **cookie),
            send_request(data=body, **cookie),
            send_request(data=body, Origin="null", **cookie),
            send_request(data=body, Origin="http://127.0.0.1:1", **cookie),
        ]
        assert send_request("../unknown/").status == 403
        assert {response.status for response in refused} == {403}
        assert send_request("essays/..%2Fresult.json", **cookie).status == 404
        for path in ("report", "text", "essays/defense.docx"):
            assert (
                send_request(path, **cookie)
                .headers["Content-Security-Policy"]
                .startswith("sandbox allow-same-origin; default-src 'none';")
            )


def test_a_mark_on_work_that_changed_is_kept_and_flagged(regrade):
    assert save_mark(regrade(), "a (1)", "design-defense", points=20).final_score == 90
    store = regrade(**{"a_1_12_defense.docx": build_docx("Rewritten.")})
    result = store.load_result("a (1)")
    assert (result.score, result.final_score, result.review_findings[0].code) == (
        90,
        None,
        "mark-on-changed-work",
    )
    assert save_mark(store, "a (1)", "design-defense", points=20).final_score == 90
    assert len(store.load_marks("a (1)").history) == 2
    rescaled = regrade(
        "[criteria.design-defense]\npoints = 50",
        **{"a_1_12_defense.docx": build_docx("Rewritten.")},
    )
    assert rescaled.load_result("a (1)").status == "needs_review"


def test_overrides_require_a_reason_and_can_be_reverted(regrade):
    store = regrade()
    with pytest.raises(GraderError, match="give a reason"):
        save_mark(store, "b (2)", "treasure", points=10)
    assert save_mark(store, "b (2)", "treasure", points=10, reason="Seen in class").score == 10
    assert save_mark(store, "b (2)", LATE_PENALTY_KEY, points=25, reason="Three days").score == 0
    save_mark(store, "b (2)", "design-defense", points=30)
    assert save_mark(store, "b (2)", REVIEW_KEY, reason="Settled").final_score == 15
    assert "Late penalty" in (store.directory / "b (2)/report.html").read_text()
    assert save_mark(store, "b (2)", "treasure").final_score == 5
    # Some of the marks for work that never ran are no grade.
    assert save_mark(store, "c (3)", "design-defense", points=30).score is None
    assert (
        save_mark(store, "c (3)", FINAL_SCORE_KEY, points=0, reason="Nothing else came").final_score
        == 0
    )


def test_marks_round_trip_through_a_sheet(regrade, run_command, tmp_path):
    store = regrade()
    save_mark(store, "a (1)", "design-defense", points=20, comment='=1+1, "sic"\nand é')
    run_command("marks out --write marks.csv")
    assert "exists" in run_command("marks out --write marks.csv", code=2)
    assert "changed: 0" in run_command("marks out --read marks.csv")
    sheet = tmp_path / "marks.csv"
    rows = list(csv.reader(sheet.open(encoding="utf-8-sig")))
    assert rows[1][2:4] == ["20", '\'=1+1, "sic"\nand é']

    def edit_and_import(row, column, value, code):
        rows[row][column] = value
        with sheet.open("w") as file:
            csv.writer(file, delimiter=";").writerows([["Marks"], *rows, [""] * 3])
        return run_command("marks out --read marks.csv", code=code)

    rows[1][2] = "22,5"
    assert "row 4: Design defense: points must be between 0 and 30" in edit_and_import(
        2, 2, "31", code=2
    )
    assert store.load_result("a (1)").score == 90
    assert "plain number" in edit_and_import(2, 2, "most", code=2)
    assert "changed: 2" in edit_and_import(2, 2, "3", code=0)
    assert "a (1),graded,92.5" in (store.directory / "grades.csv").read_text()
