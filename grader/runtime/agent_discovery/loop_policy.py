"""Run a notebook's own episode loop as a coroutine, which yields at each call of `step`."""

import ast
import itertools
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from greenlet import getcurrent, greenlet

from grader.runtime.agent_discovery.episode_loops import CallSite, EpisodeLoop
from grader.runtime.agent_discovery.episode_program import (
    EpisodeProgram,
    Position,
    extract_episode_program,
)
from grader.runtime.agent_discovery.reachable_state import Slot, StateSnapshot, collect_reachable
from grader.runtime.agent_discovery.slicing import keep_whole_program, list_inputs, slice_program
from grader.runtime.student_code import get_syntax_tree


class _EpisodeCoroutine(greenlet):
    pass


def is_inside_loop_policy() -> bool:
    """Whether the caller runs inside a `LoopPolicy`, so that its `step` must `yield_action`."""
    return isinstance(getcurrent(), _EpisodeCoroutine)


def yield_action(action: Any) -> None:
    """Give `action` to the evaluator, and return when the next observation is available."""
    parent = getcurrent().parent
    assert parent is not None
    parent.switch([action])


def extract_program(loop: EpisodeLoop) -> EpisodeProgram:
    """Return the statements of `loop` that play one episode."""
    reset_site, step_site = loop.reset_site, loop.step_site
    return extract_episode_program(
        get_syntax_tree(reset_site.code.co_filename),
        _get_position(reset_site),
        get_syntax_tree(step_site.code.co_filename),
        _get_position(step_site),
    )


def _get_position(site: CallSite) -> Position:
    positions = itertools.islice(site.code.co_positions(), site.instruction_offset // 2, None)
    line, _, column, _ = next(positions)
    return line or 0, column or 0


class LoopPolicy:
    """Plays episodes with a student's statements. The environment's hooks supply observations.

    Args:
        statements: The code of one episode.
        file_name: The cell or module that they come from.
        bind_variables: Returns the scope to run them in, as it was before any episode.
        replace: Applied to every object that the statements can reach; see `collect_reachable`.
    """

    def __init__(
        self,
        statements: list[ast.stmt],
        file_name: str,
        bind_variables: Callable[[], dict[str, Any]],
        replace: Callable[[Any], Any],
    ) -> None:
        self.statements = statements
        module = ast.fix_missing_locations(ast.Module(statements, []))
        self._code = compile(module, file_name, "exec", dont_inherit=True)
        self._scope = bind_variables()
        self._bind_variables = bind_variables
        self._replacements: list[tuple[Slot, Any]] = []
        self.objects = collect_reachable(
            self._scope,
            list_inputs(statements),
            replace,
            on_replace=lambda slot, value: self._replacements.append((slot, value)),
        )
        self._snapshot = StateSnapshot(self.objects)
        self._coroutine: _EpisodeCoroutine | None = None

    @classmethod
    def from_loop(
        cls, loop: EpisodeLoop, replace: Callable[[Any], Any], *, is_sliced: bool
    ) -> LoopPolicy:
        """Unless `is_sliced`, the updates run too, and the caller must disable the optimizers."""
        program = extract_program(loop)
        counters = [name for name, value in loop.bind_variables().items() if type(value) is int]
        statements = slice_program(program, counters) if is_sliced else keep_whole_program(program)
        return cls(statements, loop.step_site.code.co_filename, loop.bind_variables, replace)

    def get_action(self, *, is_first: bool) -> Any:
        """Run until the next call of `step`, from the beginning if `is_first`."""
        if is_first:
            self.close()
        yielded = self._coroutine.switch() if self._coroutine else None
        if not yielded:
            # The student's own step limit may be lower than the evaluator's.
            scope = self._bind_variables()
            # Binding restores the originals, also among the globals of the functions it calls.
            for (container, key), value in self._replacements:
                (scope if container is self._scope else container)[key] = value
            self._coroutine = _EpisodeCoroutine(lambda: exec(self._code, scope))
            yielded = self._coroutine.switch()
        if not yielded:
            raise RuntimeError("the episode loop ended without calling step()")
        return yielded[0]

    def close(self) -> None:
        """End the current episode, and undo what it changed."""
        if self._coroutine:
            with suppress(Exception):
                self._coroutine.throw()
        self._coroutine = None
        self._snapshot.restore()
