"""Let code for a desktop or a virtual display run without either."""

from typing import Any, Self

import numpy as np
import wrapt

from grader.runtime.compat.modules import restore_module
from grader.runtime.patching import patch_method

_INLINE_BACKEND = "module://matplotlib_inline.backend_inline"


class _VirtualDisplay:
    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def start(self) -> Self:
        return self

    def is_alive(self) -> bool:
        return True

    def __exit__(self, *_: object) -> None:
        pass

    stop = __enter__ = start


def install() -> None:
    restore_module("pyvirtualdisplay", Display=_VirtualDisplay)
    restore_module("pyvirtualdisplay.display", Display=_VirtualDisplay)
    wrapt.register_post_import_hook(_patch_pyplot, "matplotlib.pyplot")


def _patch_pyplot(plt: Any) -> None:
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.backends.registry import BackendFilter, backend_registry

    file_backends = backend_registry.list_builtin(BackendFilter.NON_INTERACTIVE)  # type: ignore[no-untyped-call]

    @patch_method(plt, "switch_backend")
    def switch_backend(original: Any, newbackend: Any) -> None:
        original(newbackend if str(newbackend).lower() in file_backends else _INLINE_BACKEND)

    # These wait for a timeout or a click, and `pause` also renders each frame.
    vars(plt)["pause"] = lambda interval: None
    plt.Figure.waitforbuttonpress = lambda *_, **__: True
    setattr(  # noqa: B010
        FigureCanvasAgg,
        "tostring_rgb",
        lambda canvas: np.asarray(canvas.buffer_rgba())[..., :3].tobytes(),
    )
