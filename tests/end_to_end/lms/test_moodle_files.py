"""The file route's round trip, through the pages of a real Moodle. docs/lms.md has its setup."""

import csv
import io
import os
import zipfile
from pathlib import Path

import pytest
from helpers.notebooks import SMALL_MAZE
from helpers.results_directory import edit_sheet, read_rows

VARIABLES = ("URL", "USERNAME", "PASSWORD", "ASSIGNMENT", "GROUP_ASSIGNMENT")
SETTINGS = {name: os.environ.get(f"MOODLE_FILES_{name}") for name in VARIABLES}
COMMENT = '- Zoë\'s "sample": 1 < 2\n& <b>text</b>'

pytestmark = pytest.mark.skipif(
    not all(SETTINGS.values()), reason=f"needs MOODLE_FILES_{{{','.join(VARIABLES)}}}"
)


@pytest.fixture(scope="module")
def page(browser):
    page = browser.new_page(base_url=SETTINGS["URL"].rstrip("/") + "/")
    page.set_default_timeout(90_000)
    page.goto("login/index.php", wait_until="networkidle")
    page.fill("#username", SETTINGS["USERNAME"])
    page.fill("#password", SETTINGS["PASSWORD"])
    page.click("#loginbtn")
    page.wait_for_url(lambda url: "/login/" not in url)
    return page


def get_plugin_url(assignment_url, plugin, action):
    query = f"plugin={plugin}&pluginsubtype=assignfeedback&pluginaction={action}"
    return f"{assignment_url}&action=viewpluginpage&{query}"


def download_file(page, url):
    response = page.request.get(url)
    assert response.ok, url
    return response.body()


def upload_file(page, url, path):
    page.goto(url, wait_until="networkidle")
    page.click(".fp-btn-choose")
    page.locator(".fp-repo-name", has_text="Upload a file").click()
    page.set_input_files("input[name=repo_upload_file]", path)
    page.click(".fp-upload-btn")
    page.locator(".filepicker-filename a", has_text=Path(path).name).wait_for()
    page.click("#id_submitbutton")
    page.get_by_role("button", name="Confirm", exact=True).click()
    page.get_by_role("button", name="Continue").wait_for()


@pytest.mark.parametrize("assignment", ["ASSIGNMENT", "GROUP_ASSIGNMENT"])
def test_grades_and_reports_make_a_round_trip(assignment, page, run_command, make_config):
    url = f"mod/assign/view.php?id={SETTINGS[assignment]}"
    worksheet_url = get_plugin_url(url, "offline", "downloadgrades")
    Path("download.zip").write_bytes(download_file(page, f"{url}&action=downloadall"))
    Path("worksheet.csv").write_bytes(download_file(page, worksheet_url))
    make_config(SMALL_MAZE)
    run_command("grade download.zip --rubric rubric.toml --roster worksheet.csv --out out")
    run_command("marks out --write marks.csv")
    for index, student in enumerate(read_rows("marks.csv")):
        edit_sheet(
            "marks.csv", student, {"design-defense": 20.5 + index, "final_score comment": COMMENT}
        )
    run_command("marks out --read marks.csv")
    run_command("export out --to moodle")
    upload_file(page, get_plugin_url(url, "offline", "uploadgrades"), "out/moodle-grades.csv")
    upload_file(page, get_plugin_url(url, "file", "uploadzip"), "out/moodle-feedback.zip")

    # A download is named after the student or the group, in which Moodle alters punctuation.
    def normalize_name(name):
        return "".join(filter(str.isalpha, name))

    results = {normalize_name(name): row for name, row in read_rows("out/grades.csv").items()}
    with zipfile.ZipFile("out/moodle-feedback.zip") as archive:
        reports = {
            normalize_name(name.partition("_")[0]): archive.read(name)
            for name in archive.namelist()
        }
    worksheet = download_file(page, worksheet_url).decode("utf-8-sig")
    page.goto(f"{url}&action=grading")
    graded_count = 0
    for row in csv.DictReader(io.StringIO(worksheet)):
        name = normalize_name(row.get("Group") or row["Full name"])
        table_row = page.locator("table#submissions tr", has_text=row["Email address"])
        report_links = table_row.locator("a[href*=assignfeedback_file]", has_text="report.html")
        if name not in results:
            assert (row["Grade"], report_links.count()) == ("", 0)
            continue
        graded_count += 1
        expected_grade = float(results[name]["score"]) * float(row["Maximum grade"]) / 100
        assert float(row["Grade"]) == pytest.approx(expected_grade, abs=0.005)
        assert COMMENT in table_row.inner_text()
        # Moodle imports no file for students without a group.
        if row.get("Group") != "Default group":
            assert download_file(page, report_links.get_attribute("href")) == reports[name]
    assert graded_count >= len(results) + (assignment == "GROUP_ASSIGNMENT")
