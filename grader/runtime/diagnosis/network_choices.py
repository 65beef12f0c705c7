"""Note which actions a network preferred, from the forward passes that the notebook runs itself."""

from contextlib import suppress
from typing import Any

from grader.runtime import frameworks, networks


class NetworkChoices:
    """Covers the forward passes on a single observation since the last `start_listening`.

    Attributes:
        was_consulted: Whether there was one.
        greedy_actions: The argmax of each output that had one value per action.
    """

    def __init__(self, action_count: int) -> None:
        self.was_consulted = False
        self.greedy_actions: set[int] = set()
        self.is_listening = False
        self._action_count = action_count
        frameworks.register_import_hook(lambda adapter: adapter.install_forward_hook(self._record))

    def start_listening(self) -> None:
        self.is_listening, self.was_consulted, self.greedy_actions = True, False, set()

    def _record(self, output: Any, _weights: list[Any]) -> None:
        if not self.is_listening:
            return
        # No action can be read from a symbolic tensor or a structure of tensors.
        with suppress(Exception):
            shape = tuple(output.shape)
            if len(shape) > 1 and shape[0] != 1:
                return
            if shape[-1] == self._action_count and set(shape[:-1]) <= {1}:
                self.greedy_actions.add(int(networks.to_array(output).argmax()))
        self.was_consulted = True
