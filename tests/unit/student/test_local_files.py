import pytest
from helpers.notebooks import ROOT

from grader.student.local_files import collect_local_files, infer_config, read_submitted_code

REFERENCE_PATHS = sorted(ROOT.glob("reference_solutions/*.ipynb"))


@pytest.mark.parametrize("path", REFERENCE_PATHS, ids=lambda path: path.stem)
def test_rubric_is_inferred_from_the_code(path, tmp_path):
    code = read_submitted_code(collect_local_files(path))
    assert infer_config(None, tmp_path, code).rubric.assignment == path.stem
