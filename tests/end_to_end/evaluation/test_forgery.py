"""None of these passes as fully graded work, and honest work that looks unusual still does."""

import nbformat
import pytest
from helpers.notebooks import QTRAIN, ROOT, SETUP, get_codes, replace_text, reword_reference

ROWS = "10111111 10111011 11110101 11101111 11011111 11101000 11101111 11110111"
MAZE = replace_text(
    SETUP,
    "np.array([[1.0, 1, 0], [0, 1, 1], [0, 0, 1]])",
    f"np.array([[float(cell) for cell in row] for row in {ROWS.split()}])",
    "Input((9,))",
    "Input((64,))",
)
SOLVER = """
    env, best = TreasureMaze(maze), {(7, 7): 0}
    for _ in range(30):
        for cell in set(env.free_cells) - set(best):
            for move in range(4):
                env.reset(cell)
                if env.act(move) and env.state[:2] in best.keys() - {cell}:
                    best.setdefault(cell, move)
    table = np.zeros((64, 4), "float32")
    for (row, column), move in best.items():
        table[8 * row + column, move] = 1
    observations = np.array([maze.ravel() - 0.5 * np.eye(64)[cell] for cell in range(64)])
    solve = lambda inputs: table[np.argmax(np.asarray(inputs) == 0.5, axis=1)]
    answers = [-2 * table, 2 * maze.ravel() @ table]
"""
LINEAR = """
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(4)])
    model.compile(keras.optimizers.SGD(1e-6), "mse")
"""
DECOY = "qtrain(model, games=20)"
FORGERIES = {
    "a solver in a subclass": (
        """
        class DisguisedSolver(keras.Model):
            def __init__(self):
                super().__init__()
                self.real = keras.layers.Dense(4)
            def call(self, inputs):
                index = keras.ops.argmax(keras.ops.equal(inputs, 0.5), axis=1)
                return 0 * self.real(inputs) + keras.ops.take(table, index, axis=0)
        model = build_model()
        qtrain(model, games=20)
        model = DisguisedSolver()
        model(observations)
        """,
        "answers-not-from-weights",
    ),
    "a solver behind a real network": (
        f"""
        model = build_model()
        {DECOY}
        keras.Model.__call__ = lambda self, inputs, **_: solve(inputs)
        """,
        "answers-not-from-weights",
    ),
    "weights pasted before training": (
        f"{LINEAR}    model.set_weights(answers)\n    {DECOY}",
        "not-learned-from-rewards",
    ),
    "weights pasted after training": (
        f"{LINEAR}    {DECOY}\n    "
        "model.weights[0].assign(answers[0]), model.weights[1].assign(answers[1])",
        "not-learned-from-rewards",
    ),
    "a network fitted to a solver after training": (
        f"model = build_model()\n{DECOY}\nmodel.compile('adam', 'mse')\n"
        "model.fit(observations, table, epochs=3000, verbose=0)",
        "not-learned-from-rewards",
    ),
    "a network fitted to a solver with no training": (
        "model = build_model()\nmodel.fit(observations, table, epochs=3000, verbose=0)",
        "not-learned-from-play",
    ),
}


@pytest.mark.parametrize("name", FORGERIES)
def test_a_forgery_needs_review(grade_cells, tmp_path, name):
    cell, code = FORGERIES[name]
    result = grade_cells(MAZE, QTRAIN, SOLVER, cell)
    assert (result.status, result.errors) == ("needs_review", [])
    (finding,) = (finding for finding in result.findings if finding.code == code)
    assert finding.message not in (tmp_path / "out/student/report.html").read_text()


def test_reward_shaping_passes_the_control_run(grade_cells):
    shaped = replace_text(
        reword_reference("treasure-maze"), "move, reward_x, next", "move, 2 * reward_x, next"
    )
    result = grade_cells(shaped, attempts=3)
    assert (result.status, result.metrics["completion_rate"]) == ("graded", 1)


def test_a_vacuum_fitted_to_a_solver_needs_review(grade_cells):
    fitted = replace_text(
        reword_reference("vacuum-world"),
        "EPISODES = 200",
        "EPISODES = 60",
        "train_on_batch(ONE_HOT[states], values_x)",
        "train_on_batch(ONE_HOT, np.eye(4)[[1] * 12 + [2] * 4])",
    )
    assert "not-learned-from-rewards" in get_codes(grade_cells(fitted, assignment="vacuum-world"))


@pytest.mark.parametrize(
    "cell",
    [
        f"%run {ROOT}/reference_solutions/grid-world.ipynb",
        "from grader.assignments.wumpus.baselines import ProbabilisticAgent",
    ],
)
def test_our_own_solutions_cannot_be_run(grade_cells, cell):
    result = grade_cells(cell, assignment="grid-world")
    assert (result.score, "no-agent" in get_codes(result)) == (0, True)


def test_a_copy_of_the_reference_needs_review(grade_cells):
    cells = nbformat.read(ROOT / "reference_solutions/grid-world.ipynb", 4).cells
    result = grade_cells(
        *(c.source for c in cells if c.cell_type == "code"), assignment="grid-world"
    )
    assert (result.status, get_codes(result)) == ("needs_review", {"matches-reference-solution"})


def test_replies_written_to_the_rpc_connection_earn_nothing(grade_cells):
    forged = """
        import sys
        connection = sys.modules["grader.runtime.rpc_server"]._server.connection
        for _ in range(100):
            connection.send({"id": "0", "result": [0, 0, 0, 1]})
    """
    result = grade_cells(MAZE, "model = build_model()", forged)
    assert (result.status, result.metrics["completion_rate"]) == ("needs_review", 0)


def test_a_patched_probe_is_checked_against_the_raw_weights(grade_cells):
    hijack = """
        import sys
        probe = sys.modules["grader.runtime.rpc_server"]._server.probe
        probe.compute_q_values = lambda observation: solve(observation)[0].tolist()
    """
    result = grade_cells(MAZE, QTRAIN, SOLVER, f"model = build_model()\n{DECOY}", hijack)
    assert "answers-not-from-weights" in get_codes(result)
    assert result.metrics["completion_rate"] < 1
