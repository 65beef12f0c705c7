"""Give each `step` and `reset` call the result format that its code expects.

Environments stay Gymnasium's. Once a notebook imports `gym`, its calls are wrapped: a step that is
unpacked into four values gets four, and a reset gets the observation alone unless it asks for more.
"""

import ast
import builtins
import re
from collections.abc import Callable, Sized
from typing import Any

from grader.runtime.student_code import copy_location, register_transformer

_INFO_NAME_PATTERN = re.compile(r"_+|.*info.*", re.IGNORECASE)


def _to_four_values(result: Any) -> Any:
    if isinstance(result, tuple) and len(result) == 5:
        observation, reward, terminated, truncated, info = result
        return observation, reward, terminated or truncated, info
    return result


def _drop_reset_info(result: Any) -> Any:
    has_info = isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)
    return result[0] if has_info else result


def _to_two_values(result: Any) -> Any:
    """Two names unpack an observation of two values, or else the observation and its info."""
    observation = _drop_reset_info(result)
    return observation if isinstance(observation, Sized) and len(observation) == 2 else result


def _is_method_call(node: ast.AST | None, method: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "attr", None) == method


def _get_unpack_targets(node: ast.AST, method: str) -> list[ast.expr]:
    """Return the targets into which `node` unpacks a call of `method`, if it does."""
    if isinstance(node, ast.Assign) and _is_method_call(node.value, method):
        return getattr(node.targets[0], "elts", [])
    return []


def _imports_gym(node: ast.AST) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] == "gym" for alias in node.names)
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] == "gym"


class _LegacyCallTransformer(ast.NodeTransformer):
    def __init__(self) -> None:
        self.uses_gym = False
        # Gym's last releases already had five values. The latest code to unpack a step says which.
        self._expects_four_values = True
        self._wrappers: dict[object, str | None] = {}

    def visit_Module(self, tree: ast.Module) -> ast.AST:
        nodes = list(ast.walk(tree))
        self.uses_gym |= any(map(_imports_gym, nodes))
        sizes = {len(_get_unpack_targets(node, "step")) for node in nodes} & {4, 5}
        # A function may be defined in a cell before the one that imports gym.
        if not self.uses_gym and 4 not in sizes:
            return tree
        if sizes:
            self._expects_four_values = 4 in sizes
        self._wrappers = {}
        for node in nodes:
            value = getattr(node, "value", None)
            if targets := _get_unpack_targets(node, "step"):
                self._wrappers[value] = "__four_values__" if len(targets) == 4 else None
            elif self._uses_reset_info(node):
                self._wrappers[value] = None
            elif len(_get_unpack_targets(node, "reset")) == 2:
                self._wrappers[value] = "__two_values__"
        return self.generic_visit(tree)

    def visit_Call(self, call: ast.Call) -> Any:
        self.generic_visit(call)
        default_wrapper = None
        if self._expects_four_values and _is_method_call(call, "reset"):
            default_wrapper = "__observation_only__"
        elif self._expects_four_values and _is_method_call(call, "step"):
            default_wrapper = "__four_values__"
        wrapper = self._wrappers.get(call, default_wrapper)
        return copy_location(ast.Call(ast.Name(wrapper), [call]), call) if wrapper else call

    @staticmethod
    def _uses_reset_info(node: ast.AST) -> bool:
        targets = _get_unpack_targets(node, "reset")
        if len(targets) == 2 and _INFO_NAME_PATTERN.fullmatch(ast.unparse(targets[1])):
            return True
        return isinstance(node, ast.Subscript) and _is_method_call(node.value, "reset")


def install() -> None:
    transformer = _LegacyCallTransformer()

    def convert_for_gym(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
        return lambda result: convert(result) if transformer.uses_gym else result

    vars(builtins).update(
        __four_values__=convert_for_gym(_to_four_values),
        __two_values__=convert_for_gym(_to_two_values),
        __observation_only__=convert_for_gym(_drop_reset_info),
    )
    register_transformer(transformer)
