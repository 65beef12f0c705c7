"""Canvas gives a feedback file its attachment's name, so the content must suit that suffix."""

import ast
import base64
import io
import re
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import nbformat
from helpers.downloads import CRASHING_NOTEBOOK, PASSING_NOTEBOOK, build_7z, build_docx, build_zip
from helpers.notebooks import SMALL_MAZE

DOWNLOAD = {
    "one_101_9001_work.ipynb": PASSING_NOTEBOOK,
    "one_101_9002_essay.docx": build_docx("A sample essay."),
    "two_102_9003_work.zip": build_zip({"work.ipynb": CRASHING_NOTEBOOK}),
    "three_103_9004_work.py": b"qtrain(model.fit())\n",
    "four_104_9005_work.7z": build_7z({"work.ipynb": CRASHING_NOTEBOOK}),
}


def test_feedback_is_valid_for_its_attachment(run_command, make_config, tmp_path):
    make_config(SMALL_MAZE + "[criteria.design-defense]\npoints = 0")
    build_zip(DOWNLOAD, tmp_path / "download.zip")
    run_command("grade download.zip --rubric rubric.toml --out out --attempts 1")
    output = run_command("export out --to canvas")
    with zipfile.ZipFile("out/canvas-feedback.zip") as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    assert len(files) == 4

    notebook = nbformat.reads(files["one_101_9001_report.ipynb"].decode(), 4)
    nbformat.validate(notebook)
    data = notebook.cells[0].outputs[0].data
    assert "70 / 70" in data["text/html"] and "70 / 70" in data["text/plain"]
    figures = re.findall(r'svg\+xml;base64,([^"]+)', data["text/html"])
    root_tags = {ElementTree.fromstring(base64.b64decode(figure)).tag for figure in figures}
    assert root_tags == {"{http://www.w3.org/2000/svg}svg"}

    with zipfile.ZipFile(io.BytesIO(files["two_102_9003_report.zip"])) as archive:
        assert b"two (102)" in archive.read("report.html")
    script = files["three_103_9004_report.py"].decode()
    assert (ast.parse(script).body, "three (103)" in script) == ([], True)
    assert "four (104)/report.html" in files
    assert "send the report yourself: four (104)" in output

    # Results from an earlier release have no record of their attachments.
    Path("out/.canvas-attachments.json").unlink()
    run_command("export out --to canvas")
    with zipfile.ZipFile("out/canvas-feedback.zip") as archive:
        assert set(archive.namelist()) == set(files)
