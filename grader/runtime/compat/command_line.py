"""Choose the training mode of a script whose command line requires a mode."""

import argparse
import sys
from typing import Any

from grader.runtime.patching import patch_method

_TRAINING_MODES = ("train", "training", "learn")


def _list_training_arguments(parser: argparse.ArgumentParser) -> list[str]:
    return [
        argument
        for action in parser._actions
        if action.required
        for mode in _TRAINING_MODES
        if mode in (action.choices or ())
        for argument in (*action.option_strings[:1], mode)
    ]


def install() -> None:
    @patch_method(argparse.ArgumentParser, "parse_args")
    def parse_args(original: Any, parser: Any, args: Any = None, namespace: Any = None) -> Any:
        if args is None and len(sys.argv) == 1:
            args = _list_training_arguments(parser)
        return original(parser, args, namespace)
