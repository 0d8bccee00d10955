"""The `sweeplaw` command."""

import os
import signal
import sys

import typer

from sweeplaw.cli import administering, control, reading, results, theory, training
from sweeplaw.core.errors import SweeplawError

app = typer.Typer(
    help="Hyperparameter sweeps that return the law, not just a winner.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    training.run,
    training.serve,
    training.token,
    training.worker,
    training.submit,
    reading.status,
    results.fit,
    results.best,
    results.pareto,
    results.importances,
    results.summary,
    reading.runs,
    reading.history,
    reading.files,
    results.export,
    reading.catalog,
    theory.mean_field,
    reading.health,
    reading.studies,
    reading.cluster,
    control.edit,
    control.extend,
    control.pause,
    control.resume,
    control.cancel,
    control.retry,
    control.delete,
    administering.drain,
    administering.undrain,
    administering.doctor,
):
    app.command()(command)
app.command("parse-log")(reading.parse_log)
app.command("import")(results.import_results)
app.add_typer(administering.users, name="users")


def main() -> None:
    # A fit's matrices are small, and NumPy's idle threads would spin on cores that train.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Answers hold signs such as ×, whatever the locale.
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.argv[1:2] == ["fit"]:
        results.declare_options_of_fits()
    try:
        app()
    except (SweeplawError, OSError) as error:
        sys.exit(f"error: {error}")
