"""Recognise statements that only compute tensors, and list the outside values that they read.

The syntax guarantees that every callable is either such a value, which `signatures` checks, or a
method in `PURE_NAMES`. Any effect of those on a tensor or a generator is visible to `tracing`.
"""

import ast
import copy
import re
from collections.abc import Iterable

from grader.runtime.torch_acceleration.syntax import count_reads, get_root_name

# Functions and tensor methods that access tensor data only through PyTorch's dispatcher.
PURE_NAMES = frozenset(
    {
        *("no_grad", "detach", "clone", "contiguous", "to", "cpu", "float", "long", "bool"),
        *("view", "view_as", "reshape", "flatten", "squeeze", "unsqueeze", "expand", "expand_as"),
        *("t", "size", "dim", "len", "range", "enumerate", "arange", "zeros", "zeros_like"),
        *("gather", "max", "argmax", "sum", "mean", "where", "masked_fill", "logical_not"),
        *("add", "sub", "mul", "div", "pow", "square", "abs", "clamp", "relu", "leaky_relu"),
        *("tanh", "sigmoid"),
        *("mse_loss", "smooth_l1_loss", "huber_loss", "MSELoss", "SmoothL1Loss", "HuberLoss"),
    }
)
_PURE_ATTRIBUTES = PURE_NAMES | {
    "values",
    "indices",
    "data",
    "T",
    "shape",
    "ndim",
    "dtype",
    "device",
}
_PURE_NODES = (
    *(ast.Assign, ast.AugAssign, ast.If, ast.With, ast.withitem, ast.Name, ast.Constant),
    *(ast.Attribute, ast.Call, ast.keyword, ast.Subscript, ast.Slice, ast.Tuple, ast.IfExp),
    *(ast.BinOp, ast.UnaryOp, ast.Compare, ast.BoolOp, ast.operator, ast.unaryop, ast.cmpop),
    *(ast.boolop, ast.expr_context),
)


_CONVERSION_PATTERN = re.compile(
    r"torch\.(tensor|as_tensor|from_numpy|cat|stack|(Float|Long|Bool)?Tensor)|np\.(as)?array"
)


def is_conversion(node: ast.AST) -> bool:
    """Whether `node` only converts variables to a tensor, so that it may be evaluated twice."""
    return isinstance(node, ast.Call) and all(
        _CONVERSION_PATTERN.fullmatch(ast.unparse(part.func))
        if isinstance(part, ast.Call)
        else isinstance(part, (ast.Name, ast.Attribute, ast.Constant, ast.keyword, ast.Load))
        for part in ast.walk(node)
    )


def has_pure_syntax(statement: ast.stmt, extra_nodes: tuple[type, ...] = ()) -> bool:
    for node in ast.walk(statement):
        if not isinstance(node, _PURE_NODES + extra_nodes):
            return False
        if isinstance(node, ast.Attribute):
            is_readable = node.attr in _PURE_ATTRIBUTES or get_root_name(node)
            if not is_readable or not isinstance(node.ctx, ast.Load):
                return False
    return True


class InputExtractor(ast.NodeTransformer):
    """Replaces each dotted name that is not rooted at a local variable with a parameter.

    Attributes:
        local_names: The variables that were assigned so far.
        inputs: The replaced expressions, by the name of their parameter.
        is_pure: False if an attribute of a local variable might be anything.
    """

    def __init__(self, local_names: Iterable[str] = ()) -> None:
        self.local_names = set(local_names)
        self.inputs: dict[str, ast.expr] = {}
        self.is_pure = True
        self._parameter_names: dict[str, str] = {}

    def extract_inputs(self, statements: list[ast.stmt]) -> list[ast.stmt]:
        """Return a copy of `statements` that reads the parameters."""
        return [self.visit(statement) for statement in copy.deepcopy(statements)]

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        node.value = self.visit(node.value)
        node.targets = [self.visit(target) for target in node.targets]
        return node

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        root_name = get_root_name(node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            self.local_names.add(node.id)
        elif root_name and root_name not in self.local_names:
            return self._add_input(node, ast.unparse(node))
        elif isinstance(node, ast.Attribute) and node.attr not in _PURE_ATTRIBUTES:
            self.is_pure = False
        return self.generic_visit(node)

    visit_Attribute = visit_Name

    def _add_input(self, node: ast.expr, key: str) -> ast.Name:
        name = self._parameter_names.setdefault(key, f"__{len(self.inputs)}__")
        self.inputs[name] = node
        return ast.Name(name)


class RegionInputExtractor(InputExtractor):
    """Also replaces each conversion of outside values, whose result is then an input tensor."""

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if is_conversion(node) and self.local_names.isdisjoint(count_reads([node])):
            # Equal conversions create different tensors, so each has its own key.
            return self._add_input(node, str(len(self.inputs)))
        return self.generic_visit(node)
