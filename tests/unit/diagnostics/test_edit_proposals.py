import pytest

from grader.diagnostics.edit_proposals import propose_edit
from grader.models.notebook import Cell, Notebook
from grader.models.run_record import CellError


@pytest.mark.parametrize(
    ("source", "message", "expected"),
    [
        ("n_epoch = 1\nf(n_epochs)", "name 'n_epochs' is not defined", "n_epoch = 1\nf(n_epoch)"),
        ("%%time\nnp.e", "name 'np' is not defined", "%%time\nimport numpy as np\nnp.e"),
        ("x = 1\n'9% won' % x", "unsupported format character 'w'", "x = 1\n'9%% won' % x"),
        ("rate_a = rate_b = 1\nrate_c", "name 'rate_c' is not defined", None),
        ("def f(count): counts = 1\ncount", "name 'count' is not defined", None),
        ("x = 1\nfor epoch in range(n_epoch): pass", "name 'n_epoch' is not defined", None),
        ("x = 1\nx / 0", "division by zero", None),
    ],
)
def test_only_an_obvious_edit_is_proposed(source, message, expected):
    error = CellError(cell=1, line=2, name="Error", message=message)
    proposal = propose_edit(Notebook((Cell(source),)), error)
    assert (proposal and proposal.source) == expected
