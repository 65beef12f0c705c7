"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

RUBRIC_HELP = "A built-in rubric's name, or a TOML file."

RepositoryArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The course repository.")]
ResultsArgument = Annotated[Path, typer.Argument(metavar="DIR", help="The --out of `grade`.")]
RubricOption = Annotated[str, typer.Option(help=RUBRIC_HELP)]
UnconfinedOption = Annotated[
    bool, typer.Option("--unconfined", help="Run without the sandbox. Only for code you trust.")
]
