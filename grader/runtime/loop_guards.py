"""Make a budget stop look to the notebook like the normal end of its training loop.

Each student loop is wrapped in a context manager that can end it as `break` would. The code after
the loop then runs, so the training function still returns its history and saves its model.
"""

import ast
import builtins
from collections.abc import Iterator
from typing import Any

from grader.runtime.recorder import BudgetExhaustedInterrupt, TrainingRecorder
from grader.runtime.student_code import copy_location, is_jit_compiled, register_transformer

# After this many stops all loops are ended, or one that restarts training would never terminate.
_MAX_INNER_LOOP_STOPS = 5
_ARITHMETIC_FUNCTIONS = ("range", "len", "abs", "max", "min", "np.max", "np.argmax", "np.zeros")
_NON_ARITHMETIC_NODES = (ast.Yield, ast.YieldFrom, ast.Await, ast.Try, ast.With, ast.FunctionDef)
_active_guards: list[object] = []


def get_active_loop() -> object:
    """Return an object that identifies this run of the innermost student loop, if there is one."""
    return _active_guards[-1] if _active_guards else None


def is_loop_active(loop: object) -> bool:
    """Whether a result of `get_active_loop` is still running."""
    return loop in _active_guards


def _is_arithmetic(node: ast.AST) -> bool:
    """Whether `node`, apart from its children, can neither start an episode nor catch a stop."""
    match node:
        case ast.Call(func=function, keywords=keywords):
            return not keywords and ast.unparse(function) in _ARITHMETIC_FUNCTIONS
        case ast.For(iter=iterable) | ast.comprehension(iter=iterable):
            # A variable may hold a generator that plays episodes.
            return isinstance(iterable, ast.Call | ast.Subscript)
    return not isinstance(node, _NON_ARITHMETIC_NODES)


def _list_nested_loops(block: list[ast.stmt]) -> Iterator[ast.For | ast.While]:
    """Yield the loops of `block` that are in no other statement than an `if`."""
    for statement in block:
        if isinstance(statement, ast.For | ast.While):
            yield statement
        elif isinstance(statement, ast.If):
            yield from _list_nested_loops([*statement.body, *statement.orelse])


class _LoopGuardTransformer(ast.NodeTransformer):
    def __init__(self) -> None:
        self._unguarded_loops: set[ast.AST] = set()

    def visit_For(self, node: ast.For | ast.While) -> Any:
        if node in self._unguarded_loops:
            self._unguarded_loops.remove(node)
            return node
        # Their guards would pass every stop on to this one, and cost as much as a short loop.
        self._unguarded_loops.update(
            loop
            for loop in _list_nested_loops(node.body)
            if all(map(_is_arithmetic, ast.walk(loop)))
        )
        self.generic_visit(node)
        guard = ast.Call(ast.Name("__loop_guard__"))
        return copy_location(ast.With([ast.withitem(guard)], [node]), node)

    visit_While = visit_For

    def visit_Try(self, node: ast.Try) -> ast.AST:
        """Prevent a bare `except:` from catching the interrupt."""
        self.generic_visit(node)
        if node.handlers:
            handler = ast.ExceptHandler(ast.Name("__budget_interrupt__"), None, [ast.Raise()])
            node.handlers.insert(0, copy_location(handler, node))
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if is_jit_compiled(node) else self.generic_visit(node)


def install(recorder: TrainingRecorder) -> None:
    """Guard the loops of all student code that is compiled from now on."""

    class LoopGuard:
        """Suppresses the interrupt in the innermost loop over episodes, or the outermost loop."""

        __slots__ = ("_initial_episode_count",)

        def __enter__(self) -> None:
            self._initial_episode_count = recorder.started_episode_count
            _active_guards.append(self)

        def __exit__(self, error_type: type[BaseException] | None, *_: object) -> bool:
            _active_guards.remove(self)
            if error_type is KeyboardInterrupt:
                # A time limit. It ends all training as the budget would, so the model is kept.
                recorder.exhaust_budget()
            elif error_type is not BudgetExhaustedInterrupt:
                return False
            is_episode_loop = recorder.started_episode_count > self._initial_episode_count
            may_resume = recorder.budget_stop_count <= _MAX_INNER_LOOP_STOPS
            return (is_episode_loop and may_resume) or not _active_guards

    vars(builtins).update(__loop_guard__=LoopGuard, __budget_interrupt__=BudgetExhaustedInterrupt)
    register_transformer(_LoopGuardTransformer())
