"""Run an agent in given worlds, and aggregate the results."""

import random
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from grader.assignments.wumpus.provided import cave
from grader.assignments.wumpus.settings import Settings
from grader.evaluation.remote_agent import NoActionError
from grader.evaluation.statistics import MeanEstimate

# Each way in which an episode can end, with its label in reports.
ENDINGS = {
    "gold": "Left with the gold",
    "empty-handed": "Left empty-handed",
    "pit": "Fell into a pit",
    "eaten": "Was eaten",
    "looped": "Looped",
    "cap": "Reached the step limit",
    "forfeited": "Gave no action",
}
# A percept whose time_step is 0 tells the agent that an episode has begun.
type Agent = Callable[[cave.Percept], cave.Action]


@dataclass(frozen=True)
class Episode:
    world: cave.World
    score: int
    ending: str
    actions: list[cave.Action]
    # path[n] is the cell in which actions[n] was taken.
    path: list[cave.Cell]
    forfeit_reason: str


@dataclass(frozen=True)
class Scorecard:
    episode_count: int
    total: int
    total_with_loop_penalty: int
    # These two include the loop penalty if the settings do.
    estimate: MeanEstimate
    graded_total: int
    endings: Counter[str]
    # Episodes in which the agent stood on the gold and lived, and in which it also grabbed it.
    reached_gold_count: int
    grabbed_gold_count: int


def sample_worlds(settings: Settings, seed: int, count: int) -> list[cave.World]:
    rng = random.Random(seed)
    return [cave.World.draw(rng, settings.size, settings.pit_probability) for _ in range(count)]


def run_episodes(agent: Agent, worlds: Iterable[cave.World], settings: Settings) -> list[Episode]:
    env = cave.WumpusEnv(
        settings.size,
        allow_climb_without_gold=settings.allow_climb_without_gold,
        loop_penalty=0,
        max_steps=settings.max_steps,
    )
    return [_run_episode(env, agent, world) for world in worlds]


def _run_episode(env: cave.WumpusEnv, agent: Agent, world: cave.World) -> Episode:
    _, info = env.reset(options={"world": world})
    score, path = 0, [env.game.location]
    actions: list[cave.Action] = []
    while not info["ending"]:
        try:
            actions.append(agent(info["percept"]))
        except NoActionError as error:
            # The cost of the worst action, so that forfeiting is never the better choice.
            score -= cave.ACTION_COST + cave.DEATH_COST
            return Episode(world, score, "forfeited", actions, path, str(error))
        _, reward, _, _, info = env.step(actions[-1])
        score += reward
        path.append(env.game.location)
    return Episode(world, score, info["ending"], actions, path, "")


def summarize_episodes(episodes: list[Episode], settings: Settings) -> Scorecard:
    scores = [episode.score for episode in episodes]
    penalized = [e.score - cave.LOOP_COST if e.ending == "looped" else e.score for e in episodes]
    graded = penalized if settings.loop_penalty else scores
    actions_on_gold = [
        [action for cell, action in zip(e.path, e.actions, strict=False) if cell == e.world.gold]
        for e in episodes
    ]
    return Scorecard(
        episode_count=len(episodes),
        total=sum(scores),
        total_with_loop_penalty=sum(penalized),
        estimate=MeanEstimate.from_samples(graded),
        graded_total=sum(graded),
        endings=Counter(episode.ending for episode in episodes),
        reached_gold_count=sum(map(bool, actions_on_gold)),
        grabbed_gold_count=sum(cave.Action.GRAB in actions for actions in actions_on_gold),
    )
