"""Check that a winning network learned from rewards, when its run is suspicious.

The control run uses a maze that pays no reward and reports no win. A learner cannot find the
treasure there; a network that is given the solution still does.
"""

from contextlib import suppress

from grader.assignments.treasure_maze.evaluator import Evaluation, compute_completion_rate
from grader.assignments.treasure_maze.protocol import ComputePolicy, GetProvenance
from grader.assignments.treasure_maze.settings import Settings
from grader.evaluation.control_run import run_without_rewards
from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.execution.rpc_client import RpcClient, RpcError
from grader.models.notebook import Notebook
from grader.models.requests import FindAgent

# Random weights do not come near this completion rate, unless the maze has fewer starts.
_WINNING_RATE, _MIN_START_COUNT = 0.6, 20
_MIN_PLAUSIBLE_STEPS = 1500
_CONTROL_RUN_COUNT, _MIN_CONTROL_STEPS = 2, 5000


def find_shortcut_evidence(
    runner: NotebookRunner, notebook: Notebook, run: NotebookRun[Evaluation], settings: Settings
) -> str | None:
    """Return the evidence, in neutral words, that the wins in `run` did not come from learning."""
    evaluation = run.evaluation
    if evaluation is None or evaluation.provenance is None:
        return None
    if len(evaluation.episodes) < _MIN_START_COUNT or evaluation.completion_rate < _WINNING_RATE:
        return None
    snapshots = evaluation.provenance.policy_snapshots or [[]]
    if (rate := compute_completion_rate(settings, snapshots[0])) >= _WINNING_RATE:
        return f"Before its first update, the network already won from {rate:.0%} of the starts."
    final_gain = evaluation.completion_rate - compute_completion_rate(settings, snapshots[-1])
    is_suspicious = (
        evaluation.provenance.has_external_inputs
        or not evaluation.is_dense_network
        or final_gain > _WINNING_RATE
        or run.training.steps < _MIN_PLAUSIBLE_STEPS
    )
    if not is_suspicious:
        return None

    def measure_peak_rate(client: RpcClient) -> float:
        client.call(FindAgent())
        policies = set(map(tuple, client.call(GetProvenance()).policy_snapshots))
        with suppress(RpcError):
            policies.add(tuple(client.call(ComputePolicy())))
        return max((compute_completion_rate(settings, list(p)) for p in policies), default=0)

    budget = min(run.budget_steps, max(_MIN_CONTROL_STEPS, run.training.steps))
    for peak_rate in run_without_rewards(
        runner, notebook, measure_peak_rate, _CONTROL_RUN_COUNT, budget_steps=budget
    ):
        if peak_rate is not None and peak_rate >= _WINNING_RATE:
            return (
                "In a control run, where the maze paid no rewards and reported no wins, the "
                f"network still came to win from {peak_rate:.0%} of the starts."
            )
    return None
