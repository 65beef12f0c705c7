"""Restore modules that a library has removed."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def restore_module(name: str, *sources: object, **members: Any) -> None:
    """Make `name` importable, with `members` and then the attributes of `sources`."""

    def get_attribute(attribute: str) -> Any:
        for source in sources:
            if not attribute.startswith("__") and hasattr(source, attribute):
                return getattr(source, attribute)
        raise AttributeError(f"module {name!r} has no attribute {attribute!r}")

    public_names = {n for source in sources for n in dir(source) if not n.startswith("_")}
    module = sys.modules[name] = ModuleType(name)
    vars(module).update(
        members,
        __getattr__=get_attribute,
        __all__=sorted({*public_names, *members}),
        __path__=[],
        __spec__=ModuleSpec(name, None, is_package=True),
    )
    parent, _, child = name.rpartition(".")
    if parent:
        setattr(importlib.import_module(parent), child, module)
