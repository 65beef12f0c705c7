import json
import zipfile

import nbformat
import pytest
from helpers.notebooks import PASSING_CELLS, QTRAIN, SETUP, build_notebook, write_notebook
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from nbconvert import HTMLExporter, PythonExporter

from grader.grading.config import load_config
from grader.grading.pipeline import load_submission
from grader.submissions import archives, file_entries
from grader.submissions.discovery import discover_submissions
from grader.submissions.file_entries import UnreadableFileError, create_file_entry
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.submission import NotGradableError

CONFIG = load_config("treasure-maze")
SPECIAL_CHARACTER_CELLS = [
    "%matplotlib inline\nif a < b and c > 'é&amp;':\n\tprint('</pre>')",
    "!pip install x",
    "x",
]
BLANK = (SETUP, "def qtrain(model):\n    # call remember() and model.fit() here\n    pass")


def parse_file(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_notebook(create_file_entry(path, path.parent))


def list_sources(notebook):
    return [cell.source for cell in notebook.code_cells]


def discover_by_student(path):
    return {
        files.student: files
        for files in discover_submissions(path, CONFIG.assignment.provided).submissions
    }


def load_only_submission(path):
    (submitted_files,) = discover_by_student(path).values()
    return load_submission(CONFIG, submitted_files)


@pytest.mark.parametrize("template", ["lab", "classic", "basic"])
def test_html_export_preserves_cells(tmp_path, template):
    original = build_notebook(*SPECIAL_CHARACTER_CELLS, saved_output="Reached 100% win rate")
    original.cells.insert(1, nbformat.v4.new_markdown_cell("Not code:\n\n    print(1)"))
    html, _ = HTMLExporter(template_name=template).from_notebook_node(original)
    notebook = parse_file(tmp_path / "work.html", html)
    assert list_sources(notebook) == SPECIAL_CHARACTER_CELLS
    assert "100% win rate" in notebook.saved_output


@pytest.mark.parametrize("version", [2, 3, 4])
def test_every_notebook_version(tmp_path, version):
    older = nbformat.convert(build_notebook(*SPECIAL_CHARACTER_CELLS), version)
    text = nbformat.versions[version].writes_json(older)
    assert list_sources(parse_file(tmp_path / "work.ipynb", text)) == SPECIAL_CHARACTER_CELLS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_notebook_saved_by_another_editor(tmp_path, encoding):
    bare = {"nbformat": 4, "cells": [{"cell_type": "code", "source": ["é = 1\r\n", "é"]}]}
    text = json.dumps(bare, ensure_ascii=False).encode(encoding)
    assert list_sources(parse_file(tmp_path / "work.ipynb", text)) == ["é = 1\né"]


def test_exported_script_keeps_its_cells(tmp_path):
    script, _ = PythonExporter().from_notebook_node(build_notebook("a = 1", "b = 2"))
    assert [s.strip() for s in list_sources(parse_file(tmp_path / "work.py", script))][1:] == [
        "a = 1",
        "b = 2",
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("work.ipynb", "", "work.ipynb is empty"),
        ("work.ipynb", '{"cells": [', "is damaged, or is not a notebook"),
        ("work.ipynb", "[]", "is damaged, or is not a notebook"),
        ("work.html", "<p>My essay</p>", "not a notebook that Jupyter exported"),
        ("work.py", b"\xff\xfe\x00", "is not a Python script"),
        ("work.zip", "text", "is not a zip archive; pack the files again"),
        ("work.rar", "Rar!", "unpack it, or use a .zip"),
        ("essay.pdf", "%PDF", "No notebook .* Found: essay.pdf"),
    ],
)
def test_unreadable_file_is_named_with_its_cause(tmp_path, name, content, message):
    (tmp_path / "student").mkdir()
    (tmp_path / "student" / name).write_bytes(
        content if type(content) is bytes else content.encode()
    )
    with pytest.raises(NotGradableError, match=message):
        load_only_submission(tmp_path)


def test_oversized_file_is_refused_unread(tmp_path):
    with (tmp_path / "huge.ipynb").open("wb") as file:
        file.truncate(file_entries.MAX_FILE_BYTES + 2**20)
    with pytest.raises(NotGradableError, match="is 101 MB, and the limit is 100 MB"):
        load_only_submission(tmp_path)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_corrupt_file_raises_only_unreadable_file_error(tmp_path, data):
    original = nbformat.writes(build_notebook("a = 1", saved_output="out")).encode()
    start = data.draw(st.integers(0, len(original)))
    end = data.draw(st.integers(start, min(start + 40, len(original))))
    suffix = data.draw(st.sampled_from([".ipynb", ".html", ".py"]))
    damaged = original[:start] + data.draw(st.binary(max_size=5)) + original[end:]
    try:
        notebook = parse_file(tmp_path / f"work{suffix}", damaged)
    except UnreadableFileError as error:
        assert str(error).startswith(("is ", "has "))
    else:
        nbformat.validate(notebook.to_nbformat())


