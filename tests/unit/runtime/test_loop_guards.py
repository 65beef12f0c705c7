import ast
from textwrap import indent

import pytest

from grader.runtime.loop_guards import _LoopGuardTransformer


@pytest.mark.parametrize(
    ("inner_loop", "is_guarded"),
    [
        ("for a in range(4):\n for p, s, r, _ in P[x][a]: q[a] += p * max(V[s])", False),
        ("if x:\n while i < len(row): i += 1", False),
        ("for _ in range(4): env.reset()", True),
        ("for score in played_episodes: total += score", True),
        ("for _ in range(4): best = max(seeds, key=play_episode)", True),
        ("for i in range(4): yield i", True),
        ("try:\n for i in range(4): pass\nexcept KeyboardInterrupt: pass", True),
    ],
)
def test_inner_loop_is_guarded_unless_it_only_computes(inner_loop, is_guarded):
    tree = _LoopGuardTransformer().visit(ast.parse(f"while x:\n{indent(inner_loop, ' ')}"))
    assert ast.unparse(tree).count("__loop_guard__") == 1 + is_guarded
