"""Route to the fast paths the student's expressions that no patch can intercept."""

import ast
import copy
from collections import Counter
from typing import Any, NamedTuple

from grader.runtime.student_code import copy_location, is_jit_compiled
from grader.runtime.torch_acceleration.syntax import (
    count_reads,
    get_callee_name,
    get_root_name,
    has_private_variables,
)

# Built-in names: see `dense_chain.run_chain` and `conversions.select_function`.
CHAIN_FUNCTION, SELECTION_FUNCTION = "__run_chain__", "__select_function__"
_RESULT_VARIABLE = "__chain_output__"
_CONVERSION_NAMES = {"tensor", "as_tensor", "Tensor", "FloatTensor", "stack", "vstack"}


class ConversionTransformer(ast.NodeTransformer):
    """Rewrites `torch.FloatTensor(x)` as `__select_function__(torch.FloatTensor)(x)`.

    A patch would break `isinstance(x, torch.FloatTensor)`, and `np.vstack` in a Numba function.
    """

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if get_root_name(node.func) and get_callee_name(node) in _CONVERSION_NAMES:
            selection = ast.Call(ast.Name(SELECTION_FUNCTION), [node.func])
            node.func = copy_location(selection, node.func)
        return node

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if is_jit_compiled(node) else self.generic_visit(node)


class _Chain(NamedTuple):
    """Statements that pass the variable `source` through the callables `layers`, in order."""

    source: ast.Name
    layers: list[ast.expr]
    statements: list[ast.Assign | ast.Return]


class LayerChainTransformer(ast.NodeTransformer):
    """In a `forward` method, offers each chain of one-argument calls to `__run_chain__`.

    `x = F.relu(self.fc1(x))` followed by `return self.fc2(x)` becomes:

        if (__chain_output__ := __run_chain__(x, self.fc1, F.relu, self.fc2)) is not None:
            return __chain_output__
        else:
            x = F.relu(self.fc1(x))
            return self.fc2(x)
    """

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        self.generic_visit(node)
        if node.name == "forward" and not node.decorator_list and has_private_variables(node):
            node.body = _rewrite_block(node.body, count_reads([node]))
        return node


def _rewrite_block(block: list[ast.stmt], read_counts: Counter[str]) -> list[ast.stmt]:
    rewritten: list[ast.stmt] = []
    while block:
        chain = _find_longest_chain(block, read_counts)
        # A single call is a submodule or an activation, and gains nothing.
        if chain and len(chain.layers) > 1:
            rewritten.append(_build_fused_statement(chain))
            block = block[len(chain.statements) :]
        else:
            rewritten.append(block[0])
            block = block[1:]
    return rewritten


def _find_longest_chain(block: list[ast.stmt], read_counts: Counter[str]) -> _Chain | None:
    """Return the longest chain at the start of `block` whose intermediate values are not used."""
    longest, chain = None, _parse_statement(block[0])
    while chain:
        *earlier, last = map(_get_target, chain.statements)
        later_reads = read_counts - count_reads(chain.statements)
        # The fused call evaluates every callable first.
        if any(name in earlier for name in count_reads(chain.layers)):
            break
        if last is None or all(name == last or name not in later_reads for name in earlier):
            longest = chain
        following = block[len(chain.statements) :]
        link = _parse_statement(following[0]) if following else None
        if link is None or link.source.id != last:
            break
        chain = _Chain(chain.source, chain.layers + link.layers, chain.statements + link.statements)
    return longest


def _parse_statement(statement: ast.stmt) -> _Chain | None:
    match statement:
        case ast.Return(value) | ast.Assign([ast.Name()], value):
            layers: list[ast.expr] = []
            while isinstance(value, ast.Call) and len(value.args) == 1 and not value.keywords:
                layers.insert(0, value.func)
                value = value.args[0]
            if layers and isinstance(value, ast.Name) and all(map(get_root_name, layers)):
                return _Chain(value, layers, [statement])
    return None


def _build_fused_statement(chain: _Chain) -> Any:
    # The copies keep their lines, so a misspelt layer is reported on its own line.
    call = ast.Call(ast.Name(CHAIN_FUNCTION), copy.deepcopy([chain.source, *chain.layers]))
    assignment = ast.NamedExpr(ast.Name(_RESULT_VARIABLE, ast.Store()), call)
    is_fused = ast.Compare(assignment, [ast.IsNot()], [ast.Constant(None)])
    use_output = copy.deepcopy(chain.statements[-1])
    use_output.value = ast.Name(_RESULT_VARIABLE)
    branch = ast.If(is_fused, [use_output], list(chain.statements))
    first, last = chain.statements[0], chain.statements[-1]
    copy_location(branch, first)
    branch.end_lineno, branch.end_col_offset = last.end_lineno, last.end_col_offset
    return branch


def _get_target(statement: ast.Assign | ast.Return) -> str | None:
    return ast.unparse(statement.targets[0]) if isinstance(statement, ast.Assign) else None
