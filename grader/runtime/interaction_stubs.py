"""Replace the calls that need an interactive user: prompts, `exit` and windows."""

import builtins
import dis
import functools
import itertools
import sys
from types import CodeType
from typing import Any

import wrapt

from grader.runtime.patching import patch_method
from grader.runtime.recorder import TrainingRecorder

# A loop that waits for one particular input or event would otherwise never terminate.
_MAX_INPUT_CALLS_PER_CELL = 2000
_MAX_IDLE_FRAMES = 2000
_OPENCV_WINDOW_FUNCTIONS = (
    "imshow",
    "namedWindow",
    "moveWindow",
    "resizeWindow",
    "setWindowTitle",
    "setWindowProperty",
    "setMouseCallback",
    "startWindowThread",
    "destroyWindow",
    "destroyAllWindows",
)


def _raise_system_exit(code: Any = None) -> None:
    raise SystemExit(code)


@functools.cache
def _is_result_discarded(code: CodeType, call_offset: int) -> bool:
    following = (item for item in dis.get_instructions(code) if item.offset > call_offset)
    return next(following).opname == "POP_TOP"


class InteractionStubs:
    """Installs the stubs in the IPython `shell`.

    Attributes:
        input_call_count: The calls of `input` and `getpass` whose result is used. An error in a
            cell that made one is not attributed to the student.
    """

    def __init__(self, shell: Any, recorder: TrainingRecorder) -> None:
        self.input_call_count = 0
        self._recorder = recorder
        self._cell_prompt_count = self._idle_frame_count = 0
        self._last_progress = -1
        shell.events.register("pre_run_cell", self._reset_cell_counts)
        # The kernel binds input() and getpass() to these before each cell.
        shell.kernel.raw_input = shell.kernel.getpass = self._read_empty_input
        # IPython's own exit() would terminate the kernel, which holds the agent.
        for namespace in (shell.user_ns, vars(builtins)):
            namespace.update(exit=_raise_system_exit, quit=_raise_system_exit)
        patch_method(shell, "enable_matplotlib")(lambda original, _gui=None: original("inline"))
        wrapt.register_post_import_hook(self._patch_pygame, "pygame")
        wrapt.register_post_import_hook(self._patch_opencv, "cv2")

    def _reset_cell_counts(self, _info: Any) -> None:
        self._cell_prompt_count = self._idle_frame_count = 0

    def _read_empty_input(self, prompt: object = "", *_: Any, **__: Any) -> str:
        self._cell_prompt_count += 1
        is_over_limit = self._cell_prompt_count > _MAX_INPUT_CALLS_PER_CELL
        caller = sys._getframe(1)
        if is_over_limit or not _is_result_discarded(caller.f_code, caller.f_lasti):
            self.input_call_count += 1
        if is_over_limit:
            raise EOFError(f"input() was called over {_MAX_INPUT_CALLS_PER_CELL} times in a cell")
        print(prompt)
        return ""

    def _poll_idle_timeout(self) -> bool:
        """Count a frame, and return whether training has stood still for `_MAX_IDLE_FRAMES`."""
        progress = self._recorder.update_count + self._recorder.started_episode_count
        is_idle = progress == self._last_progress
        self._idle_frame_count = self._idle_frame_count + 1 if is_idle else 0
        self._last_progress = progress
        return self._idle_frame_count > _MAX_IDLE_FRAMES

    def _patch_opencv(self, cv2: Any) -> None:
        """Stub the window functions, which raise in the headless build."""
        quit_keys = itertools.cycle(b"q\x1b")

        def wait_for_key(delay: int = 0) -> int:
            return next(quit_keys) if self._poll_idle_timeout() else -1

        vars(cv2).update(dict.fromkeys(_OPENCV_WINDOW_FUNCTIONS, lambda *_, **__: None))
        vars(cv2).update(dict.fromkeys(("waitKey", "waitKeyEx", "pollKey"), wait_for_key))
        cv2.getWindowProperty = lambda *_: 1.0

    def _patch_pygame(self, pygame: Any) -> None:
        """Close a window that is waiting for a player, and remove the frame rate limit."""

        @patch_method(pygame.event, "get", per_step=True)
        def get_events(original: Any, *args: Any, **kwargs: Any) -> Any:
            if self._poll_idle_timeout():
                return [pygame.event.Event(pygame.QUIT)]
            return original(*args, **kwargs)

        pygame.time.Clock = type("Clock", (), dict.fromkeys(("tick", "get_fps"), lambda *_: 0))
