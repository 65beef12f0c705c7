import ast
import textwrap

import pytest

from grader.runtime import student_code
from grader.runtime.torch_acceleration import forward_hooks
from grader.runtime.torch_acceleration.traced_updates import replay

PROGRAM = """
class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 20), nn.ReLU())
        self.layers = nn.ModuleList([nn.Linear(20, 18), nn.Linear(18, 5)])
        self.value, self.advantage = nn.Linear(5, 1), nn.Linear(5, 3)
        self.slope, self.is_dueling = 0.1, False

    def forward(self, x):
        "Return the action values."
        x = self.body(x)
        for layer in self.layers:
            x = F.leaky_relu(layer(x), self.slope)
        if self.is_dueling:
            advantage = self.advantage(x)
            return self.value(x) + advantage - advantage.mean(1, keepdim=True)
        return self.advantage(x)

net, target = Network(), Network()
optimizer = torch.optim.SGD(net.parameters(), 0.1)
gamma, log = 0.9, []

def learn(step, s, a, r, n, d):
{body}
    optimizer.step()

{setup}
for step in range(4):
    batch = [torch.randn(9, 4), torch.randint(3, (9,)), torch.randn(9), torch.randn(9, 4)]
    batch.append(torch.randperm(9) < 3)
    {before_step}
    learn(step, *batch)
"""
Q = "q = net(s).gather(1, a.unsqueeze(1)).squeeze(1)\n"
TARGET = "y = r + gamma * target(n).max(1)[0].detach() * (1 - d.float())\n"
BACKWARD = "optimizer.zero_grad()\nloss.backward()\nlog.append(loss.detach())\n"
MSE = "loss = F.mse_loss(q, y)\n" + BACKWARD
DQN = Q + TARGET + MSE

REPLAYED_BODIES = {
    "gather": DQN,
    "masked assignment": "n = n[~d]\n"
    + Q
    + "v = torch.zeros(9, device=s.device)\n"
    + "with torch.no_grad():\n    v[~d] = target(n).max(1).values\n"
    + "criterion = nn.SmoothL1Loss(beta=0.5)\nloss = criterion(q, v * gamma + r)\n"
    + BACKWARD,
    "double, with an index": "q = net.forward(s)[np.arange(len(s)), a]\n"
    + "v = target(n)\nv[d] = 0.0\nbest = torch.argmax(net(n), dim=1)\n"
    + "loss = F.huber_loss(r + gamma * v[range(9), best], q, delta=0.3)\n"
    + BACKWARD
    + "log.append(best)",
    "weighted": Q
    + TARGET
    + "errors = (q - y).abs().detach()\nloss = ((y - q) ** 2 * r.clamp(0.1, 1) / 2).mean()\n"
    + BACKWARD
    + "log.append(errors)",
    "target matrix": "q = net(s)\ny = q.detach().clone()\n"
    + "y[torch.arange(9), a] = torch.where(d, r, r + target(n).max(dim=1)[0]).detach()\n"
    + "loss = F.mse_loss(q, y, reduction='sum') / 9\n"
    + BACKWARD,
    "broadcast loss": Q.replace(".squeeze(1)", "")
    + TARGET
    + "loss = (q - y).pow(2).mean()\n"
    + BACKWARD,
    "gradient through the maximum": Q + TARGET.replace(".detach()", "") + MSE,
    "one column": "q = -net(s)[:, 1].masked_fill(d, 2)\n" + TARGET + MSE,
    "stale gradients": DQN.replace("optimizer.zero_grad()\n", ""),
    "early zero_grad and logging": Q
    + "optimizer.zero_grad()\n"
    + TARGET
    + "loss = F.mse_loss(q, y, reduction='none').sum() * 0.1\n"
    + "if step % 2:\n    log.append(q.mean().detach())\nloss.backward()",
    "branch": Q + "if gamma > 1:\n    y = r\nelse:\n    " + TARGET + MSE,
    "global variable": "global q\n" + DQN,
    "tanh and sigmoid": Q + "q = torch.tanh(q) + (q * r).sigmoid()\n" + TARGET + MSE,
    "conversions": "s, a, r = list(s.numpy()), a.tolist(), r.numpy()\n"
    + "q = net(torch.FloatTensor(np.array(s))).gather(1, torch.LongTensor(a).unsqueeze(1))\n"
    + "y = torch.tensor(r, dtype=torch.float32) * 2 + torch.from_numpy(r)\n"
    + "q = q.squeeze(1)\n"
    + MSE,
}
OTHER_BODIES = {
    "dropout": Q + "q = nn.Dropout()(q)\n" + TARGET + MSE,
    "value of a tensor": Q + TARGET + "y = y * float(r[0])\n" + MSE,
    "condition on a tensor": Q + TARGET + "if r[0] > 0:\n    y = -y\n" + MSE,
    "tensor as an index": "q = net(s)[:, a[0]]\n" + TARGET + MSE,
    "NumPy arithmetic": Q + TARGET + "y = y + (r * np.arange(9)).float()\n" + MSE,
    "change of an input": Q + "r[d] = -1.0\n" + TARGET + MSE + "log.append(r)",
    "data-dependent shape": Q + TARGET + "loss = F.mse_loss(q[d], y[d])\n" + BACKWARD,
    "second graph": "other = net(n).sum()\nv = target(s)\n"
    + DQN
    + "v.sum().backward()\nlog.append(target.advantage.weight.grad.clone())",
    "input with a graph": "r = torch.sin(net(n)[:, 0])\n" + DQN,
    "conversion of a result": Q + TARGET + "y = torch.FloatTensor(y)\n" + MSE,
    "missing name": Q + TARGET + "if gamma > 1:\n    y = missing\n" + MSE,
    "retained graph": DQN.replace("backward()", "backward(retain_graph=True)") + "loss.backward()",
    "single observation": "s, a, r, n, d = s[:1], a[:1], r[:1], n[:1], d[:1]\n" + DQN,
}


