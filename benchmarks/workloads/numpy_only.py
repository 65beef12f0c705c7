import gymnasium as gym
import numpy as np

env, rng = gym.make("CliffWalking-v1", max_episode_steps=200), np.random.default_rng(0)
q_table = np.zeros((48, 4))
for episode in range(500):
    state, _ = env.reset()
    done = False
    while not done:
        explores = rng.random() < 0.5 * 0.99**episode
        action = rng.integers(4) if explores else np.argmax(q_table[state])
        next_state, reward, terminated, truncated, _ = env.step(action)
        target = reward + np.max(q_table[next_state]) * (not terminated)
        q_table[state, action] += 0.5 * (target - q_table[state, action])
        state, done = next_state, terminated or truncated
