"""Runs as CSV."""

import csv
from collections.abc import Callable, Iterable
from typing import IO

from sweeplaw.records import RunRow
from sweeplaw_trainers.contract.runs import as_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(runs: Callable[[], Iterable[RunRow]], file: IO[str]) -> None:
    """It goes through the runs twice, first for the names of the columns."""
    parameters, metrics = dict[str, object](), dict[str, object]()
    for run in runs():
        parameters |= run.config
        metrics |= run.metrics
    titles = [f"{name}_metric" if name in parameters else name for name in metrics]
    writer = csv.writer(file)
    writer.writerow(map(_inert, ["run_id", "state", "seed", *parameters, "step", *titles]))
    writer.writerows(
        [
            run.id,
            run.state,
            run.seed,
            *map(_inert, map(run.config.get, parameters)),
            run.step,
            *map(run.metrics.get, metrics),
        ]
        for run in runs()
    )


def _inert(cell: object) -> object:
    """Keep a spreadsheet from running text as a formula."""
    if isinstance(cell, str):
        return f"'{cell}" if cell.lstrip(" ").startswith(_FORMULA_STARTS) else cell
    return as_text(cell) if isinstance(cell, (list, dict)) else cell
