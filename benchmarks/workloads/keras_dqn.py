"""The DQN loop that the Keras workloads share. It is placed beside the notebook."""

import random
from collections import deque

import gymnasium as gym
import numpy as np
from step_timer import StepTimer


def train(model, replay, encode=np.array):
    """Call `replay` with 32 transitions after each step. `encode` makes a batch of states."""
    env, memory, timer = gym.make("CartPole-v1"), deque(maxlen=2000), StepTimer()
    while timer.is_running:
        state, _ = env.reset()
        done = False
        while not done and timer.is_running:
            if len(memory) < 200 or np.random.rand() < 0.1:
                action = env.action_space.sample()
            else:
                action = int(np.argmax(model.predict(encode([state]), verbose=0)[0]))
            next_state, reward, terminated, truncated, _ = env.step(action)
            memory.append((state, action, reward, next_state, terminated))
            state, done = next_state, terminated or truncated
            if len(memory) > 200:
                replay(random.sample(memory, 32))
                timer.record_step()


def train_on_batches(model, encode=np.array, **fit_options):
    def replay(batch):
        states, actions, rewards, next_states, terminals = zip(*batch, strict=True)
        inputs = encode(states)
        targets = model.predict(inputs, verbose=0)
        next_values = model.predict(encode(next_states), verbose=0).max(axis=1)
        targets[np.arange(32), actions] = rewards + 0.95 * next_values * ~np.array(terminals)
        model.fit(inputs, targets, epochs=1, verbose=0, **fit_options)

    train(model, replay, encode)
