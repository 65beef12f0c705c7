import pytest

CELLS = {
    "four values": """
        import gym
        env = gym.make("FrozenLake-v0", is_slippery=False)
        env.seed(1)
        assert env.reset() == 0
        state, reward, done, info = env.step(2)
        assert (state, done, env.nS, env.desc.shape) == (1, False, 16, (4, 4))
    """,
    "five values": """
        import gym
        env = gym.make("FrozenLake-v1", is_slippery=False)
        first = env.reset()
        assert first[0] == env.reset()[0] == 0
        state, reward, terminated, truncated, info = env.step(2)
    """,
    "four and five values mixed": """
        import gym
        env = gym.make("CartPole-v0")
        assert env.reset().shape == (4,)
        state, info = env.reset(seed=1)
        a, b, c, d = env.step(0)
        a, b, c, d, e = env.step(0)
        position, speed = gym.make("MountainCar-v0").reset()
        assert speed == 0
    """,
    "reset unpacked into any two names": """
        import gym
        s, i = gym.make("CartPole-v1").reset()
        assert (s.shape, i) == ((4,), {})
    """,
    "truncation sets done": """
        import gym
        env = gym.make("FrozenLake-v0", is_slippery=False)
        env.reset()
        assert [env.step(0)[2] for _ in range(100)] == [False] * 99 + [True]
    """,
    "rendering without a screen": """
        import gym
        env, cart_pole = gym.make("FrozenLake-v0"), gym.make("CartPole-v1", render_mode="human")
        env.reset(), cart_pole.reset(), env.render(), cart_pole.render()
        assert "FHFH" in env.render(mode="ansi")
        assert cart_pole.render(mode="rgb_array").shape == (400, 600, 3)
        cart_pole.close()
    """,
    "registering a custom environment": """
        import gym, gym.spaces
        from gym.envs.registration import register

        class Counter(gym.Env):
            action_space = observation_space = gym.spaces.Discrete(9)
            def reset(self):
                self.count = 0
                return 0
            def step(self, action):
                self.count += 1
                return self.count, 0, False, {}

        register(id="Counter-v0", entry_point=Counter, max_episode_steps=2)
        env = gym.make("Counter-v0")
        assert (env.reset(), env.step(0)[2], env.step(0)[2], env.count) == (0, False, True, 2)
    """,
    "tabular environments before reset": """
        import gym
        for name, size in {"Taxi-v3": 500, "FrozenLake-v0": 16, "CliffWalking-v0": 48}.items():
            env = gym.make(name)
            env.render()
            assert env.unwrapped.render(mode="ansi") == env.render("ansi") != ""
            assert env.nS == env.env.nS == len(env.isd) == size
    """,
    "the step API of Gym 0.25": """
        import gym
        env = gym.make("FrozenLake-v1", new_step_api=True)
        assert env.reset() == 0
        a, b, c, d, e = env.step(0)
        state, info = env.reset(return_info=True)
        state, info = gym.make("FrozenLake-v1", new_step_api=False).reset(return_info=True)
        assert (state, info) == (0, {"prob": 1})
    """,
    "removed modules and generator methods": """
        import copy, gym, numpy as np
        from gym.envs.classic_control import rendering
        from gym.envs.toy_text import discrete
        from gym.spaces.tuple_space import Tuple
        env = discrete.DiscreteEnv(2, 1, {0: {0: [(1.0, 1, 5, True)]}}, [1, 0])
        assert (env.reset(), env.step(0)) == (0, (1, 5, True, {"prob": 1.0}))
        assert Tuple is gym.spaces.Tuple
        rendering.Viewer(1, 1).add_geom(rendering.make_circle(1))
        rng, _ = gym.utils.seeding.np_random(1)
        assert copy.deepcopy(rng).randint(10**9) == rng.integers(10**9)
        assert env.np_random.rand(2, 3).shape == (2, 3)
        env.action_space.np_random.seed(7)
        assert env.action_space.np_random.random() == np.random.default_rng(7).random()
    """,
    "a required mode on the command line": """
        import argparse
        parser = argparse.ArgumentParser()
        parser.add_argument("--stage", choices=["play", "train"], required=True)
        modes = parser.add_subparsers(dest="mode", required=True)
        modes.add_parser("play"), modes.add_parser("train").add_argument("--rate", default=1)
        assert vars(parser.parse_args()) == {"stage": "train", "mode": "train", "rate": 1}
    """,
    "an array of transitions": """
        from collections import Iterable
        import numpy as np
        batch = np.array([(np.zeros(4), 1, 0.5), (np.ones(4), 0, 1.5)])
        assert (np.vstack(batch[:, 0]).shape, list(batch[:, 1])) == ((2, 4), [1, 0])
        assert np.asarray([[1, 2]]).dtype == int and isinstance(batch, Iterable)
    """,
    "gymnasium is unchanged": """
        import gymnasium, scipy.stats, seaborn, tqdm
        env = gymnasium.make("FrozenLake-v1")
        assert (len(env.reset()), len(env.step(0))) == (2, 5)
    """,
    "a window that waits for a player": """
        import pygame
        pygame.init()
        pygame.display.set_mode((50, 50))
        while pygame.QUIT not in [event.type for event in pygame.event.get()]:
            pygame.time.Clock().tick(1)
    """,
}


@pytest.mark.parametrize("name", CELLS)
def test_legacy_gym_code_runs_unchanged(grade_cells, read_stdout, name):
    assert grade_cells(CELLS[name], "print('ran')", assignment="vacuum-world").errors == []
    assert read_stdout().endswith("ran\n")


def test_a_function_may_be_defined_before_gym_is_imported(grade_cells):
    define = "def play(env):\n    assert env.reset() == 0\n    a, b, c, d = env.step(0)"
    result = grade_cells(define, "import gym\nplay(gym.make('FrozenLake-v0'))")
    assert result.errors == []
