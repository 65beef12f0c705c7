"""Find the variables that carry the current state from one step of an episode to the next."""

import ast
from collections.abc import Iterator

from grader.runtime.agent_discovery.episode_loops import EpisodeLoop
from grader.runtime.agent_discovery.episode_program import iterate_statements
from grader.runtime.agent_discovery.loop_policy import extract_program


def find_state_variables(loop: EpisodeLoop) -> list[str]:
    """Return the variables nearest to `reset`'s observation that the step loop reads first."""
    program = extract_program(loop)
    statements = list(iterate_statements(program.statements))
    step_loops = [
        statement
        for statement in statements
        if isinstance(statement, ast.For | ast.While)
        and program.step_statement in iterate_statements(statement.body)
    ]
    if not step_loops or not isinstance(program.reset_statement, ast.Assign):
        return []
    # The number of assignments between the observation and each variable.
    distances = dict.fromkeys(_list_observation_targets(program.reset_statement), 0)
    for statement in statements[1 : statements.index(step_loops[-1])]:
        if isinstance(statement, ast.Assign):
            read = (name.id for name in _iterate_names(statement.value))
            sources = [distances[name] for name in read if name in distances]
            for target in _list_observation_targets(statement):
                if sources:
                    distances[target] = min(sources) + (target not in distances)
                else:
                    distances.pop(target, None)
    first_uses: dict[str, ast.expr_context] = {}
    for name in _iterate_names(step_loops[-1]):
        first_uses.setdefault(name.id, name.ctx)
    inputs = {n: d for n, d in distances.items() if isinstance(first_uses.get(n), ast.Load)}
    return [name for name, distance in inputs.items() if distance == min(inputs.values())]


def _list_observation_targets(statement: ast.Assign) -> list[str]:
    """In `state, info = ...`, only the first target receives the observation."""
    targets = (t.elts[0] if isinstance(t, ast.Tuple) and t.elts else t for t in statement.targets)
    return [target.id for target in targets if isinstance(target, ast.Name)]


def _iterate_names(node: ast.AST) -> Iterator[ast.Name]:
    """Yield the names in `node` in the order in which they are evaluated."""
    if isinstance(node, ast.Name):
        yield node
    is_assignment = isinstance(node, ast.Assign)
    children = list(ast.iter_child_nodes(node))
    for child in reversed(children) if is_assignment else children:
        yield from _iterate_names(child)
