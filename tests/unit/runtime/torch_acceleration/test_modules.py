import copy
import pickle

import pytest
import torch
from torch import nn

from grader.runtime.torch_acceleration import forward_hooks


def create_network(*tail):
    layers = nn.Linear(4, 21), nn.ReLU(), nn.Linear(21, 18), nn.LeakyReLU(0.2), nn.Linear(18, 2)
    return nn.Sequential(*layers, *tail)


def differentiate(network, x):
    output = network(x)
    (output * torch.randn_like(output)).sum().backward()
    with torch.no_grad():
        inference_output = network(x)
    return output, inference_output, x.grad, [param.grad for param in network.parameters()]


@pytest.mark.parametrize("shape", [(4,), (1, 4), (33, 4), (2, 3, 4), (0, 4)])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "create_tail",
    [
        lambda: [],
        lambda: [nn.ReLU(inplace=True)],
        lambda: [nn.Linear(2, 200), nn.Linear(200, 130), nn.ReLU(), nn.Linear(130, 1)],
        lambda: [nn.Tanh(), nn.Dropout(), nn.Linear(2, 5), nn.ReLU()],
        lambda: [nn.Linear(2, 2, bias=False)],
    ],
)
def test_outputs_and_gradients_match(check_parity, shape, requires_grad, create_tail):
    def scenario():
        x = torch.randn(shape, requires_grad=requires_grad)
        return differentiate(create_network(*create_tail()), x)

    check_parity(scenario)


def test_chain_is_one_node_and_is_reported(fast_paths):
    network, x, inputs, reports = create_network(), torch.ones(3, 4), [], []
    forward_hooks.training_input_hooks.append(inputs.append)
    forward_hooks.output_hooks.append(lambda *report: reports.append(report))
    try:
        output = network(x)
    finally:
        forward_hooks.training_input_hooks.pop()
        forward_hooks.output_hooks.pop()
    assert output.grad_fn.name() == "DenseChainBackward"
    assert inputs[0] is x
    assert reports[-1][0] is output
    reported_ids = [id(weight) for _, weights in reports for weight in weights]
    assert reported_ids == [id(layer.weight) for layer in network[::2]]


@pytest.mark.parametrize(
    "modify",
    [
        lambda network: network[0].requires_grad_(False),
        lambda network: network[2].register_forward_hook(lambda _, __, output: 2 * output),
        lambda network: network[1].register_forward_pre_hook(lambda _, inputs: -inputs[0]),
        lambda network: network[2].register_full_backward_hook(lambda _, g, __: (2 * g[0],)),
        lambda network: network[2].weight.register_hook(lambda gradient: 3 * gradient),
        lambda network: setattr(network[1], "forward", torch.tanh),
        lambda network: setattr(network[3], "negative_slope", -1.0),
        lambda network: setattr(network[0].weight, "data", torch.randn(4, 21).t()),
        lambda network: setattr(network[0], "bias", nn.Parameter(torch.randn(21))),
        lambda network: network[0].bias.data[:1].fill_(torch.nan),
        lambda network: network[0].bias.data[:1].fill_(-torch.inf),
        lambda network: network.extend([nn.ReLU(), *[nn.Linear(2, 2)] * 2]),
        lambda network: nn.utils.parametrizations.weight_norm(network[2]),
    ],
)
def test_modified_network_matches(check_parity, modify):
    def scenario():
        network, x = create_network(), torch.randn(5, 4)
        differentiate(network, x)
        modify(network)
        return differentiate(network, x)

    check_parity(scenario)


def differentiate_twice(network, x):
    (gradient,) = torch.autograd.grad(network(x.requires_grad_()).sum(), x, create_graph=True)
    gradient.square().sum().backward()
    return gradient, [layer.weight.grad for layer in network[::2]]


def assign_weight_before_backward(network, x):
    output = network(x)
    network[2].weight.data = torch.zeros(18, 21)
    output.sum().backward()
    return network[0].weight.grad


def modify_output(network, x):
    output = network(x)
    output[0, 1] = 5
    output.sum().backward(retain_graph=True)
    output.sum().backward()
    return output, network[0].weight.grad


