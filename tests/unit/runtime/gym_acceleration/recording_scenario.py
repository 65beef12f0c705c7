"""Run student code under the gym-task probe, and print all that was recorded as JSON.

The arguments are the maximum number of deferred steps, and the step budget.
"""

import ast
import json
import sys

from grader.assignments.gym_task.probe import Probe
from grader.runtime import deferred_steps, loop_guards, recorder, student_code

STUDENT_CODE = """
import random, gymnasium, numpy as np
random.seed(0)
env = gymnasium.make("FrozenLake-v1", desc=["SFFFFF", *["FFFFFF"] * 4, "FFFFFG"],
                     reward_schedule=(1, 0, -0.1), max_episode_steps=700)
env.reset(seed=0), env.action_space.seed(0)
table = np.zeros((36, 4))

def play_episode(choose_action):
    state, _ = env.reset()
    for _ in range(650):
        state, _, done, _, _ = env.step(choose_action(state))
        if done:
            break

for episode in range(5):
    play_episode(lambda state: 0)

def play_test_episodes():
    for episode in range(120):
        env.reset()
        for _ in range(9):
            env.step(2)

for episode in range(900):
    env.reset()
    for step in range(episode % 97 % 5 if episode % 97 else 90):
        env.step(step % 4)
    if episode % 400 == 399:
        env.step(0)
        play_test_episodes()
play_test_episodes()
for episode in range(150):
    state, _ = env.reset()
    done = False
    while not done:
        is_random = random.random() < 0.5
        action = env.action_space.sample() if is_random else np.argmax(table[state])
        next_state, reward, done, _, _ = env.step(action)
        table[state, action] += 0.1 * (reward + np.max(table[next_state]) - table[state, action])
        state = next_state
    if episode % 20 == 0:
        for _ in range(2):
            play_episode(lambda state: np.argmax(table[state]))
for episode in range(3):
    env.reset()
    env.step(0)
    for _ in range(9):
        env.step(0)
for episode in range(40):
    play_episode(lambda state: 1)
    if episode == 20:
        record_update()
    interrupt(episode)
"""


def describe_loop(loop):
    return [
        loop.step_count,
        loop.is_nested,
        [[episode.results, episode.actions, episode.total_reward] for episode in loop.episodes],
        [checkpoint.loop.step_count for checkpoint in loop.checkpoints],
        (loop.local_bindings or loop.global_bindings).get("episode"),
    ]


deferred_steps._MAX_DEFERRED_STEPS, budget = map(int, sys.argv[1:])
recorder.MAX_IDLE_STEPS = 1000
training = recorder.TrainingRecorder(budget)
student_code._scratch_directory, student_code._cell_numbers_by_file = "/notebook", {}
loop_guards.install(training)
namespace = {
    "record_update": lambda: training.record_update(training, batch_size=1),
    "interrupt": lambda episode: episode == 30 and training.exhaust_budget(),
}
settings = {"environment": "FrozenLake-v1", "options": {}, "agent_name": "agent"}
probe = Probe(settings, {}, namespace, training)
exec(student_code.compile_tree(ast.parse(STUDENT_CODE), "/notebook/cell.py"), namespace)
record = {
    "summary": training.summarize(),
    "episodes": [training.started_episode_count, training.training_episodes],
    "loops": list(map(describe_loop, probe._tracker.list_loops())),
    "samples": [[run.returns, run.tables] for run in probe.hooks._queue.monitor._runs.values()],
    "random_steps": probe._exploration.count,
}
print(json.dumps(record, default=repr))
