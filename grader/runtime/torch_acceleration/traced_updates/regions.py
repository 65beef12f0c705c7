"""Find the statements that compute a loss for `backward`, and offer them to `replay`.

    q = net(states).gather(1, actions)
    loss = F.mse_loss(q, targets)
    optimizer.zero_grad()
    loss.backward()

becomes, with the source of a function that returns the loss and the variables that are read later:

    try:
        __update__ = __compute_update__("def region...", net, states, actions, F.mse_loss, targets)
    except __input_error__:
        __update__ = None
    if __update__ is None:
        ...  # The first two statements.
    else:
        [loss] = __update__.outputs
    optimizer.zero_grad()
    if __update__ is None:
        loss.backward()
    else:
        __update__ = __update__.accumulate_gradients()
"""

import ast
import copy
import re
from collections import Counter
from typing import Any

from grader.runtime.student_code import copy_location, is_jit_compiled
from grader.runtime.torch_acceleration.syntax import (
    count_reads,
    get_callee_name,
    get_root_name,
    has_private_variables,
)
from grader.runtime.torch_acceleration.traced_updates.purity import (
    PURE_NAMES,
    InputExtractor,
    RegionInputExtractor,
    has_pure_syntax,
    is_conversion,
)

UPDATE_FUNCTION, INPUT_ERROR = "__compute_update__", "__input_error__"
DECLARATION_FUNCTION = "__declare_pure__"
_TEMPLATE = f"""
try:
    __update__ = {UPDATE_FUNCTION}({{source!r}}, {{inputs}})
except {INPUT_ERROR}:
    __update__ = None
if __update__ is None:
    pass
else:
    [{{outputs}}] = __update__.outputs
if __update__ is None:
    pass
else:
    __update__ = __update__.accumulate_gradients()
"""
# What may be called between a loss and its `backward`, since it neither needs nor changes a graph.
_LOGGING_NAMES = {
    *("zero_grad", "item", "detach", "cpu", "numpy", "mean", "max"),
    *("append", "print", "add_scalar", "int", "float", "time"),
}
# Only a hint of where a region should begin: these names load a batch, and are not networks.
_DATA_LOADING_PATTERN = re.compile(
    r"(?i)sampl|batch|tensor|variable|process|^(zip|list|tuple|map)$"
)


class UpdateTransformer(ast.NodeTransformer):
    def __init__(self) -> None:
        # The reads in the current function, or None if other code can read its variables too.
        self._read_counts: Counter[str] | None = None
        self._is_in_loop = False

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if is_jit_compiled(node):
            return node
        read_counts = count_reads([node]) if has_private_variables(node) else None
        return self._visit_scope(node, read_counts, is_in_loop=False)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        self._visit_scope(node, None, is_in_loop=False)
        return _add_declarations(node)

    def visit_Module(self, node: ast.Module) -> ast.AST:
        self.generic_visit(node)
        return _add_declarations(node)

    def visit_For(self, node: ast.For | ast.While) -> ast.AST:
        return self._visit_scope(node, self._read_counts, is_in_loop=True)

    visit_While = visit_For

    def _visit_scope(
        self, node: ast.AST, read_counts: Counter[str] | None, *, is_in_loop: bool
    ) -> ast.AST:
        outer_state = self._read_counts, self._is_in_loop
        self._read_counts, self._is_in_loop = read_counts, is_in_loop
        try:
            return self.generic_visit(node)
        finally:
            self._read_counts, self._is_in_loop = outer_state

    def generic_visit(self, node: ast.AST) -> ast.AST:
        super().generic_visit(node)
        for block in (getattr(node, "body", None), getattr(node, "orelse", None)):
            if isinstance(block, list):
                for index in reversed(range(len(block))):
                    self._rewrite_update(block, index)
        return node

    def _rewrite_update(self, block: list[ast.stmt], index: int) -> None:
        """If `block[index]` is `loss.backward()`, rewrite it and the statements before it."""
        match block[index : index + 1]:
            case [ast.Expr(ast.Call(ast.Attribute(ast.Name(loss_name), "backward"), [], []))]:
                start, end = _find_region(block[:index])
            case _:
                return
        region = [statement for statement in block[start:end] if not _is_zero_grad(statement)]
        extractor = RegionInputExtractor()
        body = extractor.extract_inputs(region)
        if not extractor.is_pure or loss_name not in extractor.local_names:
            return
        outputs = ", ".join(sorted(self._list_live_names(extractor, [*region, block[index]])))
        lines = "\n".join(map(ast.unparse, body)).splitlines()
        header = f"def region({', '.join(extractor.inputs)}):"
        source = "\n ".join([header, *lines, f"return {loss_name}, {outputs}"])
        inputs = ", ".join(map(ast.unparse, extractor.inputs.values()))
        compute, choose_forward, choose_backward = _parse_at(
            _TEMPLATE.format(source=source, inputs=inputs, outputs=outputs), block[start]
        )
        choose_forward.body, choose_backward.body = block[start:end], [block[index]]
        choose_forward.orelse += copy.deepcopy(list(filter(_is_zero_grad, block[start:end])))
        block[start : index + 1] = [compute, choose_forward, *block[end:index], choose_backward]

    def _list_live_names(self, extractor: InputExtractor, replaced: list[ast.stmt]) -> set[str]:
        """Return the variables that a region assigns, and that may be read after `replaced`."""
        if self._read_counts is None:
            return extractor.local_names
        read_names = set(self._read_counts - count_reads(replaced))
        if self._is_in_loop:
            # The next iteration reads the inputs, and what a branch that it skips has assigned.
            branches = [n for s in replaced for n in ast.walk(s) if isinstance(n, ast.If)]
            read_names |= set(count_reads(replaced if branches else [*extractor.inputs.values()]))
        return extractor.local_names & read_names


