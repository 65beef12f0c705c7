import csv

from helpers.notebooks import write_notebook

from grader.reports.class_files import ClassNotes, write_class_files
from grader.reports.publisher import PublishingResultStore

SCRIPT = "<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">"


def test_student_content_is_escaped(grade_path, tmp_path, browser):
    name = "=1+1 <img src=x> #?&"
    write_notebook(
        tmp_path / f"class/{name}.ipynb",
        f"markup = {SCRIPT!r}\nprint(markup)",
        "from IPython.display import HTML\nHTML('<table><tr><td>kept</td></tr></table>' + markup)",
        "display({'image/png': '\"><script>1</script>', 'image/svg+xml': markup}, raw=True)",
        "raise type(markup, (Exception,), {})(markup)",
    )
    write_notebook(tmp_path / "class/index.html/work.ipynb", "pass")
    grade_path(tmp_path / "class")
    with PublishingResultStore(tmp_path / "out") as store:
        write_class_files(store, ClassNotes(passed_over=[SCRIPT]))

    page = browser.new_page()
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "out/index.html").as_uri())
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    page.get_by_role("link", name=name).first.click()
    assert page.locator("script, img, [onerror]").count() == 0
    assert page.locator(".output td").text_content() == "kept"
    assert SCRIPT in page.inner_text("main")
    assert len(requests) == 2
    with (tmp_path / "out/grades.csv").open() as file:
        assert {row["student"] for row in csv.DictReader(file)} == {f"'{name}", "index.html"}


def test_report_names_no_path_of_the_grading_machine(grade_cells, tmp_path):
    grade_cells("import json, keras", "json.loads('{')", "keras.layers.Dense(-1)")
    report = (tmp_path / "out/student/report.html").read_text()
    assert "json/decoder.py" in report
    assert [part for part in ("site-packages", "/tmp/", "grader/runtime") if part in report] == []
