"""Derive every random stream from the attempt's seed.

The first attempt keeps a notebook's own seeds. A retry maps them to seeds drawn from the attempt's,
so equal seeds still give equal streams. A seed from the clock is always replaced.
"""

import ast
import builtins
import random
import re
from collections import defaultdict
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any

import numpy as np

from grader.runtime import frameworks
from grader.runtime.frameworks.base import FrameworkAdapter
from grader.runtime.patching import patch_method
from grader.runtime.student_code import copy_location, is_student_file, register_transformer

# Shuffles the rows in the fast `fit`. Keras does not use NumPy's global stream for that either.
shuffle_rng = np.random.default_rng()


_SEED_CALL_PATTERN = re.compile(r"(?i:seed)|^(default_rng|Random|RandomState|PCG64|MT19937)$")
_ENTROPY_PATTERN = re.compile(
    r"(time|perf_counter|monotonic)(_ns)?|clock|now|utcnow|today|urandom|getpid|uuid4"
)
# Whether a seed that the notebook chose was replaced, which can break its assertions.
has_replaced_seed = False
_is_importing_library = False


def _get_callee_name(call: ast.Call) -> str:
    return ast.unparse(call.func).rpartition(".")[2]


class _ClockSeedTransformer(ast.NodeTransformer):
    """Replaces each seed argument that derives from the clock, directly or through variables."""

    def __init__(self) -> None:
        self._clock_variables: set[str] = set()

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        names = set(map(ast.unparse, node.targets))
        if self._reads_clock(node.value):
            self._clock_variables |= names
        else:
            self._clock_variables -= names
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        takes_seed = _SEED_CALL_PATTERN.search(_get_callee_name(node))
        if takes_seed:
            node.args = list(map(self._replace_seed, node.args))
        for keyword in node.keywords:
            if keyword.arg and (takes_seed or keyword.arg in ("seed", "random_state")):
                keyword.value = self._replace_seed(keyword.value)
        return node

    def _replace_seed(self, argument: ast.expr) -> Any:
        if not self._reads_clock(argument):
            return argument
        return copy_location(ast.Call(ast.Name("__draw_seed__")), argument)

    def _reads_clock(self, expression: ast.expr) -> bool:
        for node in ast.walk(expression):
            if isinstance(node, ast.Call) and _ENTROPY_PATTERN.fullmatch(_get_callee_name(node)):
                return True
            is_variable = isinstance(node, ast.Name | ast.Attribute)
            if is_variable and self._clock_variables and ast.unparse(node) in self._clock_variables:
                return True
        return False


def install(attempt_seed: int, *, keeps_notebook_seeds: bool) -> None:
    """Seed all generators from `attempt_seed`, and patch the functions that reseed them."""
    seed_rng = random.Random(attempt_seed)
    # The order of these draws determines every stream of an attempt.
    shuffle_seed, keras_seed, entropy_seed, torch_seed = (
        seed_rng.getrandbits(31) for _ in range(4)
    )
    mapped_seeds: defaultdict[str, int] = defaultdict(lambda: seed_rng.getrandbits(31))

    def patch_seed_function(owner: Any, name: str, keyword: str = "seed") -> None:
        @patch_method(owner, name)
        def set_mapped_seed(original: Any, *args: Any, **kwargs: Any) -> Any:
            global has_replaced_seed
            if _is_importing_library:
                return original(*args, **kwargs)
            seed = args[0] if args else kwargs.pop(keyword, None)
            if seed is None:
                seed = seed_rng.getrandbits(31)
            elif not keeps_notebook_seeds and not isinstance(
                seed, np.random.Generator | np.random.BitGenerator | np.random.SeedSequence
            ):
                seed, has_replaced_seed = mapped_seeds[str(seed)], True
            return original(seed, *args[1:], **kwargs)

    def seed_framework(adapter: FrameworkAdapter) -> None:
        adapter.set_seed({"keras": keras_seed, "torch": torch_seed}[adapter.packages[0]])
        for owner, name in adapter.get_patch_targets().seed_functions:
            patch_seed_function(owner, name)

    shuffle_rng.bit_generator.state = np.random.PCG64(shuffle_seed).state
    # With the seed that Keras gives them, so that their streams do not depend on its presence.
    random.seed(keras_seed)
    np.random.seed(keras_seed)
    frameworks.register_import_hook(seed_framework)
    patch_seed_function(random, "seed", "a")
    patch_seed_function(np.random, "seed")
    patch_seed_function(np.random, "default_rng")

    vars(builtins)["__draw_seed__"] = lambda: seed_rng.getrandbits(31)
    register_transformer(_ClockSeedTransformer())

    # Unseeded generators, such as Random() and RandomState(), would use the system's entropy.
    entropy_rng = random.Random(entropy_seed)
    vars(np.random.bit_generator)["randbits"] = entropy_rng.getrandbits

    @patch_method(random.Random, "seed")
    def seed_instance(original: Any, rng: Any, a: Any = None, version: int = 2) -> None:
        original(rng, entropy_rng.getrandbits(64) if a is None else a, version)

    _isolate_library_imports(entropy_rng)


def _isolate_library_imports(entropy_rng: random.Random) -> None:
    """Undo the draws of a library's import, so that no stream depends on what was preloaded."""

    @patch_method(SourceFileLoader, "exec_module")
    def execute_module(original: Any, loader: SourceFileLoader, module: Any) -> Any:
        global _is_importing_library
        if _is_importing_library or is_student_file(Path(loader.path).absolute()):
            return original(loader, module)
        python_state, entropy_state = random.getstate(), entropy_rng.getstate()
        numpy_state = np.random.get_state(legacy=False)
        _is_importing_library = True
        try:
            return original(loader, module)
        finally:
            _is_importing_library = False
            random.setstate(python_state)
            entropy_rng.setstate(entropy_state)
            np.random.set_state(numpy_state)
