import random
from collections import deque, namedtuple

import gymnasium as gym
import numpy as np
import torch
from step_timer import StepTimer
from torch import nn

Transition = namedtuple("Transition", "state action reward next_state done")


def build_network():
    hidden_layers = [nn.Linear(4, 72), nn.ReLU(), nn.Linear(72, 36), nn.ReLU()]
    return nn.Sequential(*hidden_layers, nn.Linear(36, 2))


class Agent:
    def __init__(self):
        self.online, self.target = build_network(), build_network()
        self.optimizer = torch.optim.RMSprop(self.online.parameters(), lr=1e-3)
        self.loss_function = nn.MSELoss()
        self.memory = deque(maxlen=5000)
        self.losses = []

    def choose_action(self, state):
        if np.random.rand() < 0.1:
            return random.randrange(2)
        values = self.online(torch.tensor(state, dtype=torch.float32))
        return int(torch.argmax(values).item())

    def learn(self):
        batch = Transition(*zip(*random.sample(self.memory, 48), strict=True))
        states = torch.tensor(np.array(batch.state), dtype=torch.float32)
        actions = torch.tensor(batch.action, dtype=torch.int64).unsqueeze(1)
        rewards = torch.tensor(batch.reward, dtype=torch.float32)
        next_states = torch.tensor(np.array(batch.next_state), dtype=torch.float32)
        dones = torch.tensor(batch.done, dtype=torch.float32)
        values = self.online(states).gather(1, actions).squeeze()
        next_values = self.target(next_states).max(1)[0].detach()
        loss = self.loss_function(values, rewards + 0.98 * next_values * (1 - dones))
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        self.losses.append(loss.item())
        if len(self.losses) % 100 == 0:
            self.target.load_state_dict(self.online.state_dict())


env, agent, timer = gym.make("CartPole-v1"), Agent(), StepTimer()
while timer.is_running:
    state, _ = env.reset()
    done = False
    while not done and timer.is_running:
        action = agent.choose_action(state)
        next_state, reward, terminated, truncated, _ = env.step(action)
        agent.memory.append(Transition(state, action, reward, next_state, terminated))
        state, done = next_state, terminated or truncated
        if len(agent.memory) > 200:
            agent.learn()
            timer.record_step()
