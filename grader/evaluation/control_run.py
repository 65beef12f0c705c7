"""Control runs: repeat a notebook without rewards or training, to see what the agent owes them."""

from collections.abc import Callable, Iterator
from typing import Any

from grader.execution.notebook_runner import NotebookRunner
from grader.execution.rpc_client import RpcClient
from grader.models.notebook import Notebook

_FIRST_SEED = 1001


def run_without_rewards[Result](
    runner: NotebookRunner,
    notebook: Notebook,
    evaluate: Callable[[RpcClient], Result],
    run_count: int,
    **overrides: Any,
) -> Iterator[Result | None]:
    """Run a notebook with the probe setting `without_rewards`, under a new seed each time.

    Args:
        runner: The attempt's runner.
        notebook: The notebook to run.
        evaluate: Evaluates the agent that a run leaves.
        run_count: The maximum number of runs. Each starts only when its result is requested.
        **overrides: Further changes to the run's configuration.

    Yields:
        Each run's result, or None if its evaluation did not finish.
    """
    settings = {**runner.run_config.probe_settings, "without_rewards": True}
    for seed in range(_FIRST_SEED, _FIRST_SEED + run_count):
        yield runner(notebook, evaluate, seed=seed, probe_settings=settings, **overrides).evaluation


def run_without_training[Result](
    runner: NotebookRunner, notebook: Notebook, evaluate: Callable[[RpcClient], Result]
) -> Result | None:
    """Run a notebook with training stopped at its first step, and return `evaluate`'s result."""
    return runner(notebook, evaluate, budget_steps=1).evaluation
