"""Errors that are not caused by a student's code."""


class GraderError(Exception):
    """The grader, the machine or the configuration failed. The message gives the remedy."""


class FatalGradingError(GraderError):
    """The error would recur for every submission, so grading stops."""


class SandboxUnavailableError(FatalGradingError):
    """This machine cannot confine a notebook, so none may be run."""

    def __init__(self, reason: str) -> None:
        super().__init__(
            f"Notebooks cannot be confined on this machine: {reason}. Grading needs Linux 5.13 or "
            "later with Landlock enabled (see /sys/kernel/security/lsm), seccomp, and "
            "libseccomp. For work that you trust, --unconfined runs without them."
        )
