"""The runtime's hooks on module calls. PyTorch's global hooks would disable the fast calls."""

from collections.abc import Callable
from typing import Any

# Whether `module_calls` is installed. Otherwise nothing calls these hooks.
is_active = False
# Each receives the first input of a module that is called with gradients enabled.
training_input_hooks: list[Callable[[Any], None]] = []
# Each receives the output of a module or a chain of layers, and their `weight` parameters.
output_hooks: list[Callable[[Any, list[Any]], None]] = []
