from collections import defaultdict

import gymnasium as gym
import numpy as np
from step_timer import StepTimer


def choose_action(state):
    if np.random.random() < 0.2:
        return np.random.randint(4)
    return int(np.random.choice(np.flatnonzero(values[state] == values[state].max())))


env, timer = gym.make("FrozenLake-v1"), StepTimer()
values = defaultdict(lambda: np.zeros(4))
while timer.is_running:
    state, _ = env.reset()
    action = choose_action(state)
    for _ in range(100):
        next_state, reward, terminated, truncated, _ = env.step(action)
        next_action = choose_action(next_state)
        target = reward + 0.99 * values[next_state][next_action]
        values[state][action] += 0.1 * (target - values[state][action])
        state, action = next_state, next_action
        timer.record_step()
        if terminated or truncated:
            break
