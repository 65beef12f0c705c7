"""Interleave grading, marking, sheet imports, exports and kills, and compare with a model."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from helpers.downloads import PASSING_NOTEBOOK, build_zip
from helpers.results_directory import (
    ESSAY_KEY,
    edit_sheet,
    export_results,
    post_mark,
    read_history,
    replay_attempts,
    write_rubric,
)
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from typer.testing import CliRunner

from grader.cli import app

STUDENTS = {"101": "a (101)", "102": "b (102)"}
# The points outside the `treasure` criterion, whose points the rubric varies.
OTHER_POINTS = 60
STUDENT_IDS = st.sampled_from(list(STUDENTS))
POINTS = st.integers(0, 30)


class SimulatedKill(BaseException):
    pass


class JoiningExecutor(ThreadPoolExecutor):
    """A killed process leaves no thread running, so the simulation must not either."""

    def shutdown(self, wait=True, *, cancel_futures=False):
        super().shutdown(wait=True, cancel_futures=cancel_futures)


@contextmanager
def kill_after(write_count):
    """Allow `write_count` atomic writes, or all if None, and fail every later one."""
    targets = []

    def limit_writes(move):
        def move_or_kill(source, target):
            if write_count is not None and len(targets) >= write_count:
                raise SimulatedKill
            targets.append(Path(target))
            move(source, target)

        return move_or_kill

    with pytest.MonkeyPatch.context() as patch, suppress(SimulatedKill):
        for name in ("replace", "rename"):
            patch.setattr(os, name, limit_writes(getattr(os, name)))
        yield targets


def draw_write_counts(maximum):
    return st.none() | st.integers(0, maximum)


class GradebookMachine(RuleBasedStateMachine):
    def __init__(self, run_command, root):
        super().__init__()
        self.run_command = run_command
        os.chdir(tempfile.mkdtemp(dir=root))
        self.treasure_points = 10
        # By student id: (essay version, treasure points) of the stored result.
        self.graded = {}
        # The students for whom a killed run recorded that a regrade had begun.
        self.interrupted = set()
        # By student id: every saved (points, essay version), oldest first.
        self.marks = {student_id: [] for student_id in STUDENTS}
        self.sheets = []

    def was_written(self, targets, student_id, name):
        return Path("out", STUDENTS[student_id], name) in targets

    @initialize()
    def grade_and_mark_class(self):
        self.grade(dict.fromkeys(STUDENTS, 0), 10, None)
        for student_id in STUDENTS:
            self.mark(student_id, 15, None)
        self.write_sheet()

    @rule(
        versions=st.dictionaries(STUDENT_IDS, st.integers(0, 1), min_size=1),
        treasure_points=st.sampled_from([10, 10, 20]),
        write_count=draw_write_counts(16),
    )
    def grade(self, versions, treasure_points, write_count):
        files = {}
        for student_id, version in versions.items():
            prefix = f"{STUDENTS[student_id][0]}_{student_id}"
            files[f"{prefix}_9001_work.ipynb"] = PASSING_NOTEBOOK
            files[f"{prefix}_9002_essay.md"] = f"Sample essay {version}.".encode()
        build_zip(files, Path("download.zip"))
        write_rubric(f"[criteria.treasure]\npoints = {treasure_points}")
        is_complete = False
        with kill_after(write_count) as targets:
            self.run_command("grade download.zip --rubric rubric.toml --out out --jobs 1")
            is_complete = True
        if is_complete or targets:
            self.treasure_points = treasure_points
        for student_id, version in versions.items():
            if is_complete or self.was_written(targets, student_id, "result.json"):
                self.graded[student_id] = version, treasure_points
                self.interrupted.discard(student_id)
            elif self.was_written(targets, student_id, ".regrade"):
                self.interrupted.add(student_id)
        self.export()

    @rule(student_id=STUDENT_IDS, points=POINTS, write_count=draw_write_counts(2))
    def mark(self, student_id, points, write_count):
        is_acknowledged = False
        with kill_after(write_count) as targets:
            assert post_mark(STUDENTS[student_id], points=points).status_code == 200
            is_acknowledged = True
        if is_acknowledged or self.was_written(targets, student_id, "marks.json"):
            self.marks[student_id].append((points, self.graded[student_id][0]))

    @rule()
    def write_sheet(self):
        path = f"sheet-{len(list(Path().glob('sheet-*')))}.csv"
        self.run_command(f"marks out --write {path}")
        mark_counts = {student_id: len(marks) for student_id, marks in self.marks.items()}
        self.sheets.append((path, mark_counts, dict(self.graded)))

    @precondition(lambda self: self.sheets)
    @rule(student_id=STUDENT_IDS, points=st.none() | POINTS, write_count=draw_write_counts(3))
    def import_sheet(self, student_id, points, write_count):
        path, mark_counts, graded = self.sheets.pop(0)
        values = [value for value, _ in self.marks[student_id][mark_counts[student_id] - 1 :]]
        is_edited = points not in (None, values[0], values[-1])
        is_rescaled = graded[student_id][1] != self.graded[student_id][1]
        is_refused = is_edited and (len(set(values)) > 1 or is_rescaled)
        if points is not None:
            edit_sheet(path, STUDENTS[student_id], {ESSAY_KEY: str(points)})
        is_acknowledged = False
        with kill_after(write_count) as targets:
            outcome = CliRunner().invoke(app, f"marks out --read {path}", catch_exceptions=False)
            assert outcome.exit_code == (2 if is_refused else 0), outcome.output
            is_acknowledged = not is_refused
        if is_edited and (is_acknowledged or self.was_written(targets, student_id, "marks.json")):
            self.marks[student_id].append((points, graded[student_id][0]))

    @rule()
    def export(self):
        expected = {}
        for student_id, marks in self.marks.items():
            if marks and student_id not in self.interrupted:
                points, version = marks[-1]
                if self.graded[student_id] == (version, self.treasure_points):
                    expected[student_id] = OTHER_POINTS + self.treasure_points + points
        grades, reports = export_results(self.run_command)
        assert grades == expected
        for student_id, grade in grades.items():
            assert (
                f">{grade:g} / {OTHER_POINTS + self.treasure_points + 30}</p>"
                in reports[student_id]
            )

    @invariant()
    def check_no_mark_is_lost(self):
        for student_id, marks in self.marks.items():
            stored = [mark["points"] for mark in read_history(STUDENTS[student_id])]
            expected = [points for points, _ in marks]
            assert (stored[-1:], set(stored)) == (expected[-1:], set(expected))


def test_no_mark_is_lost_and_no_outdated_grade_is_exported(run_command, monkeypatch, tmp_path):
    replay_attempts(monkeypatch)
    monkeypatch.setattr("grader.grading.batch.ThreadPoolExecutor", JoiningExecutor)
    run_state_machine_as_test(
        lambda: GradebookMachine(run_command, tmp_path),
        settings=settings(
            max_examples=10, stateful_step_count=20, suppress_health_check=list(HealthCheck)
        ),
    )
