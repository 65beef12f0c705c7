import pytest
from helpers.notebooks import get_codes, get_points

FEW_EPISODES = "[settings]\nepisodes = 100\nmost_episodes = 100"
FIXED_POLICY_NOTEBOOK = """
    import random
    from zombie_arena import ZombieMaze

    class Agent:
        def act(self, observation):
            return {}

    agent, env = Agent(), ZombieMaze()
    for episode in range(20):
        observation, done = env.reset()[0], False
        while not done:
            observation, _, done, _, _ = env.step(agent.act(observation))
"""


@pytest.mark.parametrize("action", ["random.randrange(4)", "int(observation[1, 0]) % 4"])
def test_episodes_without_a_policy_change_are_not_learning(grade_cells, action):
    result = grade_cells(
        FIXED_POLICY_NOTEBOOK.format(action), assignment="zombie-maze", toml=FEW_EPISODES
    )
    assert (get_points(result)["plays-episodes"], get_points(result)["learning"]) == (25, 0)


def test_findings_for_an_agent_that_pushes_at_a_wall(grade_cells):
    result = grade_cells(
        FIXED_POLICY_NOTEBOOK.format("0"), assignment="zombie-maze", toml=FEW_EPISODES
    )
    assert "stands-still" in get_codes(result)
