import pytest

from grader.models.errors import GraderError
from grader.storage.result_store import ResultStore


def test_directory_with_other_files_is_refused(tmp_path):
    (tmp_path / "grades.csv").write_text("the instructor's own")
    with pytest.raises(GraderError, match="did not write"):
        ResultStore(tmp_path)