def build_source(body, setup="", before_step="pass"):
    return PROGRAM.format(body=textwrap.indent(body, 4 * " "), setup=setup, before_step=before_step)


@pytest.fixture
def replays(monkeypatch):
    """Collect the updates that were replayed."""
    updates, accumulate = [], replay.ComputedUpdate.accumulate_gradients
    monkeypatch.setattr(
        replay.ComputedUpdate,
        "accumulate_gradients",
        lambda update: updates.append(update) or accumulate(update),
    )
    return updates


@pytest.fixture
def check_training(check_parity, run_source):
    def compare_training(*args, **kwargs):
        def scenario():
            variables = run_source(build_source(*args, **kwargs))
            params = [*variables["net"].parameters(), *variables["target"].parameters()]
            return params, [param.grad for param in params], variables["log"]

        check_parity(scenario)

    return compare_training


@pytest.mark.parametrize("name", REPLAYED_BODIES)
def test_replayed_update_matches(check_training, replays, name):
    check_training(REPLAYED_BODIES[name])
    assert len(replays) == 4


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", OTHER_BODIES)
def test_other_update_is_left_to_pytorch(check_training, replays, name):
    check_training(OTHER_BODIES[name])
    assert not replays


@pytest.mark.parametrize(
    ("change", "replay_count"),
    [
        ("gamma = 0.1", 4),
        ("net.slope, target.is_dueling = 0.7, True", 4),
        ("net.is_dueling = True", 4),
        ("net.body[1] = nn.LeakyReLU()", 4),
        ("net.body.requires_grad_(False)", 4),
        ("net.advantage.weight.data = torch.randn(3, 5)", 4),
        ("target = net", 4),
        ("batch[3] = batch[0]", 4),
        ("batch = [tensor[:5] for tensor in batch]", 4),
        ("batch[4] = batch[4].double()", 4),
        ("batch[4] = batch[4].long()", 4),
        ("batch[2][0] = torch.nan", 4),
        ("batch[3] = batch[0][:]", 4),
        ("net.body[1] = nn.Dropout()", 2),
        ("net.body.register_forward_hook(lambda _, __, output: 2 * output)", 2),
        ("net.advantage.bias.register_hook(lambda gradient: 2 * gradient)", 2),
        ("net.body.forward = lambda x: net.body[0](x)", 2),
    ],
)
def test_change_between_updates_is_noticed(check_training, replays, change, replay_count):
    check_training(DQN, before_step=f"if step == 2: {change}")
    assert len(replays) == replay_count


def test_forward_with_a_side_effect_runs_once_per_call(check_training, replays):
    setup = "class Logging(nn.Linear):\n    def forward(self, x):\n        log.append(1)\n"
    setup += "        return super().forward(x)\ntarget = Logging(4, 3)"
    check_training(DQN, setup)
    assert not replays


@pytest.mark.parametrize(
    ("parameters", "statement", "replay_count"),
    [
        ("", "s = s * gamma", 4),
        ("", "log.append(1)", 0),
        (", record=log.append", "record(1)", 0),
        ("", "if gamma > 1: compute_loss(model, s, y)", 0),
    ],
)
def test_loss_function_is_traced_if_pure(
    check_training, replays, parameters, statement, replay_count
):
    setup = f"def compute_loss(model, s, y{parameters}):\n    {statement}\n"
    setup += "    return F.mse_loss(model(s)[:, 0], y)"
    body = "loss = compute_loss(net, s, r)\n" + BACKWARD
    check_training(body, setup, before_step="gamma /= 2")
    assert len(replays) == replay_count


def test_negative_index_is_left_to_pytorch(check_training, replays):
    check_training("q = net(s)[range(9), a]\n" + TARGET + MSE, before_step="batch[1] -= step % 2")
    assert len(replays) == 2


@pytest.mark.parametrize(
    "change", ["batch[1][0] = 3", "batch[1] = batch[1].float()", "del gamma", "batch[4] = None"]
)
def test_errors_match(check_error_parity, run_source, change):
    check_error_parity(lambda: run_source(build_source(DQN, before_step=f"if step: {change}")))


def test_top_level_variables_are_assigned(check_parity, run_source, replays):
    source = build_source("pass") + "s, a, r, n, d = batch\n" + DQN

    def scenario():
        variables = run_source(source)
        return [variables[name].detach() for name in ("q", "y", "loss")]

    check_parity(scenario)
    assert len(replays) == 1


def test_replay_is_reported_and_hidden_from_analysis(fast_paths, run_source):
    variables, batches, weights = run_source(build_source(DQN)), [], []
    forward_hooks.training_input_hooks.append(batches.append)
    forward_hooks.output_hooks.append(lambda _, used: weights.extend(used))
    try:
        variables["learn"](0, *variables["batch"])
    finally:
        forward_hooks.training_input_hooks.pop()
        forward_hooks.output_hooks.pop()
    assert {len(batch) for batch in batches} == {9}
    for network in (variables["net"], variables["target"]):
        assert id(network.body[0].weight) in map(id, weights)
    assert "__update__" not in "".join(map(ast.unparse, student_code.get_syntax_tree("<cell>")))
