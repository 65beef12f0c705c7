"""Run a scenario on PyTorch itself and on the fast paths, in one process."""

import ast
import builtins
import random
import warnings
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from torch import nn, optim

from grader.runtime import student_code, torch_acceleration
from grader.runtime.torch_acceleration import forward_hooks
from grader.runtime.torch_acceleration.traced_updates import replay

OPTIMIZER_CLASSES = (optim.Adam, optim.AdamW, optim.RMSprop, optim.SGD)
PATCHED_OBJECTS = (
    *OPTIMIZER_CLASSES,
    *(builtins, random, forward_hooks, optim.Optimizer, nn.Module, nn.Sequential),
    *(nn.utils, nn.utils.clip_grad, torch.Tensor, torch.no_grad),
    torch.autograd.profiler.record_function,
)


@contextmanager
def install_fast_paths():
    saved_attributes = [(owner, dict(vars(owner))) for owner in PATCHED_OBJECTS]
    # As after the import: the first instance of an optimizer class wraps its `step`.
    for optimizer_class in OPTIMIZER_CLASSES:
        if hasattr(step := vars(optimizer_class).get("step"), "hooked"):
            optimizer_class.step = step.__wrapped__
    if "step" in vars(optim.AdamW):
        del optim.AdamW.step
    try:
        with pytest.MonkeyPatch.context() as monkeypatch:
            monkeypatch.setattr(student_code, "_rewrites", [])
            monkeypatch.setattr(replay, "_MIN_RUN_COUNT", 1)
            for cache in (
                replay._variants._entries,
                replay._trace_counts,
                replay._failure_surpluses,
            ):
                cache.clear()
            torch_acceleration.install()
            yield
    finally:
        for owner, attributes in saved_attributes:
            for name in vars(owner).keys() - attributes.keys():
                delattr(owner, name)
            for name, value in attributes.items():
                if name not in vars(owner) or vars(owner)[name] is not value:
                    setattr(owner, name, value)


def run_seeded(scenario):
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.filterwarnings("ignore", "Creating a tensor from a list")
        torch.set_warn_always(True)
        try:
            result = scenario()
        finally:
            torch.set_warn_always(False)
    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    return result, messages, random.random(), np.random.rand(), torch.rand(1).item()


def assert_equivalent(actual, expected):
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_equivalent(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_equivalent(*pair)
    elif isinstance(expected, torch.Tensor | np.ndarray):
        torch.testing.assert_close(actual, expected, rtol=1e-4, atol=2e-6, equal_nan=True)
        assert getattr(actual, "requires_grad", None) == getattr(expected, "requires_grad", None)
    else:
        assert actual == expected


@pytest.fixture
def fast_paths():
    with install_fast_paths():
        yield


@pytest.fixture
def check_parity():
    """Compare a scenario's result, warnings and random streams with PyTorch's."""

    def compare_results(scenario):
        expected = run_seeded(scenario)
        with install_fast_paths():
            actual = run_seeded(scenario)
        assert_equivalent(actual, expected)

    return compare_results


@pytest.fixture
def check_error_parity():
    """Compare the type of a scenario's error with PyTorch's, and its first `length` characters."""

    def compare_errors(scenario, length=None):
        with pytest.raises(Exception) as expected:
            run_seeded(scenario)
        with install_fast_paths(), pytest.raises(expected.type) as actual:
            run_seeded(scenario)
        assert str(actual.value)[:length] == str(expected.value)[:length]

    return compare_errors


@pytest.fixture
def run_source():
    """Run code with the transforms that are registered, and return its variables."""

    def run(source, **variables):
        namespace = {"np": np, "torch": torch, "nn": nn, "F": nn.functional, **variables}
        exec(student_code.compile_tree(ast.parse(source), "<cell>"), namespace)
        return namespace

    return run
