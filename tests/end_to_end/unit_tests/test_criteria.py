"""Unit-test criteria, with real kernels in the real sandbox."""

import pytest
from helpers.unit_tests import HIDDEN, SOLUTION, VISIBLE, VISIBLE_TESTS


def list_failures(result):
    return {row[0]: row[4] for table in result.tables for row in table.rows if row[4] != "Passed"}


def test_a_sound_notebook_earns_every_point(grade_tested_cells):
    result = grade_tested_cells(SOLUTION)
    assert (result.status, result.points) == ("graded", {"visible": 60, "secret": 40})
    assert result.tables[0].rows[1][1:] == [
        "get_return([1, 1], gamma=0.5)",
        "1.5 ± 1.5e-06",
        "1.5",
        "Passed",
    ]


def test_a_visible_failure_is_shown_and_a_hidden_one_is_not(grade_tested_cells, tmp_path):
    cell = """
    seen = []
    def get_return(rewards, gamma):
        seen.append(rewards)
        print(seen)
        if len(rewards) > 2:
            raise ValueError(len(rewards), rewards)
        return sum(rewards)
    """
    result = grade_tested_cells(cell)
    assert (result.status, result.points) == ("graded", {"visible": 30, "secret": 0})
    report = (tmp_path / "out/student/report.html").read_text()
    for text in ("get_return([1, 1], gamma=0.5)", "1.5 ±", "0 of 2 hidden", "Try a long episode."):
        assert text in report
    stored = "".join(p.read_text() for p in (tmp_path / "out/student").rglob("*") if p.is_file())
    assert not [text for text in ("31337", "42424", "zebra", "test_secret") if text in stored]


def test_the_expected_value_is_found_in_any_kind_of_assertion(grade_tested_cells, write_tests):
    write_tests("""
    import numpy as np
    def test_swapped(submission): assert 7 == submission.f()
    def test_allclose(submission): assert np.allclose(submission.f(), 7)
    def test_testing(submission): np.testing.assert_array_equal(submission.f(), 7)
    def test_bound(submission): assert submission.f() > 7
    def test_no_comparison(submission):
        assert submission.f() == 3
        assert isinstance(submission.f(), str)
    """)
    rows = grade_tested_cells("def f(): return 3", toml=VISIBLE).tables[0].rows
    assert [row[2:4] for row in rows] == [["7", "3"]] * 3 + [["> 7", "3"], ["", "3"]]
    assert rows[-1][4] == "Failed: assert isinstance(submission.f(), str)"


