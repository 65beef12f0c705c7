import random
import textwrap
import traceback
from collections import deque

import pytest
import torch

from grader.runtime import torch_acceleration

NETWORK = """
class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.last = nn.Linear(4, 8), nn.Linear(8, 8), nn.Linear(8, 2)
        self.relu = nn.ReLU()

    def forward(self, x):
{body}

network = Network()
output = network.forward(torch.randn(3, 4))
output.sum().backward()
"""
FUSED_BODIES = [
    "x = F.relu(self.first(x))\nx = torch.relu(self.second(x))\nreturn self.last(x)",
    "a = self.first(x)\nb = self.relu(a)\nq = self.last(b)\nreturn q",
    "x = x.view(-1, 4)\nreturn self.last(F.leaky_relu(self.first(x)))",
]
OTHER_BODIES = [
    "h = F.relu(self.first(x))\nq = self.last(h)\nreturn q + h.mean()",
    "h = F.relu(self.first(x))\nq = self.last(h)\nh += 1\nreturn q.detach() + self.last.bias",
    "h = F.relu(self.first(x))\nq = self.last(h)\nreturn q + locals()['h'].mean()",
    "get = lambda: h\nh = F.relu(self.first(x))\nq = self.last(h)\nreturn q + get().mean()",
    "y = x\nx = F.relu(self.first(x))\nx = self.first(y)\nreturn self.last(x)",
    "x = torch.tanh(self.first(x))\nreturn self.last(x)",
    "x = F.leaky_relu(self.first(x), 0.5)\nreturn self.last(x)",
    "x = F.relu(self.first(F.relu(x)))\nreturn self.last(x)",
    "h = F.relu(self.first(x))\nreturn h.mul(h)",
]


def build_network_source(body):
    return NETWORK.format(body=textwrap.indent(body, 8 * " "))


@pytest.mark.parametrize("body", FUSED_BODIES + OTHER_BODIES)
def test_forward_methods_match(check_parity, run_source, body):
    def scenario():
        variables = run_source(build_network_source(body))
        return variables["output"], [param.grad for param in variables["network"].parameters()]

    check_parity(scenario)


@pytest.mark.parametrize("body", FUSED_BODIES)
def test_forward_methods_are_fused(fast_paths, run_source, body):
    node = run_source(build_network_source(body))["output"].grad_fn
    assert node.name() == "DenseChainBackward"
    assert all(child is None or hasattr(child, "variable") for child, _ in node.next_functions)


@pytest.mark.parametrize("layer", ["self.misspelt", "self.first"])
def test_error_keeps_its_line(fast_paths, run_source, layer):
    source = build_network_source(f"x = F.relu(self.first(x))\nx = {layer}(x)\nreturn self.last(x)")
    with pytest.raises((AttributeError, RuntimeError)) as error:
        run_source(source)
    lines = [frame.lineno for frame in traceback.extract_tb(error.tb) if frame.filename == "<cell>"]
    assert source.splitlines()[lines[-1] - 1].strip() == f"x = {layer}(x)"


@pytest.mark.parametrize(
    "rows",
    [
        "[np.random.rand(3) for _ in range(5)]",
        "tuple(np.random.rand(1, 3).astype('f') for _ in range(5))",
        "[np.random.rand(2, 3, 2) for _ in range(5)]",
        "[np.ones(3, 'f'), np.ones(3)] * 3",
        "[np.ones(3, 'f'), np.arange(3)] * 3",
        "[np.arange(3)] * 5",
        "[np.ones(3), [1, 2, 3]] * 3",
        "[np.ones(3), np.ones(2)] * 3",
        "[np.ones(3), np.ones((1, 3))] * 3",
        "[np.ones(0)] * 5",
        "[np.array(1.5), 2.0] * 3",
        "[1, np.int64(2), 3, 4]",
        "[1.5, np.float32(2), 3, True]",
        "[True, np.False_] * 3",
        "[]",
    ],
)
def test_conversions_match(check_parity, run_source, rows):
    calls = [
        *("np.vstack(rows)", "np.stack(rows)", "np.stack(rows, axis=-1)", "torch.tensor(rows)"),
        *("torch.as_tensor(rows)", "torch.FloatTensor(rows)", "torch.Tensor(rows)"),
        "torch.tensor(rows, dtype=torch.float32, device='cpu', requires_grad=True)",
        "torch.tensor(rows, dtype=torch.long)",
    ]

    def evaluate_call(call):
        try:
            return run_source(f"rows = {rows}\nresult = {call}")["result"]
        except (TypeError, ValueError, RuntimeError) as error:
            return repr(error)

    check_parity(lambda: [evaluate_call(call) for call in calls])


def test_other_functions_with_the_same_names_are_called(fast_paths, run_source):
    variables = run_source("result = stack([1, 2, 3, 4]), Tensor(2)", stack=sum, Tensor=str)
    assert variables["result"] == (10, "2")


@pytest.mark.parametrize("size", [64, 277, 278, 512, 1045, 1046, 5000])
def test_sample_draws_the_same_items(check_parity, size):
    populations = deque(range(size)), list(range(size)), range(size)
    check_parity(lambda: [random.sample(p, k=k) for p in populations for k in (0, 5, 6, 32, 64)])


def test_oversized_sample_raises(check_error_parity):
    check_error_parity(lambda: random.sample(deque(range(10)), 32))


def test_no_grad_nests_and_decorates(check_parity):
    def scenario():
        with torch.no_grad():
            with torch.no_grad():
                modes = [torch.is_grad_enabled()]
            modes.append(torch.is_grad_enabled())
        return modes, torch.no_grad()(torch.is_grad_enabled)(), torch.is_grad_enabled()

    check_parity(scenario)


def test_stable_baselines_learns_the_same_weights(check_parity):
    from stable_baselines3 import DQN

    def scenario():
        model = DQN("MlpPolicy", "CartPole-v1", buffer_size=100, learning_starts=20, seed=0)
        return list(model.learn(60).policy.parameters())

    check_parity(scenario)


def test_unsupported_release_is_not_patched(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.6.0")
    assert torch_acceleration.import_patches() is None
