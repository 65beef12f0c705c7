"""The `--marker` option of the commands that save marks."""

import getpass
from contextlib import suppress
from typing import Annotated

import typer

MarkerOption = Annotated[
    str, typer.Option(help="The name to record with your marks. Defaults to your login name.")
]


def resolve_marker(name: str) -> str:
    """Return `name`, or else the login name, which a container's user may not have."""
    with suppress(OSError):
        return name.strip() or getpass.getuser()
    return ""
