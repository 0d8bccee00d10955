"""How well the fit `scaling-law` and the standard fit predict public tables' largest runs.

python -m benchmarks.scaling_laws [MORE.csv ...]

It needs `tables` in SWEEPLAW_DATA. Further tables have the columns params, tokens and loss.
"""

import os
import sys
import time
from pathlib import Path

import pandas as pd

from sweeplaw.fits import run_fit
from tests.support.scaling import on_the_largest_runs, public_tables
from tests.support.tables import read


def seconds_to_fit(table: pd.DataFrame) -> float:
    results, started = read(table).results, time.perf_counter()
    run_fit("scaling-law", {"compute": 1e24}, results)
    return time.perf_counter() - started


def main() -> None:
    tables = public_tables(Path(os.environ["SWEEPLAW_DATA"]) / "tables")
    tables |= {Path(name).stem: pd.read_csv(name) for name in sys.argv[1:]}
    trials = 100 * pd.DataFrame(map(on_the_largest_runs, tables.values()), list(tables))
    trials["seconds"] = list(map(seconds_to_fit, tables.values()))
    trials.loc["mean"] = mean = trials.mean()
    print(trials.round(2).to_string())
    print(f"In percent. The error is {mean['error'] / mean['standard_error']:.2f} of the standard fit's.")


if __name__ == "__main__":
    main()
