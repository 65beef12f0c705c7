from pathlib import PurePosixPath

from helpers.notebooks import write_notebook

from grader.course.reference_solution import collect_reference_files
from grader.submissions.notebook_formats import read_notebook
from grader.submissions.reference import load_reference_solution

SETTING = "# FROM RUBRIC: episodes\nepisodes = {}"


def test_unit_tests_and_verify_get_the_same_configured_reference(make_config, tmp_path):
    write_notebook(tmp_path / "reference/work.ipynb", "import helper", SETTING.format(1))
    (tmp_path / "reference/helper.py").write_text(SETTING.format(1))
    config = make_config("settings.episodes = 77", "wumpus")
    settings = config.assignment.get_notebook_settings()
    submission = load_reference_solution(tmp_path, settings).build_submission()
    files = collect_reference_files(config, tmp_path)
    assert read_notebook(files.entries[0]).code == submission.notebook.code
    assert files.sibling_files[0].read() == submission.files[PurePosixPath("helper.py")]
    assert "episodes = 77" in submission.notebook.code
    assert b"episodes = 77" in files.sibling_files[0].read()
