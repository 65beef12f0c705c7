"""The adapter for PyTorch. It never imports torch before the notebook does."""

import sys
from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from grader.runtime.frameworks import base
from grader.runtime.recorder import TrainingRecorder
from grader.runtime.torch_acceleration import forward_hooks


class TorchAdapter(base.FrameworkAdapter):
    packages = ("torch",)

    @property
    def _torch(self) -> Any:
        return sys.modules.get("torch")

    def is_network(self, value: object) -> bool:
        is_module = self._torch is not None and isinstance(value, self._torch.nn.Module)
        return is_module and bool(self.get_weights(value))

    def get_weights(self, network: Any) -> list[Any]:
        return list(network.parameters())

    def compute_outputs(self, network: Any, batch: NDArray[Any]) -> Any:
        network.eval()
        with self._torch.no_grad():
            dtype = self.get_weights(network)[0].dtype if batch.dtype.kind == "f" else None
            return network(self._torch.as_tensor(batch, dtype=dtype)).numpy()

    def snapshot_weights(self, network: Any) -> Callable[[], object]:
        state = {name: value.clone() for name, value in network.state_dict().items()}
        return lambda: network.load_state_dict(state)

    def set_seed(self, seed: int) -> None:
        self._torch.manual_seed(seed)

    def get_patch_targets(self) -> base.PatchTargets:
        torch = self._torch
        return base.PatchTargets(
            seed_functions=[(torch, "manual_seed")],
            sampling_functions={
                (torch, "randint"): _get_randint_draw_size,
                (torch, "randperm"): lambda n, **_: (n, n),
                (torch, "multinomial"): lambda weights, count, *_, **__: (weights.shape[-1], count),
            },
            weight_setters=[(torch.nn.Module, "load_state_dict")],
            model_loaders=[(torch, "load")],
        )

    def install_update_hooks(self, recorder: TrainingRecorder) -> None:
        from torch.optim.optimizer import register_optimizer_step_pre_hook

        torch = self._torch
        torch.set_num_threads(1)
        # The largest batch that passed through a module with gradients since the last update.
        batch_size = 0

        def record_batch_size(batch: Any) -> None:
            nonlocal batch_size
            if getattr(batch, "ndim", 0) > 1:
                batch_size = max(batch_size, batch.shape[0])

        def report_inputs(_module: Any, inputs: Any) -> None:
            if inputs and torch.is_grad_enabled():
                record_batch_size(inputs[0])

        def record_update(optimizer: Any, *_: Any) -> None:
            nonlocal batch_size
            recorder.record_update(optimizer.param_groups[0]["params"][0], batch_size=batch_size)
            batch_size = 0

        if forward_hooks.is_active:
            forward_hooks.training_input_hooks.append(record_batch_size)
        else:
            torch.nn.modules.module.register_module_forward_pre_hook(report_inputs)
        register_optimizer_step_pre_hook(record_update)

    def install_forward_hook(self, hook: base.ForwardHook) -> None:
        """Each layer or fused chain of layers is reported, with its `weight` parameters."""

        def report_module(module: Any, _inputs: Any, output: Any) -> None:
            weight = module._parameters.get("weight")
            hook(output, [] if weight is None else [weight])

        if forward_hooks.is_active:
            forward_hooks.output_hooks.append(hook)
        else:
            self._torch.nn.modules.module.register_module_forward_hook(report_module)

    def disable_learning(self) -> None:
        optimizer_classes = [self._torch.optim.Optimizer]
        for optimizer_class in optimizer_classes:
            optimizer_class.step = lambda *_, **__: None
            optimizer_classes += optimizer_class.__subclasses__()

    def fix_random_draws(self, get_uniform_value: Callable[[], float | None]) -> None:
        torch = self._torch

        def get_mode(_value: float, sample: Any, distribution: Any, *_: Any, **__: Any) -> Any:
            return distribution.mode.expand(sample.shape).detach().clone()

        def get_argmax(_value: float, sample: Any, input: Any, *_: Any, **__: Any) -> Any:
            return input.topk(sample.shape[-1]).indices

        rules: dict[tuple[Any, str], Callable[..., Any]] = {
            (torch, "rand"): lambda value, sample, *_, **__: 0 * sample + value,
            (torch, "randn"): lambda _, sample, *__, **___: 0 * sample,
            (torch, "randn_like"): lambda _, sample, *__, **___: 0 * sample,
            (torch, "normal"): lambda _, sample, mean=0, *__, **___: 0 * sample + mean,
            (torch, "multinomial"): get_argmax,
            (torch.Tensor, "multinomial"): get_argmax,
        }
        # The other distributions draw through these, or through the functions above.
        for name in ("Normal", "MultivariateNormal", "Bernoulli", "Beta"):
            for method in ("sample", "rsample"):
                rules[getattr(torch.distributions, name), method] = get_mode
        for (owner, name), rule in rules.items():
            base.fix_draw(owner, name, get_uniform_value, rule)

    def set_inference_mode(self, network: Any) -> None:
        network.eval()


def _get_randint_draw_size(*args: Any, size: Any = None, **kwargs: Any) -> tuple[Any, Any]:
    *bounds, size = args if size is None else (*args, size)
    return base.get_range_draw_size(*bounds, **kwargs)[0], size