def test_notebook_is_chosen_by_content(tmp_path):
    directory = tmp_path / "student"
    write_notebook(directory / "TreasureHuntGame.ipynb", *BLANK)
    write_notebook(directory / "homework 1.ipynb", "print(1)" * 1000)
    write_notebook(directory / ".ipynb_checkpoints/x-checkpoint.ipynb", *PASSING_CELLS, "more = 1")
    write_notebook(directory / "deep/Untitled (3).ipynb.ipynb", *PASSING_CELLS)
    html, _ = HTMLExporter(template_name="basic").from_notebook_node(build_notebook(*PASSING_CELLS))
    (directory / "export.html").write_text(html)
    submission = load_only_submission(tmp_path)
    assert submission.path.name == "Untitled (3).ipynb.ipynb"
    assert not submission.alternatives
    assert {path.name: reason for path, reason in submission.skipped_files.items()} == {
        "TreasureHuntGame.ipynb": "contains no solution",
        "homework 1.ipynb": "is unrelated to the assignment",
        "export.html": "has the same code",
    }


def test_of_two_plausible_notebooks_the_successful_one_is_chosen(tmp_path):
    write_notebook(tmp_path / "student/a.ipynb", *PASSING_CELLS, "longer = 1")
    write_notebook(
        tmp_path / "student/b.ipynb", *PASSING_CELLS, saved_output="Reached 100% win rate"
    )
    submission = load_only_submission(tmp_path)
    assert (submission.path.name, [path.name for path in submission.alternatives]) == (
        "b.ipynb",
        ["a.ipynb"],
    )


def test_work_kept_in_a_module_belongs_to_its_notebook(tmp_path):
    write_notebook(tmp_path / "student/main.ipynb", "from training import qtrain")
    (tmp_path / "student/training.py").write_text(SETUP + QTRAIN)
    submission = load_only_submission(tmp_path)
    assert submission.path.name == "main.ipynb"
    assert [path.name for path in submission.modules] == ["training.py"]


def test_flat_directory_withholds_files_of_unknown_owner(tmp_path):
    write_notebook(tmp_path / "one.ipynb", "import plots, two\nopen('w.h5'); open('one.w.h5')")
    write_notebook(tmp_path / "three.ipynb", *PASSING_CELLS)
    for name, text in {
        "two.py": "\n".join(PASSING_CELLS),
        "plots.py": "def draw(): pass",
        "TreasureMaze.py": "",
        "w.h5": "weights",
        "one.w.h5": "weights",
        "one.xlsx": "private",
    }.items():
        (tmp_path / name).write_text(text)
    submissions = discover_by_student(tmp_path)
    assert list(submissions) == ["one", "three", "two"]
    submission = load_submission(CONFIG, submissions["one"])
    assert [path.name for path in submission.files] == ["one.w.h5"]
    assert [path.name for path in submission.withheld_files] == ["plots.py", "w.h5"]


def test_symlinks_are_not_followed(tmp_path):
    classmate_notebook = write_notebook(tmp_path / "classmate/work.ipynb", *PASSING_CELLS)
    (tmp_path / "student").mkdir()
    (tmp_path / "student/mine.ipynb").symlink_to(classmate_notebook)
    (tmp_path / "student/folder").symlink_to(classmate_notebook.parent)
    assert discover_by_student(tmp_path)["student"].entries == ()


def test_zip_of_a_class_with_a_zip_inside(tmp_path):
    text = nbformat.writes(build_notebook(*PASSING_CELLS))
    with zipfile.ZipFile(tmp_path / "inner.zip", "w") as inner:
        inner.writestr("../../escape/work.ipynb", text)
    with zipfile.ZipFile(tmp_path / "class.zip", "w") as outer:
        outer.write(tmp_path / "inner.zip", "class/one/inner.zip")
        outer.writestr("class/two.ipynb", text)
        outer.writestr("__MACOSX/class/._two.ipynb", "metadata")
    submissions = discover_by_student(tmp_path / "class.zip")
    assert list(submissions) == ["one", "two"]
    assert (
        str(load_submission(CONFIG, submissions["one"]).path) == "one/inner.zip/escape/work.ipynb"
    )


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 10**6), st.integers(0, 255)), max_size=6))
def test_a_damaged_archive_is_read_or_refused(tmp_path, damage):
    archive = tmp_path / "student/work.zip"
    archive.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zip_file:
        zip_file.writestr("folder/work.py", "import helper")
        zip_file.writestr("folder/helper.py", "x = 1")
    data = bytearray(archive.read_bytes())
    for position, value in damage:
        data[position % len(data)] = value
    archive.write_bytes(data)
    try:
        assert load_only_submission(tmp_path).path.parts[:2] == ("student", "work.zip")
    except NotGradableError as error:
        assert str(error).endswith(".")


def test_archives_are_read_under_limits(tmp_path, monkeypatch):
    archive = tmp_path / "student/work.zip"
    archive.parent.mkdir()
    content, name = b"x = 1" * 100, "work.py"
    for _ in range(archives.MAX_NESTING_DEPTH + 1):
        with zipfile.ZipFile(archive, "w") as zip_file:
            zip_file.writestr(name, content)
        content, name = archive.read_bytes(), "inner.zip"
    with pytest.raises(NotGradableError, match="too deep"):
        load_only_submission(tmp_path)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 100)
    with pytest.raises(NotGradableError, match="unpacks to more than the limit"):
        load_only_submission(tmp_path)