@pytest.mark.parametrize(
    "use",
    [
        differentiate_twice,
        assign_weight_before_backward,
        modify_output,
        lambda network, x: torch.inference_mode()(network)(x),
        lambda network, x: torch.autocast("cpu")(network)(x).dtype,
        lambda network, x: torch.fx.symbolic_trace(network)(x),
        lambda network, x: torch.vmap(network)(x),
        lambda network, x: torch.func.jacrev(network)(x[0]),
        lambda network, x: torch.autograd.functional.jacobian(network, x, vectorize=True),
        lambda network, x: differentiate(network, x.t().contiguous().t()),
        lambda network, x: differentiate(network.double(), x.double()),
        lambda network, x: differentiate(copy.deepcopy(network), x),
        lambda network, x: differentiate(pickle.loads(pickle.dumps(network)), x),
    ],
)
def test_other_uses_match(check_parity, use):
    def scenario():
        network, x = create_network(), torch.randn(5, 4)
        network(x)
        return use(network, x)

    check_parity(scenario)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda network, x: network(x.double()),
        lambda network, x: network(x[:, :3].clone()),
        lambda network, x: network(x[0, 0]),
        lambda network, x: network(x.numpy()),
        lambda network, x: network(x).backward(),
        lambda network, x: network(x).detach().sum().backward(),
        lambda network, x: [loss.backward() for loss in [network(x).sum()] * 2],
        lambda network, _: network.missing_layer,
        lambda network, _: network.train("yes"),
        lambda network, _: network.load_state_dict({}),
        lambda network, _: network.load_state_dict(network.state_dict() | {"extra": 1}),
        lambda network, x: network.load_state_dict(network.state_dict() | {"0.bias": x}),
        lambda network, _: network.load_state_dict(network.state_dict() | {"0.bias": 1}),
        lambda network, _: network.load_state_dict(network.state_dict),
    ],
)
def test_errors_match(check_error_parity, misuse):
    check_error_parity(lambda: misuse(create_network(), torch.randn(5, 4)))


@pytest.mark.parametrize(
    "modify",
    [
        lambda _, x: x.add_(1),
        lambda network, _: network.load_state_dict(create_network().state_dict()),
    ],
)
def test_change_before_backward_raises(check_error_parity, modify):
    def scenario():
        network, x = create_network(), torch.randn(5, 4)
        loss = network(x).sum()
        modify(network, x)
        loss.backward()

    # The rest of the message names the node of the graph.
    check_error_parity(scenario, length=90)


class Overriding(nn.Linear):
    def train(self, mode=True):
        return super().train(not mode)

    def get_extra_state(self):
        return 7

    def set_extra_state(self, state):
        self.loaded_state = state


def create_hooked_layer():
    layer = nn.Linear(2, 2)
    layer.register_state_dict_post_hook(lambda _, state, *__: state.move_to_end("0.bias"))
    layer.register_load_state_dict_post_hook(lambda module, _: module.reset_parameters())
    return layer


def create_buffered_layer():
    layer = nn.Linear(2, 2, bias=False)
    layer.register_buffer("kept", torch.randn(2))
    layer.register_buffer("skipped", torch.randn(2), persistent=False)
    return layer


@pytest.mark.parametrize(
    "create_tail",
    [
        lambda: [create_network()],
        lambda: [nn.BatchNorm1d(2)],
        lambda: [nn.Linear(2, 2)] * 2,
        lambda: [Overriding(2, 2)],
        lambda: [create_hooked_layer()],
        lambda: [create_buffered_layer()],
    ],
)
def test_traversals_match(check_parity, create_tail):
    def scenario():
        source, network = create_network(*create_tail()), create_network(*create_tail())
        result = network.load_state_dict(source.state_dict())
        state = network.eval().state_dict()
        assert state["0.bias"].data_ptr() == network[0].bias.data_ptr()
        modes = [module.training for module in network.modules()]
        return repr(result), state, state._metadata, list(network.parameters()), modes

    check_parity(scenario)
