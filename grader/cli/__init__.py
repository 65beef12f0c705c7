"""The `grader` command. Each subcommand defers its heavy imports, so that --help is fast."""

import typer

from grader.cli import (
    calibrate,
    check,
    doctor,
    export,
    grade,
    gradescope,
    init,
    marks,
    pull,
    push,
    release,
    review,
    verify,
)

app = typer.Typer(
    help="Grade reinforcement-learning notebooks by retraining and evaluating their agents.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command("grade")(grade.run_command)
app.command("review")(review.run_command)
app.command("marks")(marks.run_command)
app.command("export")(export.run_command)
app.command("pull")(pull.run_command)
app.command("push")(push.run_command)
app.command("check")(check.run_command)
app.command("init")(init.run_command)
app.command("release")(release.run_command)
app.command("verify")(verify.run_command)
app.command("calibrate")(calibrate.run_command)
app.command("gradescope")(gradescope.run_command)
app.command("doctor")(doctor.run_command)
