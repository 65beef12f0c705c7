"""Run Stable-Baselines3 in one process, and keep the models that it trains."""

from collections import deque
from typing import Any

import wrapt

from grader.runtime.patching import patch_method
from grader.runtime.recorder import BudgetExhaustedInterrupt

_MAX_MODELS = 8


def record_trained_models() -> deque[Any]:
    """Return a collection that receives each model on which `learn` is called, the latest first."""
    models: deque[Any] = deque(maxlen=_MAX_MODELS)

    def learn(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Any:
        if model not in models:
            models.appendleft(model)
        try:
            return original(model, *args, **kwargs)
        except BudgetExhaustedInterrupt:
            # The training loop is the library's, so no loop guard ends it.
            return model

    def patch_library(library: Any) -> None:
        common = library.common
        patch_method(common.on_policy_algorithm.OnPolicyAlgorithm, "learn")(learn)
        patch_method(common.off_policy_algorithm.OffPolicyAlgorithm, "learn")(learn)
        vec_env = common.vec_env

        class SubprocVecEnv(vec_env.DummyVecEnv):  # type: ignore[misc,name-defined]
            def __init__(self, env_fns: Any, start_method: Any = None) -> None:
                super().__init__(env_fns)

        vec_env.SubprocVecEnv = vec_env.subproc_vec_env.SubprocVecEnv = SubprocVecEnv
        # Recording needs a video encoder, which the sandbox cannot start.
        vec_env.VecVideoRecorder = lambda venv, *_, **__: venv

        @patch_method(common.base_class.BaseAlgorithm, "_init_callback")
        def init_callback(original: Any, model: Any, callback: Any, *_: Any, **__: Any) -> Any:
            return original(model, callback, progress_bar=False)

    wrapt.register_post_import_hook(patch_library, "stable_baselines3")
    return models
