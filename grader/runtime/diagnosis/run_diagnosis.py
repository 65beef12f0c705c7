"""Decide which symptoms the sampled runs show. A cause hides the symptoms that follow from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from grader.models.run_record import Symptom
from grader.runtime import networks
from grader.runtime.diagnosis import exploration, progress, update_rule
from grader.runtime.diagnosis.run_sampler import RunSampler, TableSample, read_fractions
from grader.runtime.diagnosis.source_lines import build_symptom, locate_call, locate_update

_MIN_MOVES, _MIN_STALE_FRACTION = 20, 0.98
# A run that is shorter than this fraction of the longest is a demonstration.
_MIN_RUN_FRACTION = 0.1
_SHORT_BUDGET_FRACTION = 0.03


@dataclass(frozen=True)
class TrainingEnd:
    step_count: int
    step_budget: int
    # False after a budget stop, a time limit or an error.
    is_voluntary: bool


@dataclass
class RunDiagnosis:
    run: RunSampler

    @cached_property
    def value_tables(self) -> list[tuple[Any, list[TableSample]]]:
        return [entry for entry in self.run.tables if update_rule.is_value_table(entry[1])]

    @cached_property
    def blank_tables(self) -> list[list[TableSample]]:
        """The tables whose sampled values were all the same, as before the first reward."""
        tables = (samples for _, samples in self.run.tables)
        return [t for t in tables if len({v for s in t for v in s.row + s.updated_row}) == 1]

    @property
    def is_learning(self) -> bool:
        return self.run.trains_network or bool(self.value_tables)

    @cached_property
    def actions(self) -> list[exploration.ActionSample]:
        if self.run.trains_network:
            return exploration.list_network_actions(self.run) if self.run.action_count else []
        tables = [samples for _, samples in self.value_tables] or self.blank_tables[:1]
        return exploration.list_table_actions(tables)

    def diagnose_stale_state(self) -> Iterator[Symptom]:
        run = self.run
        has_agent = run.tables or any(map(networks.is_network, run.objects))
        if has_agent and run.stale_count >= max(_MIN_MOVES, _MIN_STALE_FRACTION * run.moved_count):
            evidence = (
                f"`{run.state_variables[0][:100]}` kept its value in {run.stale_count:,} of "
                f"{run.moved_count:,} sampled steps that changed the observation, so the agent "
                "sees only the state in which each episode began."
            )
            yield build_symptom("state-not-advanced", evidence, locate_call(run.loop.step_site))

    def diagnose_tables(self) -> Iterator[Symptom]:
        faults: list[tuple[str, str, Any]] = []
        for table, samples in self.run.tables:
            if evidence := update_rule.describe_wrong_entry(samples):
                faults.append(("wrong-update", evidence, table))
        # With several tables, one may look ahead to another, as in Double Q-learning.
        for table, samples in self.value_tables if len(self.value_tables) == 1 else ():
            faults += [(*fault, table) for fault in update_rule.diagnose_updates(samples)]
        for table, samples in self.value_tables:
            if evidence := update_rule.describe_divergence(samples):
                faults.append(("diverged", evidence, table))
        for code, evidence, table in faults:
            yield build_symptom(code, evidence, locate_update(self.run, table))

    def diagnose_behavior(self, end: TrainingEnd) -> Symptom | None:
        run, loop = self.run, self.run.loop
        if evidence := exploration.describe_no_exploration(self.actions):
            return build_symptom("never-explores", evidence, locate_call(loop.step_site))
        early_stop = self._describe_early_stop(end) if end.is_voluntary else None
        if not run.trains_network or exploration.has_epsilon_branch(run):
            fractions = read_fractions(loop).items()
            decayed = [v for name, v in fractions if 0 < v < run.initial_fractions.get(name, 0)]
            is_cut_short = not end.is_voluntary or early_stop is not None
            fault = exploration.diagnose_high_rate(self.actions, decayed, is_cut_short=is_cut_short)
            if fault:
                return build_symptom(*fault, locate_call(loop.step_site))
        if evidence := progress.describe_collapse(run.returns):
            return build_symptom("performance-collapsed", evidence, locate_call(loop.reset_site))
        if early_stop:
            return build_symptom("stopped-early", early_stop, locate_call(loop.reset_site))
        return None

    def _describe_early_stop(self, end: TrainingEnd) -> str | None:
        if evidence := progress.describe_unfinished_rise(self.run.returns):
            return evidence
        if not self.run.returns or end.step_count >= _SHORT_BUDGET_FRACTION * end.step_budget:
            return None
        return (
            f"Training ended after {len(self.run.returns) + 1:,} episodes and "
            f"{self.run.loop.step_count:,} steps, of a budget of {end.step_budget:,}."
        )


def diagnose_runs(runs: list[RunDiagnosis], end: TrainingEnd) -> list[Symptom]:
    symptoms: list[Symptom] = []
    for run in runs:
        symptoms += list(run.diagnose_stale_state()) or run.diagnose_tables()
    if any(symptom.code != "bootstraps-past-terminal" for symptom in symptoms):
        return symptoms
    # A table that never left its initial values is a learner only if there is no other.
    learners = [r for r in runs if r.is_learning] or [r for r in runs if r.blank_tables]
    longest = max((r.run.loop.step_count for r in learners), default=0)
    behaviors = [
        learner.diagnose_behavior(end)
        for learner in learners
        if learner.run.loop.step_count >= _MIN_RUN_FRACTION * longest
    ]
    # A sweep includes bad settings on purpose, so every run must show the symptom.
    if len({behavior and behavior.code for behavior in behaviors}) == 1 and behaviors[-1]:
        symptoms.append(behaviors[-1])
    return symptoms
