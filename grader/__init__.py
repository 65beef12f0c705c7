"""An auto-grader for reinforcement-learning courses.

Both functions are for a student's own notebook, and are no-ops while it is being graded.
"""

import pkgutil
import sys

_being_graded = False


def check(agent: object = None, rubric: str | None = None) -> None:
    """Evaluate an agent in its current state, and display the report under the cell.

    Args:
        agent: The agent to evaluate. Defaults to the variable that the assignment specifies.
        rubric: A built-in rubric's name, or the path of a TOML file. Defaults to `rubric.toml`
            in the working directory, or else the built-in rubric that matches the notebook's code.
    """
    if not _being_graded:
        # Resolved by name, because the sandbox and the trusted process both import this module.
        display_report = pkgutil.resolve_name("grader.student.notebook_check:display_check_report")
        display_report(agent, rubric, sys._getframe(1).f_globals)


def fast_keras() -> None:
    """Accelerate small Keras models in this process. Call it before training."""
    if not _being_graded:
        pkgutil.resolve_name("grader.runtime.acceleration:install_without_budget")()
