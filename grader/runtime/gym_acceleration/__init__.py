"""Faster forms of the Gymnasium and NumPy calls that a tabular learner makes at every step.

Each returns the library's value and type, and consumes the same random bits. It handles only the
common arguments, and passes all others to the library, which also raises every error.
"""

from grader.runtime.gym_acceleration import discrete, random_draws, reductions, toy_text, wrappers


def install() -> None:
    """Patch this process. Call it before any hook that must observe the patched calls."""
    for module in (reductions, random_draws, discrete, toy_text, wrappers):
        module.install()
