import copy
import pickle

import pytest
import torch
from torch import nn, optim

from grader.runtime.torch_acceleration import SUPPORTED_TORCH_VERSION

FUSED = [
    (optim.Adam, {}),
    (optim.Adam, {"betas": (0.0, 0.9), "eps": 1e-3, "weight_decay": 0.1}),
    (optim.Adam, {"amsgrad": True, "betas": (0.9, 0.5)}),
    (optim.AdamW, {"amsgrad": True, "weight_decay": 0.5}),
    (optim.RMSprop, {}),
    (optim.RMSprop, {"momentum": 0.9, "alpha": 0.9, "weight_decay": 0.1}),
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True}),
]
NOT_FUSED = [
    (optim.Adam, {"maximize": True}),
    (optim.Adam, {"eps": 0.0}),
    (optim.Adam, {"lr": torch.tensor(0.01)}),
    (optim.RMSprop, {"centered": True}),
    (optim.Adagrad, {}),
]


def create_params():
    return [nn.Parameter(torch.randn(shape)) for shape in ((19, 5), (19,), ())]


def set_gradients(params):
    for param in params:
        param.grad = torch.randn_like(param)


def run_steps(optimizer, count=3):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for _ in range(count):
        optimizer.zero_grad()
        set_gradients(params)
        optimizer.step()
    return copy.deepcopy((params, [param.grad for param in params], optimizer.state_dict()))


def test_installed_torch_is_supported():
    assert torch.__version__.startswith(SUPPORTED_TORCH_VERSION)


@pytest.mark.parametrize(("optimizer_class", "options"), FUSED + NOT_FUSED)
def test_steps_match(check_parity, optimizer_class, options):
    check_parity(lambda: run_steps(optimizer_class(create_params(), **{"lr": 0.01} | options), 12))


@pytest.mark.parametrize(("optimizer_class", "options"), FUSED)
def test_later_steps_run_no_torch_operation(fast_paths, optimizer_class, options):
    optimizer = optimizer_class(create_params(), **options)
    run_steps(optimizer, 1)
    with torch.autograd.profiler.profile() as profile:
        optimizer.step()
    names = [event.name for event in profile.function_events]
    assert names == [f"Optimizer.step#{optimizer_class.__name__}.step"]


@pytest.mark.parametrize(("optimizer_class", "options"), FUSED)
def test_non_finite_gradients_match(check_parity, optimizer_class, options):
    def scenario():
        optimizer = optimizer_class(params := create_params(), **options)
        run_steps(optimizer, 1)
        params[1].grad[:3] = torch.tensor([torch.nan, torch.inf, 0])
        optimizer.step()
        return run_steps(optimizer, 1)[0]

    check_parity(scenario)


def test_groups_schedulers_and_hooks(check_parity):
    def scenario():
        params, calls = create_params(), []
        optimizer = optim.Adam([{"params": params[:1], "lr": 0.1}, {"params": params[1:]}])
        scheduler = optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        optimizer.register_step_pre_hook(lambda *_: calls.append("before"))
        optimizer.register_step_post_hook(lambda *_: calls.append("after"))
        for index in range(6):
            set_gradients(params)
            params[index % 3].grad = None
            optimizer.step()
            scheduler.step()
        return params, calls, optimizer.step(lambda: 5), optimizer.state_dict()

    check_parity(scenario)


def test_replaced_tensors_and_copies(check_parity):
    def scenario():
        optimizer = optim.Adam(params := create_params(), 0.1)
        results = [run_steps(optimizer)]
        params[0].data = torch.randn(19, 5)
        results.append(run_steps(optimizer))
        optimizer.load_state_dict(results[0][2])
        results += [run_steps(pickle.loads(pickle.dumps(optimizer))), run_steps(optimizer)]
        params[0].data = torch.randn(5, 19).t()
        return results, run_steps(optimizer), run_steps(copy.deepcopy(optimizer))

    check_parity(scenario)


def test_float64_parameters(check_parity):
    check_parity(lambda: run_steps(optim.Adam(nn.Linear(3, 2).double().parameters())))


def test_step_invalidates_a_retained_graph(check_error_parity):
    def scenario():
        optimizer = optim.Adam(params := create_params())
        run_steps(optimizer)
        loss = (params[0] * params[0]).sum()
        optimizer.step()
        loss.backward()

    check_error_parity(scenario)


def test_resized_parameter_raises(check_error_parity):
    def scenario():
        optimizer = optim.Adam(params := create_params())
        run_steps(optimizer)
        params[1].data = torch.ones(40)
        run_steps(optimizer)

    check_error_parity(scenario)


def test_zero_grad_can_keep_tensors(check_parity):
    def scenario():
        set_gradients(params := create_params())
        optim.SGD(params).zero_grad(set_to_none=False)
        return [param.grad for param in params]

    check_parity(scenario)


@pytest.mark.parametrize("outlier", [1.0, torch.nan, torch.inf, 1e30])
@pytest.mark.parametrize(
    "clip",
    [
        lambda params: nn.utils.clip_grad_norm_(params, 1),
        lambda params: nn.utils.clip_grad_norm_((param for param in params), max_norm=100.0),
        lambda params: nn.utils.clip_grad_norm_(params, 1, norm_type=1),
        lambda params: nn.utils.clip_grad_norm_(params[0], 1),
        lambda _: nn.utils.clip_grad_norm_((param for param in ()), 1),
        lambda params: nn.utils.clip_grad_value_(params, 0.5),
        lambda params: nn.utils.clip_grad_value_(parameters=params, clip_value=-1),
    ],
)
def test_clipping_matches(check_parity, clip, outlier):
    def scenario():
        params = create_params()
        set_gradients(params[:2])
        params[1].grad[0] = outlier
        return clip(params), [param.grad for param in params]

    check_parity(scenario)