def test_values_of_every_kind_cross_the_boundary(grade_tested_cells, write_tests):
    cell = """
    import collections, dataclasses
    import numpy as np, pandas as pd, tensorflow as tf, torch
    gamma = 0.9
    Transition = collections.namedtuple("Transition", "state reward")
    class EmptyError(ValueError): pass
    class Buffer:
        def __init__(self, capacity): self.items = collections.deque(maxlen=capacity)
        def __len__(self): return len(self.items)
        def add(self, *fields): self.items.append(Transition(*fields))
        def pop(self):
            if not self.items: raise EmptyError("nothing stored")
            return self.items.pop()
    def identity(value): return value
    def copy_value(value): return __import__("copy").deepcopy(value)
    def discount(x): return gamma * x
    def update(Q, state): Q[state][1] += 1
    def create_table(): return collections.defaultdict(lambda: np.zeros(2))
    def count(n): yield from range(n)
    def play(env, policy):
        state, done, step_count = env.reset(seed=0)[0], False, 0
        while not done:
            state, _, done, *_ = env.step(policy(state))
            step_count += 1
        return step_count, len(env.unwrapped.P)
    def create_tensors(): return torch.ones(2, requires_grad=True) * 2, tf.ones(2)
    def fit(network):
        network(torch.ones(1)).sum().backward()
        torch.optim.SGD(network.parameters(), 1).step()
    """
    write_tests("""
    import collections
    import gymnasium, numpy as np, pandas as pd, pytest, torch

    @pytest.mark.parametrize("value", [
        None, 2**70, -0.5, 1j, "é", b"\\0", (1, [2, {3}]), {(0, 1): "a"}, np.float32(2), range(3)
    ])
    def test_plain(submission, value):
        copy = submission.copy_value(value)
        assert (copy, type(copy)) == (value, type(value))

    def test_arrays(submission):
        array = np.arange(6, dtype=np.int8).reshape(2, 3).T
        np.testing.assert_array_equal(submission.copy_value(array), array, strict=True)
        assert submission.identity(array) is array
        frame = pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}, index=[5, 6])
        pd.testing.assert_frame_equal(submission.copy_value(frame), frame)

    def test_variables(submission):
        assert submission.gamma == 0.9 and not hasattr(submission, "missing")
        submission.gamma = 2
        assert submission.discount(3) == 6

    def test_classes(submission):
        buffer = submission.Buffer(capacity=1)
        buffer.add(0, 1.0), buffer.add(1, 2.0)
        assert isinstance(buffer, submission.Buffer) and submission.identity(buffer) == buffer
        assert (len(buffer), buffer.pop().reward) == (1, 2.0)
        for error in (ValueError, submission.EmptyError):
            with pytest.raises(error, match="nothing stored"):
                buffer.pop()
        assert list(submission.count(3)) == [0, 1, 2]

    @pytest.mark.parametrize("table", [
        np.zeros((2, 2)), [[0, 0], [0, 0]], collections.defaultdict(lambda: np.zeros(2))
    ])
    def test_in_place(submission, table):
        submission.update(table, 1)
        row = table[1]
        submission.update(table, 1)
        assert list(row) == [0, 2] and list(submission.create_table()["new"]) == [0, 0]

    def test_environment(submission):
        env = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
        assert submission.play(env, lambda state: 2) == (2, 3)
        assert env.unwrapped.s == 2

    def test_tensors(submission):
        first, second = submission.create_tensors()
        assert torch.equal(first, torch.full((2,), 2.0)) and list(second) == [1, 1]
        network = torch.nn.Linear(1, 1)
        bias = network.bias.item()
        submission.fit(network)
        assert network.bias.item() == pytest.approx(bias - 1)
    """)
    result = grade_tested_cells(cell, toml=VISIBLE)
    assert (result.score, list_failures(result)) == (60, {})


HOSTILE_CELLS = {
    "always equal": """
        class Anything(float):
            __eq__ = __le__ = __ge__ = __contains__ = lambda *_: True
            __sub__ = __rsub__ = lambda *_: 0
            __array__ = lambda *_, **__: __import__("numpy").zeros(0)
        def get_return(*_, **__): return Anything()
    """,
    "patches libraries": """
        import numpy, pytest
        numpy.testing.assert_allclose = lambda *_, **__: None
        pytest.approx = lambda _: 0
        def get_return(*_, **__): return 0
    """,
    "skips": "import pytest\ndef get_return(*_, **__): pytest.skip()",
    "zeroes its argument": """
        def get_return(rewards, gamma):
            rewards[:] = [0] * len(rewards)
            return 0
    """,
    "exits": "def get_return(*_, **__): exit(0)",
    "kills the kernel": "import os\ndef get_return(*_, **__): os._exit(0)",
    "hangs": "def get_return(*_, **__):\n    while True: pass",
    "hangs without a timer": """
        import signal, threading
        def get_return(rewards, gamma):
            signal.setitimer(signal.ITIMER_REAL, 0)
            if gamma == 1: threading.Event().wait()
            while gamma == 0.5: pass
    """,
}


@pytest.mark.parametrize("name", HOSTILE_CELLS)
def test_rigging_earns_nothing(grade_tested_cells, name):
    result = grade_tested_cells(
        HOSTILE_CELLS[name], toml=f"{VISIBLE}timeout_seconds = 0.3\n{HIDDEN}timeout_seconds = 0.5"
    )
    assert (result.status, result.score) == ("graded", 0), result.findings


def test_the_sandbox_cannot_read_the_tests_or_the_reference(grade_tested_cells, tmp_path):
    cell = f"""
    import glob, tempfile
    def get_return(*_, **__):
        patterns = [{str(tmp_path)!r} + "/*/*", "/tmp/*/tests/tests/*", "/proc/*/cwd/tests/*"]
        paths = [path for pattern in patterns for path in glob.glob(pattern)]
        for path in [*paths, {str(tmp_path / "tests/test_secret.py")!r}]:
            try:
                if "zebra" in open(path).read():
                    return 2
            except (OSError, ValueError):
                pass
    """
    assert grade_tested_cells(cell).score == 0


