import random

import gymnasium as gym
import numpy as np
from step_timer import StepTimer

env, timer = gym.make("Taxi-v4"), StepTimer()
q_table = np.zeros((env.observation_space.n, env.action_space.n))
while timer.is_running:
    state, _ = env.reset()
    done = False
    while not done:
        explores = random.uniform(0, 1) < 0.1
        action = env.action_space.sample() if explores else np.argmax(q_table[state])
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + 0.95 * np.max(q_table[next_state]) * (not terminated)
        q_table[state, action] += 0.2 * (target - q_table[state, action])
        state, done = next_state, terminated or truncated
        timer.record_step()
