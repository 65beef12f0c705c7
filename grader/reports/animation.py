"""Render an episode of a Gymnasium environment as an animated figure."""

import base64
import io
import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any
from unittest import mock

import gymnasium
from PIL import Image

from grader.reports.templating import templates

_MAX_FRAMES = 40
_MAX_SIZE = (360, 360)
_SLOWEST_FRAME_MS = 400
_TOTAL_MS = 6000
_HEADLESS_SDL = {
    "SDL_VIDEODRIVER": "dummy",
    "SDL_AUDIODRIVER": "dummy",
    "SDL_NO_SIGNAL_HANDLERS": "1",
    "PYGAME_HIDE_SUPPORT_PROMPT": "1",
}
# pygame's state is global.
_render_lock = threading.Lock()


def render_episode_svg(
    create_env: Callable[..., gymnasium.Env[Any, Any]], seed: int, actions: Sequence[Any]
) -> str | None:
    """Replay `actions` from `seed`. Return None if the environment cannot render images."""
    stride = math.ceil(len(actions) / _MAX_FRAMES) or 1
    try:
        with (
            _render_lock,
            mock.patch.dict(os.environ, _HEADLESS_SDL),
            create_env(render_mode="rgb_array") as env,
        ):
            env.reset(seed=seed)
            frames = [_capture_frame(env)]
            for count, action in enumerate(actions, start=1):
                env.step(action)
                if count % stride == 0 or count == len(actions):
                    frames.append(_capture_frame(env))
    except Exception:
        # An instructor's environment need not support rendering, and can fail in any way.
        return None
    duration = min(_SLOWEST_FRAME_MS, _TOTAL_MS // len(frames))
    buffer = io.BytesIO()
    frames[0].save(buffer, "WEBP", append_images=frames[1:], duration=duration, method=0)
    image = base64.b64encode(buffer.getvalue()).decode()
    return templates.get_template("animation.svg").render(image=image, size=frames[0].size)


def _capture_frame(env: gymnasium.Env[Any, Any]) -> Image.Image:
    pixels: Any = env.render()
    frame = Image.fromarray(pixels)
    frame.thumbnail(_MAX_SIZE, Image.Resampling.BOX)
    return frame
