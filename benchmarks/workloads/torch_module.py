import copy
import random
from collections import deque

import gymnasium as gym
import numpy as np
import torch
from step_timer import StepTimer
from torch import nn


class QNetwork(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.output = nn.Linear(4, 96), nn.Linear(96, 48), nn.Linear(48, 2)

    def forward(self, states):
        return self.output(nn.functional.relu(self.second(nn.functional.relu(self.first(states)))))


def learn(batch):
    states, actions, rewards, next_states, terminals = zip(*batch, strict=True)
    values = network(torch.FloatTensor(np.array(states)))
    values = values.gather(1, torch.LongTensor(actions).unsqueeze(1)).squeeze(1)
    with torch.no_grad():
        next_values = target_network(torch.FloatTensor(np.array(next_states))).max(1)[0]
    targets = torch.FloatTensor(rewards) + 0.99 * next_values * (1 - torch.FloatTensor(terminals))
    loss = nn.functional.mse_loss(values, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


env, memory, timer = gym.make("CartPole-v1"), deque(maxlen=10_000), StepTimer()
network = QNetwork()
target_network = copy.deepcopy(network)
optimizer = torch.optim.Adam(network.parameters(), lr=1e-3)
while timer.is_running:
    state, _ = env.reset()
    done = False
    while not done and timer.is_running:
        if random.random() < 0.1:
            action = env.action_space.sample()
        else:
            with torch.no_grad():
                action = network(torch.FloatTensor(state).unsqueeze(0)).argmax().item()
        next_state, reward, terminated, truncated, _ = env.step(action)
        memory.append((state, action, reward, next_state, float(terminated)))
        state, done = next_state, terminated or truncated
        if len(memory) > 200:
            learn(random.sample(memory, 64))
            timer.record_step()
    target_network.load_state_dict(network.state_dict())
