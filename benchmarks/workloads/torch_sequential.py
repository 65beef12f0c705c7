import random

import gymnasium as gym
import torch
from step_timer import StepTimer
from torch import nn


def build_network():
    return nn.Sequential(
        nn.Linear(4, 80), nn.ReLU(), nn.Linear(80, 80), nn.Tanh(), nn.Linear(80, 2)
    )


def learn(batch):
    states, actions, rewards, next_states, continues = map(torch.cat, zip(*batch, strict=True))
    best_actions = network(next_states).argmax(dim=1, keepdim=True)
    next_values = target_network(next_states).gather(1, best_actions).detach()
    loss = criterion(network(states).gather(1, actions), rewards + 0.99 * next_values * continues)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(network.parameters(), 10)
    optimizer.step()
    for target, source in zip(target_network.parameters(), network.parameters(), strict=True):
        target.data.copy_(0.01 * source.data + 0.99 * target.data)


env, memory, timer = gym.make("CartPole-v1"), [], StepTimer()
network, target_network, criterion = build_network(), build_network(), nn.SmoothL1Loss()
optimizer = torch.optim.AdamW(network.parameters(), lr=5e-4)
while timer.is_running:
    state = torch.tensor(env.reset()[0]).unsqueeze(0)
    done = False
    while not done and timer.is_running:
        with torch.no_grad():
            action = network(state).max(1).indices.view(1, 1)
        if random.random() < 0.1:
            action = torch.tensor([[random.randrange(2)]])
        observation, reward, terminated, truncated, _ = env.step(action.item())
        next_state = torch.tensor(observation).unsqueeze(0)
        continues = torch.tensor([[1.0 - terminated]])
        memory.append((state, action, torch.tensor([[reward]]), next_state, continues))
        state, done = next_state, terminated or truncated
        if len(memory) > 200:
            learn(random.sample(memory, 32))
            timer.record_step()
