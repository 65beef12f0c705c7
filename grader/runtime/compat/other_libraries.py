"""Restore removed APIs of NumPy, Matplotlib, pandas, PyTorch and Python, and stub Colab's."""

import ast
import builtins
import collections.abc
import random
import re
import time
from typing import Any

import numpy as np
import wrapt

from grader.runtime.compat.modules import restore_module
from grader.runtime.patching import patch_method
from grader.runtime.student_code import copy_location, is_jit_compiled, register_transformer


class _NoneComparisonTransformer(ast.NodeTransformer):
    """`filter(None.__ne__, x)` relies on the truth of NotImplemented, which raises since 3.14."""

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        if node.attr != "__ne__" or ast.unparse(node.value) != "None":
            return self.generic_visit(node)
        function = ast.parse("lambda value: value is not None", mode="eval").body
        for child in ast.walk(function):
            ast.copy_location(child, node)
        return function


class _CudaDeviceTransformer(ast.NodeTransformer):
    """There is no GPU. Replacing the device's name costs nothing at run time, unlike a patch."""

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if isinstance(node.value, str) and re.fullmatch(r"cuda(:\d)?", node.value):
            node.value = "cpu"
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """Leave `device == "cuda"` false."""
        return node


class _RaggedArrayTransformer(ast.NodeTransformer):
    """Until NumPy 1.24, `np.array(transitions)` gave an array of objects instead of an error."""

    def visit_Call(self, node: ast.Call) -> Any:
        self.generic_visit(node)
        is_conversion = re.fullmatch(r"(np|numpy)\.(as)?array", ast.unparse(node.func))
        if not is_conversion or len(node.args) != 1 or node.keywords:
            return node
        return copy_location(ast.Call(ast.Name("__to_array__"), [node.func, *node.args]), node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node if is_jit_compiled(node) else self.generic_visit(node)


def _convert_to_array(convert: Any, values: Any) -> Any:
    try:
        return convert(values)
    except ValueError as error:
        if "inhomogeneous" not in str(error):
            raise
    return convert(values, dtype=object)


def _patch_pandas(pd: Any) -> None:
    def append_rows(frame: Any, other: Any, ignore_index: bool = False) -> Any:
        rows = pd.DataFrame([other] if isinstance(other, dict | pd.Series) else other)
        return pd.concat([frame, rows], ignore_index=ignore_index)

    pd.DataFrame.append = append_rows


def _restore_style_names(plt: Any) -> None:
    for name in list(plt.style.library):
        plt.style.library.setdefault(name.replace("-v0_8", ""), plt.style.library[name])


def _do_nothing(*_: Any, **__: Any) -> None:
    pass


def _patch_torch(torch: Any) -> None:
    @patch_method(torch, "load")
    def load(original: Any, file: Any, map_location: Any = None, *args: Any, **kwargs: Any) -> Any:
        # Whole pickled models were the default until 2.6, and the sandbox makes them safe to load.
        return original(file, "cpu", *args, **{"weights_only": False, **kwargs})

    torch.Tensor.cuda = torch.nn.Module.cuda = lambda self, *_, **__: self


def install() -> None:
    register_transformer(_NoneComparisonTransformer())
    register_transformer(_CudaDeviceTransformer())
    register_transformer(_RaggedArrayTransformer())
    vars(builtins)["__to_array__"] = _convert_to_array
    wrapt.register_post_import_hook(_patch_torch, "torch")
    wrapt.register_post_import_hook(_patch_pandas, "pandas")
    wrapt.register_post_import_hook(_restore_style_names, "matplotlib.pyplot")
    vars(np).update(
        int=int,
        float=float,
        object=object,
        str=str,
        bool8=np.bool_,
        float_=np.float64,
        NaN=np.nan,
        Inf=np.inf,
        infty=np.inf,
        NINF=-np.inf,
        product=np.prod,
        asscalar=lambda array: array.item(),
    )
    for name in ("Callable", "Iterable", "Mapping", "MutableMapping", "Sequence"):
        setattr(collections, name, getattr(collections.abc, name))
    vars(time)["clock"] = time.perf_counter

    @patch_method(random, "sample", per_step=True)
    def sample(original: Any, population: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(population, set | frozenset | type({}.keys())):
            population = tuple(population)
        return original(population, *args, **kwargs)

    restore_module("google.colab")
    restore_module("google.colab.drive", mount=_do_nothing, flush_and_unmount=_do_nothing)
    restore_module("google.colab.files", download=_do_nothing, upload=dict)
    restore_module("google.colab.patches", cv2_imshow=_do_nothing)
    restore_module(
        "google.colab.output", clear=_do_nothing, enable_custom_widget_manager=_do_nothing
    )
