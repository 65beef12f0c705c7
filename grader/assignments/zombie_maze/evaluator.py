"""Compare an agent's survival time with both baselines' on the same hidden seeds."""

import threading
from dataclasses import dataclass, field
from functools import partial
from itertools import batched

from grader.assignments.rollout_assignment import Rollouts
from grader.assignments.zombie_maze.baselines import choose_hand_coded_action
from grader.assignments.zombie_maze.protocol import PolicySample, SamplePolicy
from grader.assignments.zombie_maze.provided.arena import ZombieMaze
from grader.assignments.zombie_maze.settings import Settings
from grader.evaluation import rollouts
from grader.evaluation.agent_selection import AgentSelection, select_agent
from grader.evaluation.rollouts import EpisodeResult, Policy, TimeStep, encode_time_step
from grader.evaluation.statistics import MeanEstimate
from grader.execution.rpc_client import RpcClient, RpcError

# Evaluation stops once each lead is this many 95% margins (about 3 standard errors) from zero.
_DECISIVE_MARGINS = 1.5
_TEST_OBSERVATION_COUNT = 60


@dataclass(frozen=True)
class Evaluation(Rollouts):
    policy_sample: PolicySample = field(default_factory=list)
    # From the control run without training.
    untrained_policy_sample: PolicySample | None = None


class Evaluator:
    def __init__(self, settings: Settings, hidden_seed: int) -> None:
        self._settings = settings
        max_episodes = max(settings.most_episodes, settings.episodes)
        self._seeds = rollouts.derive_episode_seeds(hidden_seed, max_episodes)
        self.factors = {"Random": settings.random_factor, "Hand-coded": settings.hand_coded_factor}
        random_policy = rollouts.create_random_policy(ZombieMaze())
        self._baselines: dict[str, Policy] = {
            "Random": random_policy,
            "Hand-coded": choose_hand_coded_action,
        }
        self._baseline_steps: dict[str, list[int]] = {name: [] for name in self._baselines}
        self._lock = threading.Lock()

    def evaluate_agent(self, client: RpcClient) -> Evaluation:
        selection = self._select_agent(client)
        if selection.selected is None:
            return Evaluation(selection)
        policy_sample = self._sample_policy(client)
        policy = self._create_policy(client)
        public = [self._run_episode(policy, seed, record=True) for seed in rollouts.PUBLIC_SEEDS]
        hidden: list[EpisodeResult] = []
        for seeds in batched(self._seeds, self._settings.episodes, strict=False):
            hidden += [self._run_episode(policy, seed) for seed in seeds]
            leads = [self.estimate_lead(hidden, baseline) for baseline in self.factors]
            if all(abs(lead.mean) > _DECISIVE_MARGINS * lead.margin for lead in leads):
                break
        return Evaluation(selection, public, hidden, policy_sample)

    def evaluate_control(self, client: RpcClient) -> PolicySample:
        return self._sample_policy(client) if self._select_agent(client).selected else []

    def estimate_lead(self, episodes: list[EpisodeResult], baseline: str) -> MeanEstimate:
        """Estimate the agent's steps minus the baseline's scaled steps, paired by seed."""
        pairs = zip(episodes, self.get_baseline_steps(baseline, len(episodes)), strict=True)
        factor = self.factors[baseline]
        return MeanEstimate.from_samples([e.steps - factor * steps for e, steps in pairs])

    def get_baseline_steps(self, baseline: str, episode_count: int) -> list[int]:
        # Each episode runs once, in seed order, so that every student gets the same figures.
        with self._lock:
            policy, steps = self._baselines[baseline], self._baseline_steps[baseline]
            for seed in self._seeds[len(steps) : episode_count]:
                steps.append(self._run_episode(policy, seed).steps)
            return steps[:episode_count]

    def _select_agent(self, client: RpcClient) -> AgentSelection:
        return select_agent(client, lambda: partial(self._run_episode, self._create_policy(client)))

    def _create_policy(self, client: RpcClient) -> Policy:
        return rollouts.create_remote_policy(client, ZombieMaze(), self._settings.answer_seconds)

    def _run_episode(self, policy: Policy, seed: int, *, record: bool = False) -> EpisodeResult:
        env = ZombieMaze()
        env.zombie_speed, env.max_steps = self._settings.zombie_speed, self._settings.max_steps
        return rollouts.run_episode(env, policy, seed, max_steps=env.max_steps, record=record)

    def _sample_policy(self, client: RpcClient) -> PolicySample:
        random_policy, midpoints = rollouts.create_random_policy(ZombieMaze()), []
        for seed in range(_TEST_OBSERVATION_COUNT):
            observations = self._run_episode(random_policy, seed, record=True).observations
            time_step = TimeStep(observations[len(observations) // 2], True, 0.0, {})
            midpoints.append(encode_time_step(ZombieMaze(), time_step))
        try:
            return client.call(SamplePolicy(midpoints))
        except RpcError:
            return []
