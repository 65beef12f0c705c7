"""The interface between the grading pipeline and an assignment."""

import re
from abc import ABC, abstractmethod
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, ClassVar

from grader.execution.notebook_runner import NotebookRun, NotebookRunner
from grader.models.assessment import Assessment, Finding, Measurement, build_unevaluated_measurement
from grader.models.record import Record
from grader.submissions.submission import Relevance, Submission


class Assignment[Settings: Record, Evaluation](ABC):
    """The trusted side of an assignment.

    Attributes:
        settings_type: The schema of the rubric's [settings] table.
        measured_criteria: The criteria that `assess` measures. A rubric's others must be manual.
        probe: The module whose `Probe` class runs in the sandbox.
        topic_pattern: A regular expression that any code for this assignment matches.
        work_pattern: A regular expression that the unfilled starter does not match.
        probe_setting_keys: The settings that the probe receives. Student code can read them.
        uses_hidden_seed: Whether `hidden_seed` is needed.
        hidden_seed: Derived from the course secret, except in a self-check.
        auxiliary_files: Files that a student may submit for the grader, never as the notebook.
    """

    settings_type: ClassVar[type[Record]]
    measured_criteria: tuple[str, ...]
    probe: ClassVar[str]
    topic_pattern: ClassVar[str] = ""
    work_pattern: ClassVar[str] = ""
    probe_setting_keys: ClassVar[tuple[str, ...]] = ()
    uses_hidden_seed: ClassVar[bool] = False
    hidden_seed = 0
    auxiliary_files: ClassVar[tuple[str, ...]] = ()

    def __init__(self, settings: Settings, rubric_directory: Path) -> None:
        """Configure the assignment.

        Args:
            settings: The validated [settings] table.
            rubric_directory: The directory to which paths in `settings` are relative.

        Raises:
            GraderError: A setting names a file or environment that cannot be loaded.
        """
        self.settings = settings
        self.rubric_directory = rubric_directory
        self.provided = self.load_provided_modules()

    @classmethod
    def get_package_file(cls, name: str) -> Traversable:
        """Return the data file `name`, relative to the module that defines this class."""
        return files(cls.__module__) / name

    def load_provided_modules(self) -> dict[str, str]:
        """Return the source of each module that notebooks may import, by module name."""
        return {}

    def get_probe_settings(self) -> dict[str, Any]:
        """Return the probe's `settings`. Student code can read them."""
        return self.settings.model_dump(include=set(self.probe_setting_keys))

    def get_cache_inputs(self, submission: Submission) -> object:
        """Return whatever affects this submission's attempts besides the rubric and `provided`."""
        return None

    def get_release_settings(self) -> dict[str, Any]:
        """Return the overrides for a directory that holds only the starter and `provided`."""
        return {}

    def get_notebook_settings(self) -> dict[str, Any]:
        """Return the value that a `# FROM RUBRIC: key` marker assigns, by key."""
        return self.settings.model_dump() | self.get_release_settings()

    def get_starter_code(self) -> str:
        """Return the code that every student was given, which is no sign of copying."""
        return ""

    def get_starter_hashes(self) -> list[int]:
        """Return the n-gram hashes of the original course's starters, which are not shipped."""
        file = self.get_package_file("starter_runs.txt")
        digests = file.read_text("utf-8").split() if file.is_file() else []
        return [int(digest, 16) for digest in digests]

    def has_success_claim(self, saved_output: str) -> bool:
        """Return whether a notebook's saved output says that its agent succeeded."""
        return False

    def build_empty_assessment(
        self, measurements: dict[str, Measurement], findings: list[Finding]
    ) -> Assessment:
        """Assess a run that left no agent. Only the criteria in `measurements` can earn points."""
        unevaluated = build_unevaluated_measurement()
        return Assessment(
            measurements=dict.fromkeys(self.measured_criteria, unevaluated) | measurements,
            succeeded=False,
            trained=False,
            summary=unevaluated.evidence,
            findings=findings,
        )

    def classify_relevance(self, code: str) -> Relevance:
        """Classify a notebook's code as work on this assignment, a blank starter or unrelated."""
        if not re.search(self.topic_pattern, code):
            return Relevance.UNRELATED
        return Relevance.SOLUTION if re.search(self.work_pattern, code) else Relevance.BLANK

    @abstractmethod
    def evaluate(self, runner: NotebookRunner, submission: Submission) -> NotebookRun[Evaluation]:
        """Run the notebook in the sandbox, and evaluate the agent that it leaves.

        Args:
            runner: Runs a notebook under this attempt's seed and limits.
            submission: The student's notebook and files.

        Returns:
            The run to assess.
        """

    @abstractmethod
    def assess(self, run: NotebookRun[Evaluation], submission: Submission) -> Assessment:
        """Measure each criterion, without running student code.

        Args:
            run: The result of `evaluate`. Its `evaluation` is None if the kernel was lost.
            submission: The student's notebook and files.

        Returns:
            A measurement for each of `measured_criteria`, with findings and figures.
        """
