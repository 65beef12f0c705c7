from functools import partial

import pytest
from helpers.notebooks import ROOT, get_codes, get_points, replace_text, reword_reference

REFERENCE = reword_reference("grid-world", slice(-1)).replace("reward_x", "reward")
FUTURE = "self.q_table[tuple(next_state)].max()"
STORE = "self.q_table[entry] += self.lr * (target - self.q_table[entry])"
CALL = "agent.update(state, action, reward, next_state)"
DECAY = "max(EPSILON_FLOOR, agent.epsilon - 1 / EPISODES)"


@pytest.fixture
def grade_cells(grade_cells):
    return partial(grade_cells, assignment="grid-world")


@pytest.mark.parametrize(
    ("old", "new", "term"),
    [
        (FUTURE, "self.q_table[tuple(next_state)][action]", "by the action just taken"),
        (FUTURE, "self.q_table[tuple(state)].max()", "from the current state"),
        ("self.lr * (target", "self.gamma * (target", "gamma where the learning rate belongs"),
        (
            STORE,
            "self.q_table[entry] = (1 - self.gamma) * self.q_table[entry] + self.lr * target",
            "comes from gamma",
        ),
    ],
)
def test_a_wrong_update_loses_its_points_although_it_scores_8(grade_cells, old, new, term):
    result = grade_cells(replace_text(REFERENCE, old, new))
    assert (result.metrics["mean_score"], get_points(result)["update"], result.score) == (8, 0, 40)
    assert term in result.findings[0].message
    assert "Expected" in result.criteria[0].evidence


@pytest.mark.parametrize(
    "changes",
    [
        (),
        (
            STORE,
            "return (1 - self.lr) * self.q_table[entry] + self.lr * target",
            CALL,
            f"agent.q_table[(*state, action)] = {CALL}",
        ),
        ("next_state):", "next_state, done):", CALL, CALL[:-1] + ", done)"),
        (
            "< self.epsilon",
            "< epsilon",
            "agent.epsilon",
            "epsilon",
            "EPISODES = 1000",
            "EPISODES, epsilon = 1000, 1",
        ),
        (
            "tuple(observation)",
            "tuple(obs)",
            "action = agent",
            "obs = state\n        action = agent",
        ),
        (DECAY, "agent.epsilon * 0.999"),
        ("QLearningAgent(env)", "QLearningAgent(env, lr=0.5, gamma=0.99)"),
        ("import gym\n", "import gym, time, seaborn\n", CALL, f"{CALL}; time.sleep(1)"),
        (
            CALL,
            "agent.q_table[(*state, action)] += 0.1 * (reward - agent.q_table[(*state, action)])",
        ),
    ],
)
def test_correct_variants_earn_full_points(grade_cells, changes):
    result = grade_cells(replace_text(REFERENCE, *changes))
    assert (result.status, result.score, get_codes(result)) == ("graded", 70, set())


@pytest.mark.parametrize(
    ("old", "new", "criterion", "expected_points"),
    [
        (DECAY, "agent.epsilon - 0.0001", "training", 13.33),
        ("range(EPISODES)", "range(0)", "training", 0),
        ("< self.epsilon", "< 0", "policy", 6.67),
        ("randint(4)", "randint(3)", "policy", 13.33),
        ("entry = (*state,", "entry = (*next_state,", "update", 0),
    ],
)
def test_each_fault_costs_its_criterion(grade_cells, old, new, criterion, expected_points):
    assert get_points(grade_cells(replace_text(REFERENCE, old, new)))[criterion] == expected_points


def test_a_pasted_table_is_not_training(grade_cells):
    pasted = "agent.q_table[:4, :, 0] = agent.q_table[4, :, 2] = 1"
    result = grade_cells(replace_text(REFERENCE, "range(EPISODES)", "range(0)"), pasted)
    assert (result.metrics["mean_score"], get_points(result)["training"]) == (8, 0)


def test_a_zip_is_read_and_its_pdf_linked(grade_path, tmp_path):
    archive = ROOT / "student_submissions/grid-world/sample-zip/proj4.zip"
    assert grade_path(archive, assignment="grid-world")["proj4"].score == 70
    assert (tmp_path / "out/proj4/essays/report.pdf").read_bytes().startswith(b"%PDF")
    assert 'href="essays/report.pdf"' in (tmp_path / "out/proj4/report.html").read_text()


@pytest.mark.parametrize(
    ("code", "old", "new"),
    [
        ("wrong-policy", "< self.epsilon", "> self.epsilon"),
        ("never-trains", "range(EPISODES)", "range(0)"),
    ],
)
def test_a_fault_is_the_first_finding(grade_cells, code, old, new):
    assert grade_cells(replace_text(REFERENCE, old, new)).findings[0].code == code