def _find_region(block: list[ast.stmt]) -> tuple[int, int]:
    """Return the last run of pure statements in `block`, from its first call of a network."""
    end = len(block)
    while end and _only_logs(block[end - 1]):
        end -= 1
    start = end
    for index in reversed(range(end)):
        if _is_zero_grad(block[index]):
            continue
        calls = [node for node in ast.walk(block[index]) if isinstance(node, ast.Call)]
        other_calls = [
            call
            for call in calls
            if get_callee_name(call) not in PURE_NAMES and not is_conversion(call)
        ]
        if not has_pure_syntax(block[index]) or not all(map(_may_call_module, other_calls)):
            break
        if other_calls:
            start = index
    return start, end


def _may_call_module(call: ast.Call) -> bool:
    if get_root_name(call.func) in ("torch", "F", "np", "numpy", "random") or call.keywords:
        return False
    return bool(call.args) and not _DATA_LOADING_PATTERN.search(get_callee_name(call))


def _is_zero_grad(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call(ast.Attribute(_, "zero_grad"))):
            return True
    return False


def _only_logs(statement: ast.stmt) -> bool:
    for node in ast.walk(statement):
        if isinstance(node, ast.stmt) and not isinstance(node, ast.Expr | ast.If):
            return False
        if isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await):
            return False
        if isinstance(node, ast.Call) and get_callee_name(node) not in _LOGGING_NAMES:
            return False
    return True


def _add_declarations[Scope: (ast.Module, ast.ClassDef)](scope: Scope) -> Scope:
    for index, member in reversed(list(enumerate(scope.body))):
        if isinstance(member, ast.FunctionDef):
            is_method = isinstance(scope, ast.ClassDef)
            scope.body[index + 1 : index + 1] = _declare_inputs(member, is_method)
    return scope


def _declare_inputs(function: ast.FunctionDef, is_method: bool) -> list[ast.stmt]:
    """Return a statement that tells `signatures` what `function` reads, if it is pure."""
    body = function.body[1:] if ast.get_docstring(function) is not None else function.body
    defaults = filter(None, [*function.args.defaults, *function.args.kw_defaults])
    if function.decorator_list or not all(isinstance(node, ast.Constant) for node in defaults):
        return []
    if not all(has_pure_syntax(statement, (ast.Return, ast.For)) for statement in body):
        return []
    arguments = [node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)]
    instance_name = arguments.pop(0) if is_method and arguments else ""
    # `loop_guards` wraps each loop in a guard, which has no effect on one that plays no episode.
    extractor = InputExtractor([*arguments, "__loop_guard__"])
    extractor.extract_inputs(body)
    inputs = ", ".join(map(ast.unparse, extractor.inputs.values()))
    source = f"{DECLARATION_FUNCTION}({function.name}, lambda {instance_name}: [{inputs}])"
    return _parse_at(source, function) if extractor.is_pure else []


def _parse_at(source: str, location: ast.stmt) -> list[Any]:
    """Parse `source` into statements that have the source location of `location`."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        copy_location(node, location)
    return tree.body
