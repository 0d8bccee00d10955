"""A sweep's progress bar, in a terminal or a notebook."""

from collections.abc import Iterable

from rich import progress
from rich.console import Console

from sweeplaw.figures import display
from sweeplaw.records import Sweep


def show_progress(states: Iterable[Sweep]) -> Sweep:
    """The last of the states."""
    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    words = progress.TextColumn("{task.description}", markup=False)
    with progress.Progress(*columns, words, console=Console(stderr=True), refresh_per_second=4) as bar:
        task = bar.add_task("", total=1)
        for sweep in states:
            status = "; ".join(filter(None, [display.counts(sweep), display.time_left(sweep)]))
            bar.update(task, completed=sweep.progress, description=sweep.waiting or status)
    return sweep
