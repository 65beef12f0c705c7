"""Find the agents of a notebook that has its own environment. Runs in the sandbox."""

from contextlib import ExitStack, suppress
from typing import Any

from grader.assignments.wumpus import calibration
from grader.assignments.wumpus.action_names import to_action_key
from grader.assignments.wumpus.calibration import StudentEnvironment
from grader.assignments.wumpus.environment_hooks import EnvironmentHooks, EnvironmentRecord
from grader.assignments.wumpus.episode_statements import compile_loop_policy, create_loop_policy
from grader.assignments.wumpus.feature_noise import MeanNoiseSampling
from grader.assignments.wumpus.loop_player import LoopPlayer
from grader.assignments.wumpus.protocol import MAX_DIFFERENCES, EnvironmentReport
from grader.assignments.wumpus.rule_checks import list_rule_differences
from grader.assignments.wumpus.turn_check import confirm_turns
from grader.models.requests import AgentDescription
from grader.runtime import networks
from grader.runtime.agent_discovery.descriptions import list_state_ids, locate_statements
from grader.runtime.agent_discovery.episode_loops import EpisodeLoop
from grader.runtime.agent_discovery.loop_policy import LoopPolicy, extract_program
from grader.runtime.agent_discovery.reachable_state import StateSnapshot, collect_reachable
from grader.runtime.agent_discovery.slicing import list_inputs
from grader.runtime.agent_discovery.validation import Validation, extract_validated_policy
from grader.runtime.frameworks import register_import_hook
from grader.runtime.recorder import TrainingRecorder


class LoopDiscovery:
    """Create this before the first cell runs.

    Args:
        rules: The provided `Environment` class, whose defaults are the rubric's settings.
        recorder: The recorder of this attempt.
    """

    def __init__(self, rules: Any, recorder: TrainingRecorder) -> None:
        self._size, self._pit_probability = rules.default_size, rules.default_pit_prob
        self._allow_climb = rules.default_allow_climb_without_gold
        self._hooks = EnvironmentHooks(recorder)
        self._environments: dict[EnvironmentRecord, StudentEnvironment] = {}
        self._loops: list[EpisodeLoop] = []
        self._prepared: dict[int, tuple[LoopPlayer, float]] = {}
        self._networks: list[object] = []
        self._trained_weights = StateSnapshot([])

    def snapshot_trained_weights(self) -> None:
        """Save the weights of the loops' networks. Call this before restoring submitted weights."""
        for loop in self._hooks.tracker.list_loops():
            with suppress(LookupError):
                scope = loop.global_bindings | (loop.local_bindings or {})
                objects = collect_reachable(scope, list_inputs(extract_program(loop).statements))
                self._networks += filter(networks.is_network, objects)
        self._networks = list({id(network): network for network in self._networks}.values())
        self._trained_weights = StateSnapshot(self._networks)

    def inspect_environment(self) -> EnvironmentReport:
        """Stop recording, and test the environment in which the notebook played most episodes."""
        self._hooks.tracker.is_enabled = False
        records = [record for record in self._hooks.records.values() if record.step_method]
        if not records:
            return EnvironmentReport()
        record = max(records, key=lambda record: record.episode_count)
        name = f"{record.env_class.__name__}.{record.step_method}"[:100]
        episodes_with_updates = self._hooks.count_episodes_with_updates()
        try:
            environment = self._calibrate(record)
        except Exception as error:
            return EnvironmentReport(
                step_method=name,
                episodes_with_updates=episodes_with_updates,
                problem=str(error)[:300],
            )
        differences = list_rule_differences(
            environment, self._pit_probability, allow_climb_without_gold=self._allow_climb
        )
        start, east = (
            environment.layout.coordinates.convert_cell(cell, self._size)
            for cell in ((0, 0), calibration.EAST_CELL)
        )
        return EnvironmentReport(
            step_method=name,
            episodes_with_updates=episodes_with_updates,
            world_attributes=[attribute[:100] for attribute in environment.layout.codecs][:10],
            start_cells=(start, east),
            action_order=calibration.list_action_order(environment),
            differences=[text[:300] for text in differences[:MAX_DIFFERENCES]],
        )

    def count_loops(self, *, requires_network: bool) -> int:
        """With `requires_network`, omit the loops of baselines, such as a random agent."""
        loops = self._hooks.tracker.list_loops()
        self._loops = [loop for loop in loops if not requires_network or _may_use_network(loop)]
        if self._loops:
            self._sampling = MeanNoiseSampling()
            register_import_hook(lambda adapter: adapter.disable_learning())
        return len(self._loops)

    def prepare_loop(self, index: int) -> AgentDescription:
        loop = self._loops[index]
        self._sampling.uniform_value = None
        self._hooks.unpin_world()
        environment = self._calibrate(loop.episodes[-1].results[0].record)
        player, validation = self._extract_player(loop, environment)
        self._prepared[index] = player, validation.uniform_value
        problem = validation.describe_problem()
        if validation.is_valid:
            self._sampling.uniform_value = validation.uniform_value
            player.check_divergence()
        self._sampling.uniform_value = None
        if names := calibration.find_uncontrolled_attributes(environment):
            problem = f"the environment's `{names[0][:100]}` varies between resets into one world"
        elif not environment.performs_turns and not self._confirm_turns(player, environment):
            problem = (
                "neither the step method nor the loop was seen to turn as the rules say, so the "
                "actions were identified by name only"
            )
        location = locate_statements(loop, player.policy.statements)
        return AgentDescription(
            name=f"the episode loop at {location.format_position()}",
            kind="loop",
            is_validated=not problem,
            problem=problem,
            state_ids=list_state_ids([o for o in player.policy.objects if networks.is_network(o)]),
            location=location,
        )

    def select_loop(self, index: int) -> LoopPlayer:
        player, self._sampling.uniform_value = self._prepared[index]
        return player

    def _calibrate(self, record: EnvironmentRecord) -> StudentEnvironment:
        if record not in self._environments:
            environment = calibration.calibrate_environment(self._hooks, record, self._size)
            self._environments[record] = environment
        return self._environments[record]

    def _confirm_turns(self, player: LoopPlayer, environment: StudentEnvironment) -> bool:
        try:
            return confirm_turns(player.policy, environment, self._sampling)
        except Exception:
            # An exploration branch may fail although the greedy policy plays.
            return False
        finally:
            self._sampling.uniform_value = None

    def _extract_player(
        self, loop: EpisodeLoop, environment: StudentEnvironment
    ) -> tuple[LoopPlayer, Validation]:
        def create_player(policy: LoopPolicy) -> LoopPlayer:
            return LoopPlayer(policy, environment, self._sampling, self._pit_probability)

        with ExitStack() as stack:
            # Decisions that followed an update came from the trained weights, not submitted ones.
            if loop.episodes[-1].results[0].update_count:
                stack.callback(StateSnapshot(self._networks).restore)
                self._trained_weights.restore()
            policy, validation = extract_validated_policy(
                loop,
                lambda policy: create_player(policy).replay_decision,
                self._sampling,
                _is_same_action,
                create_loop_policy,
            )
        # A policy restores the weights that it was created with, so it has to be created again.
        policy = compile_loop_policy(loop, policy.statements, self._sampling.replace)
        return create_player(policy), validation


def _is_same_action(first: Any, second: Any) -> bool:
    return to_action_key(first) == to_action_key(second)


def _may_use_network(loop: EpisodeLoop) -> bool:
    with suppress(Exception):
        policy = create_loop_policy(loop, lambda value: value, is_sliced=False)
        return any(map(networks.is_network, policy.objects))
    return True