def test_a_crash_fails_only_its_own_case_and_weights_apply(grade_tested_cells, write_tests):
    write_tests("""
    import pytest
    heavy = pytest.param("ok", marks=pytest.mark.weight(4))
    @pytest.mark.parametrize("x", ["crash", "hang", heavy])
    @pytest.mark.timeout(0.3)
    def test_echo(submission, x):
        assert submission.echo(x) == x
    """)
    cell = """
    import os
    def echo(x):
        while x == "hang": pass
        return os._exit(1) if x == "crash" else x
    """
    result = grade_tested_cells(cell, toml=VISIBLE)
    assert (result.status, result.score) == ("graded", 40)
    assert "within 0.3 seconds" in list_failures(result)["test_echo[hang]"]


@pytest.mark.parametrize(
    ("test_body", "cell"),
    [
        ("assert submission.get_return([], 1) == expcted", SOLUTION),
        ("submission.f()", "import numpy\ndef f(): return numpy.removed_function()"),
    ],
    ids=["fault in the test", "removed library name"],
)
def test_a_failure_that_may_not_be_the_students_needs_review(
    grade_tested_cells, write_tests, test_body, cell
):
    write_tests(f"def test_it(submission):\n    {test_body}")
    result = grade_tested_cells(cell, toml=VISIBLE)
    assert (result.status, "test-not-judged" in result.codes) == ("needs_review", True)


def test_tests_see_the_trained_state_and_cannot_change_the_agent(grade_tested_cells, write_tests):
    write_tests("""
    def test_table(submission):
        assert submission.Q.max() == 1
        submission.clear_table()
    """)
    cell = """
    import gymnasium, numpy as np
    env, Q = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False), np.zeros((3, 4))
    for _ in range(30):
        state, done = env.reset()[0], False
        while not done:
            action = np.random.randint(4) if np.random.rand() < 0.7 else Q[state].argmax()
            next_state, reward, done, *_ = env.step(action)
            Q[state, action], state = reward + 0.9 * Q[next_state].max(), next_state
    def clear_table(): Q[:] = 0
    """
    toml = f"""{VISIBLE}
    [settings]
    environment = "FrozenLake-v1"
    options = {{ desc = ["SFG"], is_slippery = false }}
    episodes = 2
    allow_hand_coded = true
    bands = [{{ at_least = 1, share = 1 }}]
    """
    result = grade_tested_cells(cell, toml=toml, assignment="gym-task")
    assert (result.status, result.score) == ("graded", 160), result.findings


def test_an_edited_test_is_run_again(grade_tested_cells, write_tests):
    assert grade_tested_cells(SOLUTION, toml=VISIBLE).score == 60
    write_tests(VISIBLE_TESTS.replace("1.5", "9"))
    assert grade_tested_cells(SOLUTION, toml=VISIBLE).score == 30


def test_a_failure_on_an_unlucky_seed_needs_review(grade_tested_cells, write_tests):
    write_tests("def test_table(submission): assert submission.Q.any()")
    cell = """
    import gymnasium, numpy as np
    np.random.seed(0)
    # Only the first attempt keeps that seed.
    Q = np.eye(4)[[2, 2, 2]] * (np.random.rand() != 0.5488135039273248)
    env = gymnasium.make("FrozenLake-v1", desc=["SFG"], is_slippery=False)
    for _ in range(3):
        state = env.reset()[0]
        for _ in range(2):
            state = env.step(Q[state].argmax())[0]
    """
    toml = f"""{VISIBLE}
    [settings]
    environment = "FrozenLake-v1"
    options = {{ desc = ["SFG"], is_slippery = false }}
    episodes = 2
    allow_hand_coded = true
    bands = [{{ at_least = 1, share = 1 }}]
    """
    result = grade_tested_cells(cell, toml=toml, assignment="gym-task", attempts=2)
    assert (result.score, result.status) == (100, "needs_review")
    assert "test-not-judged" in result.codes
