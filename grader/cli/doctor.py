"""`grader doctor`."""

import typer

from grader.cli.terminal import console, exit_on_failure
from grader.models.errors import SandboxUnavailableError


def run_command() -> None:
    """Test each sandbox protection on this machine. Exits 1 if a required one fails.

    Example: grader doctor
    """
    from grader.execution.sandbox_checks import check_protections
    from grader.sandbox.backend import SandboxBackend

    with exit_on_failure():
        try:
            backend = SandboxBackend.select()
            protections = check_protections(backend)
        except SandboxUnavailableError as error:
            console.print(f"FAILS  Every protection. {error}")
            raise typer.Exit(1) from None
    if backend.relies_on_file_modes:
        console.print("This container has no Landlock, so each kernel runs under its own user id.")
    for protection in protections:
        if protection.is_enforced:
            console.print(f"holds  {protection.name}")
        elif not protection.is_required:
            console.print(f"absent {protection.name}. Only Landlock provides this.")
        else:
            console.print(f"FAILS  {protection.name}. {protection.remedy}")
    raise typer.Exit(0 if all(p.is_enforced for p in protections if p.is_required) else 1)
