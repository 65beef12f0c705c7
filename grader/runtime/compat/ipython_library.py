"""Restore the APIs that IPython has removed."""

import importlib
from functools import partial
from typing import Any

import IPython.core.display
import IPython.display
from IPython.core import display_functions
from IPython.core.interactiveshell import InteractiveShell


def _run_magic(shell: InteractiveShell, command: str) -> object:
    name, _, arguments = command.partition(" ")
    # A depth of 2 gives magics such as %time the caller's local variables.
    return shell.run_line_magic(name.lstrip("%"), arguments, _stack_depth=2)


def _call_inline_backend(name: str, /, *args: Any, **kwargs: Any) -> None:
    getattr(importlib.import_module("matplotlib_inline.backend_inline"), name)(*args, **kwargs)


def install() -> None:
    setattr(InteractiveShell, "magic", _run_magic)  # noqa: B010
    for module in (IPython.core.display, IPython.display):
        for name in display_functions.__all__:
            vars(module).setdefault(name, getattr(display_functions, name))
        for name in ("set_matplotlib_formats", "set_matplotlib_close"):
            vars(module).setdefault(name, partial(_call_inline_backend, name))
