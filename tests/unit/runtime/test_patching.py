import copy
import inspect
import pickle
import sys
from types import SimpleNamespace

import pytest

from grader.runtime.patching import patch_method


def scale(value, factor=2):
    return value * factor


def add_one(original, *args, **kwargs):
    return original(*args, **kwargs) + 1


@pytest.mark.parametrize("per_step", [False, True])
def test_patched_function_behaves_like_a_function(monkeypatch, per_step):
    module = sys.modules[__name__]
    monkeypatch.setattr(module, "scale", scale)
    patch_method(module, "scale", per_step=per_step)(add_one)
    assert scale(3, factor=4) == 13
    assert str(inspect.signature(scale)) == "(value, factor=2)"
    assert copy.deepcopy(scale) is scale
    assert pickle.loads(pickle.dumps(scale)) is scale


@pytest.mark.parametrize("per_step", [False, True])
def test_one_frame_lies_between_caller_and_wrapper(per_step):
    owner = SimpleNamespace(scale=scale)
    patch_method(owner, "scale", per_step=per_step)(lambda _original: sys._getframe(2))
    assert owner.scale() is sys._getframe()


def test_agent_that_stores_a_patched_method_can_be_copied():
    class Agent:
        def __init__(self):
            self.action, self.policy = 1, self.act

        def act(self):
            return self.action

    patch_method(Agent, "act")(add_one)
    agent = Agent()
    clone = copy.deepcopy(agent)
    clone.action = 5
    assert (agent.policy(), clone.policy()) == (2, 6)
